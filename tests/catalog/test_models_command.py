import pytest
from click.testing import CliRunner

from secondchair.catalog import load_catalog
from secondchair.cli import main


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, ["models", *args])


def rows(result):
    lines = [line.split() for line in result.output.splitlines() if line.startswith("  ")]
    return {words[0]: " ".join(words[2:]) for words in lines if words and words[0] != "Model"}


def test_it_lists_every_model(models):
    assert set(rows(models())) == set(load_catalog().models)


def test_it_shows_an_executors_advisors_with_their_advice_and_retention(models):
    shown = rows(models("us.anthropic.claude-opus-4-7"))
    assert shown["claude-opus-4-8"] == "readable"
    assert shown["claude-opus-5"] == "encrypted"
    assert shown["claude-fable-5"] == "encrypted needs 30 days"
    assert "claude-sonnet-5" not in shown


def test_it_reads_the_operators_aliases_and_facts(models, tmp_path):
    (tmp_path / "secondchair.toml").write_text(
        'catalog = ["a.toml"]\naliases.top = "claude-fable-5-2"'
    )
    (tmp_path / "a.toml").write_text('[models."[red]house"]\nrank = 200\nadvice = "plain"')
    assert set(rows(models("top"))) == {"claude-fable-5-2", "claude-mythos-5-2", "[red]house"}


def test_it_says_when_there_is_nothing_to_list(models):
    assert "takes no advisor" in models("claude-opus-4-5").output
    assert "refuses none" in models("claude-mythos-preview").output
    misspelt = models("claude-opsu-5")
    assert misspelt.exit_code == 2
    assert "Did you mean claude-opus-5?" in misspelt.output
