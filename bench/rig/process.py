"""A running program, with the CPU time and memory of its whole tree."""

import fcntl
import http.client
import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def leave_the_network():
    """Start this benchmark again with nothing but loopback, so that a peer can call no one."""
    if os.environ.get("BENCH_ISOLATED"):
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _IFF_UP))
        return
    if not (unshare := shutil.which("unshare")):
        sys.exit("Peers run in a network namespace, which needs Linux's unshare. Try --no-peers.")
    command = [unshare, "--net", "--map-root-user", sys.executable, *sys.orig_argv[1:]]
    os.execve(unshare, command, {**os.environ, "BENCH_ISOLATED": "1"})


class Running:
    """A subject, from its start in a clean environment until the `with` block ends."""

    def __init__(self, subject, upstream=None):
        self.subject = subject
        self.upstream = upstream
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder = Path(tempfile.mkdtemp(prefix="bench-"))
        command = subject.command(str(self.port), upstream and upstream.url, self.folder)
        self.url = f"http{'s' if subject.ca_file else ''}://127.0.0.1:{self.port}"
        environment = {"PATH": os.defpath, "HOME": str(self.folder), **subject.environment()}
        if isinstance(upstream, Running) and upstream.subject.ca_file:
            environment["SSL_CERT_FILE"] = str(upstream.subject.ca_file)
        log, began = self.folder / "log", time.perf_counter()
        with log.open("wb") as output:
            self.process = psutil.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while self.get(subject.health) is None:
                if self.process.poll() is not None or time.perf_counter() - began > 180:
                    sys.exit(f"{subject.name} did not start:\n{log.read_text()[-3000:]}")
                time.sleep(0.005)
        except BaseException:
            self.__exit__()
            raise
        self.start_seconds = time.perf_counter() - began

    def get(self, path):
        """The body of a 200, or None."""
        connect = http.client.HTTPConnection
        if ca_file := self.subject.ca_file:
            trust = ssl.create_default_context(cafile=ca_file)
            connect = partial(http.client.HTTPSConnection, context=trust)
        with closing(connect("127.0.0.1", self.port, timeout=30)) as connection:
            with suppress(ConnectionError):
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read() if response.status == 200 else None
            return None

    def _tree(self):
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self):
        """User and system time, with that of children which have ended."""
        return sum(sum(each.cpu_times()[:4]) for each in self._tree())

    def resident_bytes(self):
        return sum(each.memory_info().rss for each in self._tree())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self.folder)
