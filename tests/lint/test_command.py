import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from secondchair.lint.documents import SUFFIXES
from tests.harness import ROOT
from tests.lint.running import DIRECT, SEARCH, check, request, run, write


def files_of(outcome):
    return sorted(report["file"] for report in outcome.reports)


def test_text_is_in_the_style_of_a_compiler():
    result = run(write("src/app.py", f"\n\ntool = {SEARCH}".encode()))
    assert result.stdout.startswith("src/app.py:3:9: error: type: Dynamic filtering")
    assert result.stderr == "1 file under zdr; findings: 1.\n"
    assert result.exit_code == 1


def test_a_clean_file_prints_no_finding_and_exits_0():
    result = run(write("a.json", request(tools=[DIRECT])))
    assert (result.exit_code, result.stdout) == (0, "")


def test_a_key_cannot_forge_a_line_of_output():
    result = run(write("a.json", request(**{"x\nb.py:1:1: \x1b[2J": 1})))
    assert result.stdout.count("\n") == 1
    assert "\x1b" not in result.stdout


def test_sarif_has_a_rule_for_each_result_and_an_address_for_each_file():
    write("é dir/a.json", SEARCH)
    write("b.json", "{")
    (sarif,) = json.loads(run(".", "--format", "sarif").stdout)["runs"]
    rules = {rule["id"]: rule["shortDescription"] for rule in sarif["tool"]["driver"]["rules"]}
    assert list(rules) == [result["ruleId"] for result in sarif["results"]]
    assert rules["dynamic_filtering"] == {"text": "Dynamic filtering"}
    assert sarif["results"][1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%C3%A9%20dir/a.json"},
        "region": {"startLine": 2, "startColumn": 3},
    }
    assert sarif["invocations"] == [{"executionSuccessful": False}]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.json", '{\n"model": "x",\n"tools": [}', 3),
        ("a.yaml", "model: claude-haiku-4-5\ntools:\n  - a\n b: c\n", 4),
        ("a.py", "import anthropic\n\nx = = 1\n", 3),
        ("a.py", "import anthropic\n\ndef f(:\n    pass\n", 3),
        ("a.ts", 'import "@anthropic-ai/sdk";\nconst = {;\n', 2),
        ("a.ipynb", '{"claude": 1}', 1),
    ],
)
def test_a_broken_file_is_named_with_its_place_and_the_others_are_still_checked(name, text, line):
    write(name, text)
    write("z.json", SEARCH)
    outcome = check(".")
    found = [(each["file"], each["line"], each["code"]) for each in outcome.reports]
    assert found == [(name, line, "broken_file"), ("z.json", 2, "dynamic_filtering")]
    assert outcome.status == 2


def test_a_missing_path_or_a_file_of_unknown_kind_is_never_clean():
    assert check("missing.json").status == 2
    assert "No such file" in check("missing").reports[0]["reason"]
    assert check(write("request.txt", SEARCH)).status == 2


def test_the_walk_passes_over_exactly_what_git_ignores():
    write(
        ".gitignore", "\ufeffbuild/\r\n*.gen.json\r\n!keep.gen.json\r\n/top.json\r\n!\r\n".encode()
    )
    write("src/.gitignore", "local/\n!again.gen.json\n")
    names = ["top", "a.gen", "keep.gen", "build/a", "src/top", "src/b.gen", "src/again.gen"]
    for name in [*names, "src/local/a", "src/build/a", "local/a", "private", ".hidden/a"]:
        write(f"{name}.json", SEARCH)
    git = ["git", "-c", f"core.excludesFile={os.devnull}"]
    subprocess.run([*git, "init", "--quiet", "--template="], check=True)
    write(".git/info/exclude", "private.json")
    for folder in (".", "src"):
        listing = [*git, "ls-files", "--others", "--exclude-standard", f"{folder}/*.json"]
        assert files_of(check(folder)) == subprocess.check_output(listing, text=True).split()


def test_what_is_named_is_read_though_it_is_ignored():
    write(".git/HEAD", "")
    write(".gitignore", "logs/\n*.jsonl")
    write("logs/a.jsonl", json.dumps(SEARCH))
    assert [check(path).status for path in (".", "logs", "logs/a.jsonl")] == [0, 1, 1]


def test_dependencies_links_to_folders_and_excluded_files_are_passed_over(tmp_path):
    for name in ("node_modules/a/a", "env/a", "fixtures/a", "src/a"):
        write(f"{name}.json", SEARCH)
    write("env/pyvenv.cfg", "")
    (tmp_path / "src/loop").symlink_to(tmp_path)
    assert files_of(check(".", "--exclude", "fixtures/")) == ["src/a.json"]
    assert check("fixtures/a.json", "--exclude", "fixtures/").status == 0


def test_a_tool_far_into_a_large_file_is_found():
    write("big.py", "# padding\n" * 30_000 + f"tool = {SEARCH}")
    assert check(".").places == [(30_001, 9, "dynamic_filtering")]


def test_the_settings_file_gives_the_arrangement_and_the_exceptions():
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-4-8"}
    file = write("a.json", request(tools=[advisor, SEARCH]))
    write("secondchair.toml", 'retention = "hipaa"\nallow = ["dynamic_filtering"]')
    assert check(file).codes == ["advisor"]
    assert check(file, "--retention", "zdr").codes == []


def test_the_platform_decides_whether_a_name_could_hide_a_model():
    arn = "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/abc"
    file = write("a.json", request(model=arn))
    assert check(file).codes == []
    assert check(file, "--platform", "bedrock").codes == ["unmapped_model"]
    assert run(file, "--platform", "nowhere").exit_code == 2


def test_the_pre_commit_hooks_run_on_every_kind_of_file_that_is_read():
    file = write("a.py", f"tool = {SEARCH}")
    plain, fixing = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    for hook, status in ((plain, 1), (fixing, 0)):
        assert all(re.search(hook["files"], f"a{suffix}") for suffix in SUFFIXES)
        command = [sys.executable, "-m", *shlex.split(hook["entry"]), file]
        assert subprocess.run(command, capture_output=True).returncode == status


def test_checking_json_loads_no_parser_or_server_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "secondchair", "check"]
    imports = subprocess.run([*command, write("a.json", SEARCH)], capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert "secondchair.policy.rules" in loaded
    assert not loaded & {"yaml", "tree_sitter", "pathspec", "aiohttp", "secondchair.config"}


def test_settings_that_name_upstreams_load_none_of_them():
    write("secondchair.toml", '[upstreams.a]\nkind = "bedrock"\n[upstreams.b]\nkind = "openai"')
    command = [sys.executable, "-X", "importtime", "-m", "secondchair", "check"]
    imports = subprocess.run([*command, write("a.json", SEARCH)], capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert "secondchair.config" in loaded
    assert not loaded & {"aiohttp", "secondchair.upstreams"}


def test_a_name_that_the_output_cannot_encode_is_escaped():
    command = [sys.executable, "-m", "secondchair", "check", write("要求.json", SEARCH)]
    ran = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "cp1252"})
    assert ran.stdout.startswith(rb"\u8981\u6c42.json:")
