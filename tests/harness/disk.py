"""A disk that a test can really fill: a small tmpfs in a mount namespace of the test's own."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.environment import needs

_SIZE = 8 << 20
_MOUNT = f'mount -t tmpfs -o size={_SIZE} none "$0" && echo mounted && exec cat'


class SmallDisk:
    """Only a command that begins with `enter` sees it at `path`. It goes with the last of those."""

    def __init__(self, path):
        needs(shutil.which("unshare") and shutil.which("nsenter"), "Linux's unshare and nsenter")
        path.mkdir()
        self.path = path
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            self.close()
            needs(False, "permission to mount a tmpfs in a private namespace")
        pid = self._holder.pid
        self.enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.enter += ["--wd=."]
        self._filler = Path(f"/proc/{pid}/root{path}/filler")

    def fill(self):
        with pytest.raises(OSError, match="No space left"):
            self._filler.write_bytes(bytes(_SIZE + 1))

    def free(self):
        self._filler.unlink()

    def close(self):
        self._holder.communicate()
