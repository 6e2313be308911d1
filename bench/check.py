"""`secondchair check` on one file, on a source tree and on a large log."""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from itertools import cycle, islice
from pathlib import Path

from bench.rig.table import duration, megabytes, print_table, verdict

CHECK = [Path(sysconfig.get_path("scripts"), "secondchair"), "check"]
FILES, USING_CLAUDE, REPEATS = 5_000, 25, 7
TOOL = {"type": "web_search_20260209", "name": "web_search"}
MODULE = f"""
import anthropic

MODEL = "claude-sonnet-4-6"
TOOLS = [{TOOL}]
client = anthropic.Anthropic()
""" + "".join(
    f'''

def step_{number}(question, history):
    """Ask, and keep the answer."""
    history.append({{"role": "user", "content": question}})
    reply = client.messages.create(model=MODEL, max_tokens=1024, tools=TOOLS, messages=history)
    history.append({{"role": "assistant", "content": reply.content}})
    return "".join(block.text for block in reply.content if block.type == "text")
'''
    for number in range(10)
)


def request(tools):
    messages = [{"role": "user", "content": "Summarise this paragraph. " * 20}] * 7
    return {"model": "claude-sonnet-4-6", "max_tokens": 1024, "messages": messages, "tools": tools}


def run(command, folder):
    """CPU seconds, peak bytes of memory, and lines of output."""
    # Installed programs run from compiled modules, whatever this shell says about writing them.
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "compiled")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        lines = sum(1 for _ in process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), f"{command} failed"
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit, lines


def best(folder, *commands):
    """The least CPU time of each command, taken in turns. Each has the lines it must print."""
    times = [[] for _ in commands]
    for _ in range(REPEATS):
        for taken, (command, expected) in zip(times, commands, strict=True):
            seconds, _, lines = run(command, folder)
            assert lines == expected, f"{command} printed {lines} lines, not {expected}"
            taken.append(seconds)
    return map(min, times)


def write_tree(top):
    """Modules of the standard library, as real code of every size, and some that use Claude."""
    library = Path(sysconfig.get_path("stdlib"))
    modules = sorted([*library.glob("*.py"), *library.glob("[!t]*/*.py")])
    for number, module in enumerate(islice(cycle(modules), FILES)):
        file = top / f"package{number // 200}/part{number // 20}/module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        uses_claude = number % (FILES // USING_CLAUDE) == 0
        file.write_bytes(MODULE.encode() if uses_claude else module.read_bytes())
    (top / ".gitignore").write_text("__pycache__/\n*.py[co]\n.venv/\nbuild/\ndist/\n*.egg-info/\n")


def write_log(file, size):
    """One request in ten has a finding. Returns their number."""
    direct = {**TOOL, "allowed_callers": ["direct"]}
    ten = "".join(json.dumps({"request": request([tool])}) + "\n" for tool in [TOOL, *[direct] * 9])
    with file.open("w") as log:
        log.writelines([ten] * (size // len(ten)))
    return size // len(ten)


def row(work, figure, against, baseline, limit):
    return {
        "Work": work,
        "check": duration(figure),
        "Baseline": f"{against}: {duration(baseline)}",
        "Ratio": f"{figure / baseline:.1f}",
        "Target": verdict(f"under {limit}", figure < limit * baseline),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log-megabytes", type=int, default=1000)
    size = parser.parse_args().log_megabytes * 1_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "request.json").write_text(json.dumps(request([TOOL])))
        (folder / "request.yaml").write_text(json.dumps(request([TOOL])))
        (folder / "app.py").write_text(MODULE)
        write_tree(folder / "tree")
        bare, start, yaml, python, grep, tree = best(
            folder,
            ([sys.executable, "-c", "pass"], 0),
            ([*CHECK, "request.json"], 1),
            ([*CHECK, "request.yaml"], 1),
            ([*CHECK, "app.py"], 1),
            (["grep", "-r", TOOL["type"], "tree"], USING_CLAUDE),
            ([*CHECK, "tree"], USING_CLAUDE),
        )
        expected = write_log(folder / "log.jsonl", size)
        seconds, peak, lines = run([*CHECK, "log.jsonl"], folder)
        assert lines == expected, f"{lines} findings in the log, not {expected}"
    log = {
        "Work": f"A log of {megabytes(size)}",
        "check": f"{megabytes(peak)} of memory, {duration(seconds)}",
        "Target": verdict("under 150 MB", peak < 150e6),
    }
    print("CPU time, the best of", REPEATS)
    print_table(
        [
            row("One JSON file", start, "python -c pass", bare, 8),
            row("One YAML file", yaml, "python -c pass", bare, 8),
            row("One Python file", python, "python -c pass", bare, 8),
            row(f"{FILES:,} files, less start-up", tree - start, "grep -r", grep, 5),
            log,
        ]
    )


if __name__ == "__main__":
    main()
