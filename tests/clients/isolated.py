"""Running other people's programs where they can reach the gateway and nothing else.

The program gets an empty home, a made-up key, and a network namespace that has only loopback. Its
first process opens a port there and hands the socket out, and the test carries each connection on.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

from tests.harness import CLIENT_KEY, ROOT, needs

INSTALLED = ROOT / ".cache/clients"
PORT = 8787
_UNSHARE = ["unshare", "--map-root-user", "--net"]
_ENTER = f"""
import os, socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with socket.create_server(("127.0.0.1", {PORT})) as port:
    with socket.socket(fileno=int(sys.argv[1])) as outside:
        socket.send_fds(outside, [b"."], [port.fileno()])
os.execv(sys.argv[2], sys.argv[2:])
"""
_PATH = f"{os.defpath}:/usr/sbin:/sbin"


@cache
def _can_isolate():
    tools = shutil.which("unshare") and shutil.which("ip", path=_PATH)
    return tools and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def run(command, gateway, home, *, env=(), stdin=""):
    needs((INSTALLED / "node_modules").is_dir(), "the real clients: run .ci/setup/clients.sh")
    needs(_can_isolate(), "network namespaces, with unshare and ip")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = subprocess.Popen(
            [*_UNSHARE, sys.executable, "-Ic", _ENTER, str(theirs.fileno()), *command],
            env={
                "PATH": _PATH,
                "HOME": home,
                "TMPDIR": home,
                "ANTHROPIC_API_KEY": CLIENT_KEY,
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
                **dict(env),
            },
            cwd=home,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        theirs.close()
        descriptors = socket.recv_fds(ours, 1, 1)[1]
    assert descriptors, process.communicate()[1]
    with process, socket.socket(fileno=descriptors[0]) as port:
        _start(_accept, port, urlsplit(gateway.url).port)
        try:
            output, errors = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
            port.shutdown(socket.SHUT_RDWR)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _accept(port, gateway_port):
    with suppress(OSError):
        while True:
            _start(_join, port.accept()[0], gateway_port)


def _join(client, gateway_port):
    with client, socket.create_connection(("127.0.0.1", gateway_port)) as gateway:
        requests = _start(_carry, client, gateway)
        _carry(gateway, client)
        requests.join()


def _carry(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
