import re

import pytest

from secondchair.config import Config, load
from secondchair.config.section import secret
from secondchair.wire.errors import SetupError

CLEAN = 'retention = "hipaa"\nstate_dir = "状態"\n\n[server]\nport = 9\n'


@pytest.fixture
def read(tmp_path):
    def read(data):
        file = tmp_path / "secondchair.toml"
        file.write_bytes(data if isinstance(data, bytes) else data.encode())
        return load(file)

    return read


def test_no_file_fronts_the_claude_api_under_zdr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load()
    assert config == Config()
    assert (config.retention, config.server.host) == ("zdr", "127.0.0.1")
    assert (config.server.ping_interval, config.tools.max_rounds) == (10, 25)
    assert config.upstreams["claude"].is_claude_api
    assert not config.holds_credentials


def test_upstreams_keep_the_order_of_the_file(read):
    names = ["z", "a", "m"]
    config = read("".join(f'[upstreams.{name}]\nkind = "scripted"\n' for name in names))
    assert list(config.upstreams) == names


def test_paths_are_relative_to_the_file(read, tmp_path):
    assert read(CLEAN).state_dir == tmp_path / "状態"


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(CLEAN.replace("\n", "\r\n").encode("utf-8-sig")) == read(CLEAN)


@pytest.mark.parametrize(
    ("url", "is_claude_api"),
    [
        ("https://api.anthropic.com/", True),
        ("http://api.anthropic.com", False),
        ("https://api.anthropic.com.example", False),
        ("https://api.anthropic.com@example.com", False),
    ],
)
def test_only_anthropics_host_is_trusted_with_client_keys(read, url, is_claude_api):
    config = read(f'[upstreams.a]\nkind = "anthropic"\nbase_url = "{url}"')
    assert config.upstreams["a"].is_claude_api is is_claude_api


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('retenton = "zdr"', "retenton: No such key. Did you mean retention?"),
        ('retention = "HIPAA"', "Did you mean hipaa?"),
        ("[server]\nprot = 1", "server.prot: No such key. Did you mean port?"),
        ('[server]\nport = "80"', "server.port: Expected `int`, got `str`"),
        ("[upstreams.a]", "upstreams.a.kind: Field required. Use one of: anthropic"),
        ('[upstreams.a]\nkind = "opnai"', "upstreams.a.kind: Invalid value 'opnai'. Did you mean"),
        ('[upstreams.a]\nkind = "openai"\napi_key = "x"', "Did you mean api_key_env?"),
        ('[upstreams.a]\nkind = "openai"\nbase_url = "localhost:1"', "beginning with http://"),
        ('[upstreams.a]\nkind = "openai"\nbase_url = "http://a:PORT"', "upstreams.a: base_url: "),
        ('[upstreams.a]\nkind = "openai"\nbase_url = "http://a\uff1a1"', "upstreams.a: base_url: "),
        ('[upstreams.a]\nkind = "bedrock"\nproxy = "http://me:p#w@a"', "upstreams.a: proxy: "),
        ('[search]\nprovider = "exa"\nbase_url = "http://[::1"', "search: base_url: "),
        ('[fetch]\nproxy = "http://a:99999"', "fetch: proxy: "),
        ('[upstreams.a]\nkind = "openai"\nconnect_timeout = inf', "connect_timeout: Expected"),
        ("[filter]\ncpu_seconds = inf", "filter.cpu_seconds: Expected"),
        ("[filter]\nwall_seconds = inf", "filter.wall_seconds: Expected"),
        ('state_dir = "~no-such-user/x"', "state_dir: The ~ names no home folder"),
        ("upstreams = {}", "upstreams is empty"),
        ("upstreams = 3", "upstreams: Expected `object`"),
        ('[[upstreams]]\nkind = "openai"', "upstreams: Expected `object`"),
        ('[upstreams.a]\nkind = "openai"\ncovered_by = ["ZDR"]', "covered_by.0: Invalid value"),
        ('[upstreams.a]\nkind = "openai"\nmodel_ids = {a = 1}', "upstreams.a.model_ids.a: Exp"),
        ('[upstreams.a]\nkind = "aws"\nprofile = "p"\napi_key_env = "K"', "upstreams.a: profile"),
        ('[search]\nprovider = "bravo"', "search.provider: Invalid value 'bravo'. Did you mean"),
        ("[prices.m]\ninptu = 1", "prices.m.inptu: No such key. Did you mean input?"),
        ("allow = " + "[" * 5000, "Correct the TOML"),
        ("retention = zdr", "line 1 column 13"),
        ("retention = “zdr”", "straight quotes"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_gives_the_key_the_cause_and_the_fix(read, text, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        read(text)


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(SetupError, match="No such file"):
        load(tmp_path / "missing.toml")


def test_a_key_written_in_place_of_its_variable_is_not_repeated():
    with pytest.raises(SetupError, match="not the key itself") as caught:
        secret("sk-ant-made-up", "upstreams.a.api_key_env")
    assert "made-up" not in str(caught.value)
