"""`secondchair serve` as a process of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import anthropic
import httpx2

from tests.harness.calls import ask

CLIENT_KEY = "sk-ant-made-up-client-key"
UPSTREAM_KEY = "made-up-upstream-key"
UPSTREAM_KEY_ENV = "FAKE_UPSTREAM_KEY"

_READY = re.compile(r"secondchair listening on (http://\S+)\n")
_PATIENCE = 60


class StartFailed(AssertionError):
    """The process ended before it was ready. The message is what it logged."""


class Gateway:
    """`config` is a dict or TOML text. `files` (name to text) are written beside it.

    Everything that the process may write, its home and temporary folders too, is under `folder`.
    `wrapper` is a command that runs the rest of its arguments in its own place.
    """

    def __init__(self, config=None, *, env=None, files=None, args=(), wrapper=()):
        self.folder = Path(tempfile.mkdtemp(prefix="secondchair-"))
        self.config_file = self.folder / "secondchair.toml"
        self.state_dir = self.folder / "state"
        self.args = list(args)
        self._program = [*wrapper, sys.executable, "-m", "secondchair"]
        self.env = {
            "PATH": os.defpath,
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            UPSTREAM_KEY_ENV: UPSTREAM_KEY,
            **(env or {}),
        }
        for name in ("home", "tmp"):
            (self.folder / name).mkdir()
        for name, text in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text, encoding="utf-8")
        self._configure(config or {})
        self._process = self.http = self.client = None
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    def _configure(self, config):
        table = tomllib.loads(config) if isinstance(config, str) else config
        table = {"state_dir": self.state_dir, **table}
        self.state_dir = self.folder / table["state_dir"]
        self.config_file.write_text(to_toml(table), encoding="utf-8")

    def start(self):
        command = [*self._program, "serve", "--config", str(self.config_file)]
        output = self.folder / "stdout.log"
        with output.open("wb") as stdout, (self.folder / "stderr.log").open("ab") as stderr:
            self._process = subprocess.Popen(
                [*command, "--port", "0", *self.args],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._process.pid
        deadline = time.monotonic() + _PATIENCE
        while not (ready := _READY.search(output.read_text())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise StartFailed(self.log)
            time.sleep(0.01)
        self.url = ready[1]
        self._disconnect()
        self.client = self.sdk()
        self.http = httpx2.Client(
            base_url=self.url,
            headers={"x-api-key": CLIENT_KEY, "anthropic-version": "2023-06-01"},
            timeout=_PATIENCE,
            trust_env=False,
        )

    def sdk(self, api_key=CLIENT_KEY, **options):
        """A new official client, such as one with another key."""
        return anthropic.Anthropic(
            base_url=self.url,
            api_key=api_key,
            max_retries=0,
            timeout=_PATIENCE,
            http_client=anthropic.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
            **options,
        )

    def ask(self, messages="Hello.", **params):
        """See `calls.ask`."""
        return ask(self.client, messages, **params)

    def run(self, *args):
        """Another command with this gateway's file and environment, such as `run("keys", ...)`."""
        return subprocess.run(
            [*self._program, *args],
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
        )

    @property
    def log(self):
        """All that it has written to stderr, over every restart."""
        return (self.folder / "stderr.log").read_text(encoding="utf-8")

    def signal(self, number=signal.SIGTERM):
        self._process.send_signal(number)

    def wait(self):
        """The exit status."""
        return self._process.wait(_PATIENCE)

    def stop(self):
        self.signal()
        return self.wait()

    def kill(self):
        """As a crash would: its workers go too."""
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def restart(self, config=None):
        """The same state, perhaps a new file. The port changes, and with it `client` and `http`."""
        self.stop()
        if config is not None:
            self._configure(config)
        self.start()

    def close(self):
        self.kill()
        self._disconnect()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _disconnect(self):
        for client in filter(None, (self.client, self.http)):
            client.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def to_toml(table):
    return "\n".join(_pairs(table))


def _pairs(table):
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)
