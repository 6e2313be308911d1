import json
import sys

from tests.clients.isolated import run

LOOK = "import json, os, socket; print(json.dumps([socket.if_nameindex(), [*os.environ]]))"


def test_a_client_sees_loopback_alone_and_none_of_our_environment(gateways, tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "made-up")
    interfaces, names = json.loads(run([sys.executable, "-c", LOOK], gateways(), tmp_path).stdout)
    assert [name for _, name in interfaces] == ["lo"]
    assert "A_SECRET" not in names
