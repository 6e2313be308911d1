"""Whatever a file holds, the answer is a report and never a crash."""

import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from secondchair.lint.checker import Checker
from secondchair.lint.documents import marked
from secondchair.policy.checks import Policy
from tests.lint.running import write
from tests.lint.test_javascript import BOTH
from tests.lint.test_python import FOUND, UNVERIFIED

WORDS = st.sampled_from(
    re.findall(
        r"\S+",
        """type model tools messages max_tokens content role name allowed_callers direct message
        web_search_20260209 advisor_20260301 claude-fable-5 custom_id params requests multiagent
        fallbacks context_management edits container request response uri usage server_tool_use
        message_start id caller source tool_addition tool definition""",
    )
)
VALUES = st.recursive(
    WORDS | st.sampled_from([None, True, 1, "", "${A}"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=12,
)
REQUESTS = st.dictionaries(WORDS, VALUES, max_size=4).map(
    lambda fields: {"model": "claude-haiku-4-5", "max_tokens": 1, "messages": [], **fields}
)
PROGRAMS = [("a.py", text) for text in (FOUND | UNVERIFIED).values()]
PROGRAMS += [("a.ts", text) for text in BOTH.values()]
quick = settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


def assert_answered(file):
    lines = file.read_text().count("\n") + 1
    for report in Checker(Policy("hipaa")).check([str(file)]):
        assert 1 <= report.line <= lines
        assert report.reason


@quick
@given(VALUES | REQUESTS)
def test_any_value_is_answered_in_every_language(value):
    text = json.dumps(value)
    for name in ("a.json", "a.yaml", "a.ipynb"):
        assert_answered(write(name, text))
    assert_answered(write("a.js", f"client.messages.create({text.replace('null', 'unknown')})"))


@quick
@given(st.sampled_from(PROGRAMS), st.randoms(use_true_random=False))
def test_any_rearranged_program_is_answered(program, chance):
    name, text = program
    tokens = re.findall(r'"[^"\n]*"|\w+|\[[^][\n]*]|\{[^{}\n]*}|\W', text)
    values = [index for index, token in enumerate(tokens) if len(token) > 1]
    for _ in range(2):
        tokens[chance.choice(values)] = chance.choice([tokens[chance.choice(values)], "[]", "{}"])
    assert_answered(write(name, "".join(tokens)))


def test_a_dated_name_marks_a_file_and_other_numbers_do_not():
    assert marked(b"row_2000 = 'teleport_20280101'")
    assert not any(map(marked, (b"", b"row_20", b"row_202801011", b"row_20289901")))
