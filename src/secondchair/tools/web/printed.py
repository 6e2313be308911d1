"""Which sentences of its pages a filter run printed. Only those can be cited."""

import re
from collections import deque
from collections.abc import Iterator

from secondchair.tools.web.escapes import unescaped
from secondchair.web.sentences import MAX_SENTENCE, sentences

# Code prints text bare, or inside the repr or the JSON of a list, often after its URL.
# Japanese goes on from a URL without a space.
_WRAPPING = re.compile(r"\\n|['\"][,:] ['\"]|[\[{]['\"]|['\"][]}]|https?://[!-\[\]-~]+")
_SHORTEST = 8
_PROBE = 24
_SCAN_CHARS = 64_000_000
"""A line that is in no page costs a pass over all of them, so the search has an end."""

Span = tuple[int, int]


def printed_spans(printed: str, pages: list[str]) -> Iterator[tuple[int, Span]]:
    """Each sentence once, as the number of its page and its place there."""
    printed = unescaped(_WRAPPING.sub("\n\n", printed))
    order, budget = deque(range(len(pages))), _SCAN_CHARS
    found: set[tuple[int, Span]] = set()
    for start, end in sentences(printed):
        line = printed[start:end].strip()
        middle = max(0, (len(line) - _PROBE) // 2)
        # The program may have put words of its own before or after the page's.
        probes = dict.fromkeys((line, line[-_PROBE:], line[middle : middle + _PROBE]))
        for probe, page in ((probe, page) for probe in probes for page in order):
            if len(probe) < _SHORTEST or budget < 0:
                break
            at = pages[page].find(probe)
            budget -= len(pages[page]) if at < 0 else at
            if at >= 0:
                place = page, _sentence_at(pages[page], at + len(probe) // 2)
                if place not in found:
                    found.add(place)
                    yield place
                order.rotate(-order.index(page))  # the next line is likely from the same page
                break


def _sentence_at(text: str, at: int) -> Span:
    around = sentences(text, max(0, at - MAX_SENTENCE), at + MAX_SENTENCE)
    return next(span for span in around if span[1] > at)
