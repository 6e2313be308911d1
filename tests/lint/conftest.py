import pytest

pytest.register_assert_rewrite("tests.lint.running")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SECONDCHAIR_CONFIG", raising=False)
