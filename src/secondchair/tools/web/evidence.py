"""Which passage, of all that the executor has read, a sentence of its own was drawn from.

A passage supports a claim when it holds most of the claim's words, the rarer counting for more,
and when every number in the claim stands in it or close by. This finds quotation and light
paraphrase. It does not judge meaning, and leaves a translated claim uncited.
"""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from secondchair.tools.web.printed import printed_spans
from secondchair.web.terms import sentences, terms
from secondchair.wire.codec import Json

MAX_CHARS = 2_000_000
"""How much is indexed for one request, newest first. About what the largest context holds."""

_SUPPORT = 0.55
"""The share of a claim's weight that its passages must hold together."""
_CONTRIBUTION = 0.25
"""The share that each of them must add."""
_CANDIDATES = 12
_COMMON = 1000
"""A term in more passages than this nominates none of them."""
_NEARBY = 400
_STEM = 6

_FILLER = frozenset(
    """a about according also an and are as at be been but by can could did do does for from had has
    have he her here his how i if in into is it its me my of on or our s she so such t than that the
    their them then there these they this those to us was we were what when where which while who
    will with would you your""".split()  # noqa: SIM905
)
_JAPANESE_FILLER = re.compile("[\u3041-\u309f]+")
_LIST_NUMBER = re.compile(r"^\W*\d+[.)]\s|\[\d+]")


class Source(NamedTuple):
    text: str
    title: str
    cite: Callable[[int, int], Json | None]
    """The citation of `text[start:end]`, if the client could follow one."""
    max_quote: int | None = None


class _Passage(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]


def _stems(text: str) -> set[str]:
    return {
        term.replace(",", "") if term[0].isdigit() else term[:_STEM].removesuffix("s")
        for term in terms(text)
        if term not in _FILLER
    }


class Evidence:
    def __init__(self) -> None:
        self._unread: deque[Iterator[_Passage]] = deque()
        self._room = MAX_CHARS
        self._passages: list[_Passage] = []
        self._holders: defaultdict[str, list[int]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._unread or self._passages)

    def add(self, source: Source) -> None:
        self._unread.appendleft(_Passage(source, *span) for span in sentences(source.text))

    def add_printed(self, printed: str, sources: list[Source]) -> None:
        """Only those passages of `sources` that filter code passed on."""
        spans = printed_spans(printed, [source.text for source in sources])
        self._unread.appendleft(_Passage(sources[page], *span) for page, span in spans)

    def read(self, chars: float = math.inf) -> None:
        """Index some more, so that the work is spread over a stream's first deltas."""
        while self._unread and chars > 0 and self._room > 0:
            if (passage := next(self._unread[0], None)) is None:
                self._unread.popleft()
                continue
            for stem in _stems(passage.text):
                self._holders[stem].append(len(self._passages))
            self._passages.append(passage)
            chars -= passage.end - passage.start
            self._room -= passage.end - passage.start

    def citations(self, claim: str) -> list[Json]:
        stems = _stems(_LIST_NUMBER.sub("", claim))
        stems = {stem for stem in stems if not _JAPANESE_FILLER.fullmatch(stem)}
        if len(stems) < 2:
            return []
        self.read()
        weights = {stem: self._weight(stem) for stem in sorted(stems)}
        total = sum(weights.values())
        chosen: list[_Passage] = []
        left = dict(weights)
        while best := self._best(left, weights, total * _CONTRIBUTION):
            chosen.append(best)
            for stem in _stems(best.text):
                left.pop(stem, None)
        if not chosen:
            return []
        # A claim names its subject, where a passage often leaves that to its page's title.
        titles = _stems(" ".join(passage.source.title for passage in chosen))
        missing = sum(weight for stem, weight in left.items() if stem not in titles)
        if missing > total * (1 - _SUPPORT) or not _has_numbers(chosen, set(left) - titles):
            return []
        cited = (passage.source.cite(*_quote(passage, weights)) for passage in chosen)
        return list(filter(None, cited))

    def _weight(self, stem: str) -> float:
        """A word that no source has is the model's own, and weighs as an ordinary rare one."""
        holders = len(self._holders.get(stem, ())) or 3
        return math.log(1 + (len(self._passages) + 10) / (holders + 2))

    def _best(
        self, wanted: dict[str, float], whole: dict[str, float], least: float
    ) -> _Passage | None:
        """The passage that holds the most of `wanted`, and at least two of the claim's stems."""
        lists = sorted(((self._holders.get(stem, []), wanted[stem]) for stem in wanted), key=_size)
        votes: Counter[int] = Counter()
        for holders, weight in lists:
            if len(holders) <= _COMMON or not votes:
                for index in holders[-_COMMON:]:
                    votes[index] += weight  # type: ignore[assignment]
        best, best_rank = None, (least, 0.0, -math.inf)
        for index, _ in votes.most_common(_CANDIDATES):
            passage = self._passages[index]
            held, title = _stems(passage.text), _stems(passage.source.title)
            rank = (
                sum(weight for stem, weight in wanted.items() if stem in held),
                sum(weight for stem, weight in whole.items() if stem in held or stem in title),
                -len(held),
            )
            if rank > best_rank and len(held & whole.keys()) > 1:
                best, best_rank = passage, rank
        return best


def _size(entry: tuple[list[int], float]) -> int:
    return len(entry[0])


def _has_numbers(passages: list[_Passage], stems: set[str]) -> bool:
    """A citation beside a figure that its source does not give would be worse than none."""
    numbers = {stem for stem in stems if stem[:1].isdigit()}
    for source, start, end in passages if numbers else ():
        numbers -= _stems(source.text[max(0, start - _NEARBY) : end + _NEARBY])
    return not numbers


def _quote(passage: _Passage, weights: dict[str, float]) -> tuple[int, int]:
    """The passage without its margins, or as much of it as may be quoted, where it matches best."""
    text, limit = passage.text, passage.source.max_quote
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if limit and end - start > limit:
        last = end - limit
        steps = (*range(start + 10, last, 10), last)
        starts = [start, *(text.find(" ", at - 1, at + 9) + 1 or at for at in steps)]

        def worth(at: int) -> float:
            held = _stems(text[at : at + limit])
            return sum(weight for stem, weight in weights.items() if stem in held)

        start = max(starts, key=worth)
        if start + limit < end:
            space = text.rfind(" ", start + limit - 20, start + limit + 1)
            end = space if space > 0 else start + limit
    return passage.start + start, passage.start + end
