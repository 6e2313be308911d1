import asyncio
import subprocess
import sys

import psutil
import pytest

from secondchair.config import Config
from secondchair.config.filter import FilterSettings
from secondchair.sandbox.check import check_sandbox
from secondchair.wire.errors import SetupError


def workers():
    return {child.pid for child in psutil.Process().children() if child.name() == "monty"}


async def test_output_is_captured_and_not_written_by_the_gateway(sandbox, capfd):
    outcome = await sandbox.run("import sys\nprint('out')\nprint('err', file=sys.stderr)\n'last'")
    assert (outcome.stdout, outcome.stderr, outcome.return_code) == ("out\n", "err\n", 0)
    assert capfd.readouterr() == ("", "")


async def test_variables_outlive_an_exception(sandbox):
    failed = await sandbox.run("kept = 41\nprint('before')\n{}['missing']")
    assert (failed.stdout, failed.return_code, failed.stopped) == ("before\n", 1, None)
    assert "line 3" in failed.stderr
    assert "KeyError" in failed.stderr
    assert (await sandbox.run("print(kept + 1)")).stdout == "42\n"


@pytest.mark.parametrize("code", ["x = (", "def f():\n    yield 1", "raise TimeoutError('mine')"])
async def test_a_programs_own_fault_keeps_the_sandbox(sandbox, code):
    await sandbox.run("kept = 1")
    failed = await sandbox.run(code)
    assert (failed.return_code, failed.stopped) == (1, None)
    assert "Error" in failed.stderr
    assert (await sandbox.run("print(kept)")).stdout == "1\n"


async def test_no_process_serves_two_turns(sandboxes):
    make = sandboxes(max_processes=1)
    first, second = make(), make()
    before = workers()
    await first.run("secret = 1")
    used = workers() - before
    await first.aclose()
    assert "NameError" in (await second.run("print(secret)")).stderr
    assert len(used) == 1
    assert workers() - before - used


async def test_there_are_no_files_network_or_environment(sandbox, tmp_path):
    (existing := tmp_path / "existing").write_text("on disk")
    for code in [
        f"print(open({str(existing)!r}).read())",
        f"import pathlib\nprint(pathlib.Path({str(existing)!r}).read_text())",
        f"open({str(tmp_path / 'new')!r}, 'w')",
        f"import os\nprint(os.listdir({str(tmp_path)!r}))",
        "import os\nprint(os.environ)",
        "import os\nprint(os.getenv('PATH'))",
        "import socket",
        "import subprocess",
        "import urllib.request",
    ]:
        outcome = await sandbox.run(code)
        assert (outcome.stdout, outcome.return_code) == ("", 1), code
    assert list(tmp_path.iterdir()) == [existing]


@pytest.mark.parametrize(
    ("code", "stopped"),
    [
        ("while True: pass", "time limit"),
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "time limit"),
        ("while True: passages('Word after word. ' * 9999, 'word')", "time limit"),
        ("big = 'x' * 10**9", "memory limit"),
        ("rows = []\nwhile True: rows.append('x' * 100000 + str(len(rows)))", "memory limit"),
        ("while True: print('x' * 100)", "output limit"),
    ],
)
async def test_a_limit_costs_one_run(sandboxes, code, stopped):
    sandbox = sandboxes(cpu_seconds=0.3, memory_bytes=30_000_000, output_bytes=1000)()
    for _ in ("the first process", "one that starts from its snapshot"):
        await sandbox.run("kept = 1")
        outcome = await sandbox.run(code)
        assert (outcome.stopped, outcome.return_code) == (stopped, 1)
        assert len(outcome.stdout) <= 1000
    after = await sandbox.run("print(passages('Fine.', 'fine'))\nprint(kept)")
    assert after.stdout == "['Fine.']\n"
    assert "NameError" in after.stderr


async def test_waiting_counts_against_the_clock_but_not_the_cpu(sandboxes):
    async def wait(seconds):
        await asyncio.sleep(seconds)
        return "done"

    patient = sandboxes(cpu_seconds=0.1)()
    assert (await patient.run("print(await wait(0.3))", {"wait": wait})).stdout == "done\n"
    hurried = sandboxes(wall_seconds=0.3)()
    assert (await hurried.run("await wait(5)", {"wait": wait})).stopped == "time limit"


async def test_sleeping_holds_nothing_up(sandboxes):
    make = sandboxes(wall_seconds=5)
    for sandbox in (make(), make()):
        assert (await sandbox.run("import time\ntime.sleep(600)\nprint('up')")).stdout == "up\n"


async def test_long_output_is_cut_between_characters_and_the_run_goes_on(sandboxes):
    sandbox = sandboxes(output_bytes=100)()
    outcome = await sandbox.run("print('語' * 200)\nafter = 1")
    assert (outcome.stdout, outcome.cut, outcome.return_code) == ("語" * 33, True, 0)
    assert (await sandbox.run("print(after)")).stdout == "1\n"


async def test_a_page_in_an_exception_does_not_reach_the_model_whole(sandbox):
    outcome = await sandbox.run("raise ValueError('x' * 10**6)")
    assert "ValueError: xxx" in outcome.stderr
    assert len(outcome.stderr) < 2100


async def test_a_full_pool_turns_a_run_away_until_a_turn_ends(sandboxes):
    make = sandboxes(max_processes=1, wall_seconds=0.5)
    first, second = make(), make()
    await first.run("1")
    assert (await second.run("print(2)")).stopped == "no free process"
    await first.aclose()
    assert (await second.run("print(2)")).stdout == "2\n"


async def test_the_check_passes_here_and_names_limits_that_cannot_work(monkeypatch, tmp_path):
    await check_sandbox(Config())
    with pytest.raises(SetupError, match="memory limit"):
        await check_sandbox(Config(filter=FilterSettings(memory_bytes=1)))
    monkeypatch.setenv("MONTY_BIN", str(tmp_path / "absent"))
    with pytest.raises(SetupError, match="Reinstall pydantic-monty"):
        await check_sandbox(Config())


def test_the_interpreter_is_not_loaded_with_the_tool():
    code = "import sys, secondchair.tools.code_execution; print('pydantic_monty' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


SLOW_EXIT = """
import asyncio, sys, time
from secondchair.config import Config
from secondchair.sandbox.check import check_sandbox

class Loop(asyncio.SelectorEventLoop):
    def call_soon_threadsafe(self, *arguments, **options):
        super().call_soon_threadsafe(*arguments, **options)
        time.sleep(0.3)  # as if the machine were too busy to run this thread

class SlowShutdown:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

sys.kept_to_the_end = SlowShutdown()
with asyncio.Runner(loop_factory=Loop) as runner:
    runner.run(check_sandbox(Config()))
"""


def test_the_process_exits_cleanly_however_late_the_interpreters_threads_are():
    ended = subprocess.run([sys.executable, "-c", SLOW_EXIT], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
