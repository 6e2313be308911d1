"""Two gateways on one PostgreSQL, behind the nginx configuration that the manual gives."""

import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import anthropic
import pytest

from secondchair.store.key_table import KeyTable
from secondchair.store.prices import NANO
from tests.harness import (
    EXECUTOR,
    ROOT,
    SEALED_ADVISOR,
    Reply,
    advisor_tool,
    ask,
    assistant,
    call,
    eventually,
    needs,
    user,
)
from tests.operations.postgres import free_port
from tests.operations.records import add_key, database_of, fails

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@contextmanager
def nginx(folder, replicas):
    manual = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    site, port = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1], free_port()
    site = site.replace("listen 8080", f"listen 127.0.0.1:{port}")
    for name, replica in zip(("gateway-1", "gateway-2"), replicas, strict=True):
        site = site.replace(f"{name}:8787", urlsplit(replica.url).netloc)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f" http {{ access_log off; {temporary} {site} }}"
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_two_replicas_share_a_conversation_limits_and_revocations_and_either_can_die(
    start, postgres_url, model, tmp_path
):
    needs(NGINX, "nginx is not installed")
    storage = {"database_url": postgres_url}
    terms = {
        "talks": {},
        "hurries": {"rates": {"*": "300/hour"}},
        "spends": {"budget": NANO},
        "leaves": {},
    }
    keys = {name: add_key(storage, name, **each) for name, each in terms.items()}
    replicas = [start(**storage, tools={"advisor": "local"}) for _ in range(2)]
    history = []

    def turn():
        """Each prompt must hold all the advice so far, whichever replica sealed it."""
        number = len(history) // 2
        model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
        model.queue(SEALED_ADVISOR, f"Advice {number}.")
        history.append(user("Go on."))
        reply = ask(clients["talks"], history, tools=[advisor_tool(SEALED_ADVISOR)], stream=True)
        history.append(assistant(reply))
        assert all(f"Advice {n}." in model.requests[-1].prompt for n in range(number + 1))

    with nginx(tmp_path, replicas) as url:
        clients = {name: replicas[0].sdk(key).copy(base_url=url) for name, key in keys.items()}
        for _ in range(4):
            turn()
        eventually(lambda: [each.log.count('"key":"talks"') for each in replicas] == [2, 2])

        with ThreadPoolExecutor(8) as pool:
            hurried = [clients["hurries"]] * 320
            served = list(pool.map(lambda c: not fails(c, anthropic.RateLimitError), hurried))
        assert 297 <= sum(served) <= 300

        model.queue(EXECUTOR, Reply("$3.", usage={"input_tokens": 10**6}))
        ask(replicas[0].sdk(keys["spends"]))
        eventually(lambda: fails(replicas[1].sdk(keys["spends"]), anthropic.RateLimitError))

        with database_of(replicas[0]) as database:
            KeyTable(database).revoke("leaves")
        for replica in replicas:
            client = replica.sdk(keys["leaves"])
            eventually(lambda client=client: fails(client, anthropic.AuthenticationError))

        replicas[0].kill()
        turn()
        turn()
    replicas[0].start()
    with nginx(tmp_path, replicas) as url:
        clients = {name: client.copy(base_url=url) for name, client in clients.items()}
        replicas[1].kill()
        turn()
        turn()
        with pytest.raises(anthropic.RateLimitError):
            ask(clients["hurries"])
