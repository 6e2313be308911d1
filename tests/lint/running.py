"""`secondchair check`, run in this process on files that a test writes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from click.testing import CliRunner

from secondchair.cli import main

SEARCH = {"type": "web_search_20260209", "name": "web_search"}
DIRECT = {**SEARCH, "allowed_callers": ["direct"]}


def request(**fields):
    messages = [{"role": "user", "content": "Hello"}]
    return {"model": "claude-sonnet-4-6", "max_tokens": 64, "messages": messages, **fields}


@dataclass
class Outcome:
    status: int
    reports: list[dict]

    @property
    def codes(self):
        return [report["code"] for report in self.reports]

    @property
    def places(self):
        return [(report["line"], report["column"], report["code"]) for report in self.reports]


def run(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def check(*arguments) -> Outcome:
    result = run(*arguments, "--format", "json")
    return Outcome(result.exit_code, json.loads(result.stdout))


def write(name, content) -> Path:
    """Text is dedented, bytes are kept, and anything else becomes JSON."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=2)
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip().encode())
    return file


def assert_as_marked(name, text, *options):
    """Each line that ends in `=> code code` has those findings, and no other line has any."""
    file = write(name, text)
    expected = [
        (number, code)
        for number, line in enumerate(file.read_text().splitlines(), 1)
        for codes in re.findall(r"(?:#|//) => ([\w ]+)$", line)
        for code in codes.split()
    ]
    outcome = check(file, *options)
    assert sorted((line, code) for line, _, code in outcome.places) == sorted(expected)
    assert outcome.status == (1 if expected else 0)
