"""What a test asks of the machine and of pytest."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def needs(condition, reason):
    """Skip without it, but fail in CI, where a skip would hide a broken setup."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks what this test needs: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def only(*kinds):
    """Run a test that uses `upstream` or `gateway` on these kinds alone."""
    return pytest.mark.parametrize("upstream", kinds, indirect=True)


def eventually(probe, timeout=10.0):
    """The first true value that `probe()` gives."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.01)
    return value
