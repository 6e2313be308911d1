import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.config import Config
from secondchair.engine.keyring import KEYS_VARIABLE, Keyring, new_key, written
from secondchair.engine.sealing import Sealer, SealError
from secondchair.wire.errors import SetupError
from tests.harness import EXECUTOR, SEALED_ADVISOR, Reply, advisor_tool, assistant, call, user

OLD, NEW = new_key(), new_key()
SEALER = Sealer(Keyring([OLD]), "acme")


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=40), st.integers(0, 200), st.characters(codec="utf-8"))
def test_no_changed_character_goes_unnoticed(plain, position, character):
    blob = SEALER.seal(plain, "call")
    assert SEALER.open(blob, "call") == plain
    for at in (position % len(blob), len(blob.rstrip("=")) - 1):
        for other in {character, chr(ord(blob[at]) + 1), ""} - {blob[at]}:
            with pytest.raises(SealError):
                SEALER.open(blob[:at] + other + blob[at + 1 :], "call")


def test_a_blob_is_bound_to_its_tenant_and_call():
    blob = SEALER.seal(b"advice", "call")
    with pytest.raises(SealError):
        SEALER.open(blob, "another call")
    with pytest.raises(SealError):
        Sealer(Keyring([OLD]), "rival").open(blob, "call")


def test_a_missing_key_is_named():
    with pytest.raises(SealError, match=Keyring([OLD]).active):
        Sealer(Keyring([NEW]), "acme").open(SEALER.seal(b"advice", "call"), "call")


def test_workers_that_start_together_agree_on_one_private_key(tmp_path):
    config = Config(state_dir=tmp_path / "state")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: Keyring.load(config).active, range(8)))) == 1
    (file,) = config.state_dir.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_replicas_must_be_given_their_key(tmp_path, monkeypatch):
    config = Config(state_dir=tmp_path, database_url="postgresql://db/secondchair")
    with pytest.raises(SetupError, match=KEYS_VARIABLE):
        Keyring.load(config)
    monkeypatch.setenv(KEYS_VARIABLE, f"{written(NEW)}, {written(OLD)}\r\n")
    assert list(Keyring.load(config).keys.values()) == [NEW, OLD]
    monkeypatch.setenv(KEYS_VARIABLE, "hunter2")
    with pytest.raises(SetupError, match="32 bytes in base64"):
        Keyring.load(config)


def test_old_advice_opens_after_a_rotation(start_gateway, fake_anthropic, model):
    gateway = start_gateway(
        {"upstreams": {"claude": fake_anthropic.settings()}, "tools": {"advisor": "local"}}
    )
    tools = [advisor_tool(SEALED_ADVISOR)]
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.", Reply(call("advisor")))
    model.queue(SEALED_ADVISOR, "Old advice.")
    first = gateway.ask(tools=tools)

    added = gateway.run("sealing", "add").stdout.split()[-1]
    assert f"{added}  readable" in gateway.run("sealing", "list").stdout
    assert gateway.run("sealing", "activate", added).returncode == 0
    gateway.restart()

    second = gateway.ask([user("Hello."), assistant(first), user("More.")], tools=tools)
    assert "Old advice." in model.requests[-1].prompt
    assert added in second.content[1].content.encrypted_content
    assert added not in first.content[1].content.encrypted_content
