"""Where sentences end, for the folder index and for citations.

`passages` has a simpler pattern of its own, since the sandbox cannot compile this one.
"""

import re
from collections.abc import Iterator
from itertools import chain

MAX_SENTENCE = 400

# Matches up to where the next sentence begins, and looks no further than that one character.
# So a stream can be cut as it arrives, with the same result however it is chunked.
SENTENCE_END = re.compile(
    r"""
    [.!?。！？\n](?:
        (?<=[.!?]) (?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs|al)\.)(?<!\b(?:Mrs|Fig|e\.g|i\.e)\.)
          ["'”’)*_]{0,4} \s{1,16} (?=[^\sa-z])
      | (?<=[。！？]) [」』）”*]{0,4} \s{0,16} (?=[^\s。！？」』）”*])
      | (?<=\n) (?: \s{1,16} (?=\S) | (?=[^\sa-z]) )  # a small letter goes on from a wrapped line
    )
    """,
    re.VERBOSE,
)
SENTENCE_END_REACH = 32
"""No match, with what it looks back at, is longer."""


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
    """Spans that join up to `text[start:end]`, none longer than MAX_SENTENCE."""
    end = len(text) if end is None else min(end, len(text))
    for stop in chain((match.end() for match in SENTENCE_END.finditer(text, start, end)), [end]):
        while stop - start > MAX_SENTENCE:
            limit = start + MAX_SENTENCE
            cut = text.rfind(" ", start + MAX_SENTENCE // 2, limit) + 1 or limit
            yield start, cut
            start = cut
        if stop > start:
            yield start, stop
        start = stop
