"""The work of putting a call together."""

import json

from secondchair.upstreams.openai import calls
from secondchair.upstreams.openai.chunks import Fragment, Function


def test_arguments_are_not_read_again_for_each_fragment_that_repeats_the_name(monkeypatch):
    read = []
    monkeypatch.setattr(calls, "decode", lambda data: read.append(data) or json.loads(data))
    gathered = calls.Calls()
    for piece in ['{"rows":[', *['{"a":1}', ","] * 50, "{}]}", "\n", "{}"]:
        gathered.add(Fragment(0, "c", Function("a", piece)))
    assert len(read) == 1
    rows = [{"a": 1}] * 50 + [{}]
    assert gathered.whole((), cut_short=False) == [("a", {"rows": rows}), ("a", {})]
