"""Run by the Python of an installed copy: its commands work with nothing of the checkout."""

import json
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from importlib.util import find_spec
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("secondchair"))
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run(*args, **variables):
    return subprocess.run(
        [COMMAND, *args], cwd=home, env={"HOME": home, **variables}, capture_output=True, text=True
    )


def fetch(url, body=None):
    headers = {"content-type": "application/json", "anthropic-beta": "managed-agents-2026-04-01"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        return OPENER.open(request, timeout=60).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def expect(wanted, found):
    if wanted not in found:
        sys.exit(f"Expected {wanted!r} in:\n{found}")


with tempfile.TemporaryDirectory() as home:
    demo = run("demo")
    expect("never reached the model", demo.stdout + demo.stderr)
    expect("unseal", run("--help").stdout)
    expect("claude-opus-4-8", run("models", "claude-sonnet-4-6").stdout)
    expect("COMPREPLY", run(_SECONDCHAIR_COMPLETE="bash_source", PATH="/usr/bin:/bin").stdout)

    Path(home, "secondchair.toml").write_text('[upstreams.demo]\nkind = "scripted"\n')
    with subprocess.Popen(
        [COMMAND, "serve", "--port", "0"],
        cwd=home,
        env={"HOME": home},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            model, messages = "claude-sonnet-4-6", [{"role": "user", "content": "Hello."}]
            body = {"model": model, "max_tokens": 99, "messages": messages}
            expect("[scripted]", fetch(f"{url}/v1/messages", body))
            expect(model, fetch(f"{url}/console"))
            agent = fetch(f"{url}/v1/agents", {"name": "a", "model": model})
            expect('"type":"agent"' if find_spec("dbos") else "pip install", agent)
        finally:
            server.terminate()
    expect(model, run("usage", "--by", "model", "--format", "json").stdout)
sys.exit(demo.returncode or server.returncode)
