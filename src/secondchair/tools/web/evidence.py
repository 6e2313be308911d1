"""Which passage, of all that the executor has read, a sentence of its own was drawn from.

A passage supports a claim when it holds most of the claim's words, the rarer counting for more,
and when every number in the claim stands in it or close by. This finds quotation and light
paraphrase. Failing that, a sentence that the claim repeats whole supports it, whatever else it
says. None of this judges meaning, and a translated claim stays uncited.

Building an index would hold up every stream in the worker. Instead the claim's stems are sought as
substrings in stretches of the sources, and only the best few stretches are cut into sentences.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from secondchair.tools.web.printed import printed_spans
from secondchair.web.sentences import MAX_SENTENCE, sentences
from secondchair.web.terms import fold, terms
from secondchair.wire.codec import Json

_STRETCH_CHARS = 1200
_MAX_STRETCHES = 2000
"""The most that are taken in at once, newest first: about what the largest context holds."""
_LARGE_CHARS = 50_000
_CANDIDATES = 6
_SUPPORT = 0.55
"""The share of a claim's weight that its passages must hold together."""
_CONTRIBUTION = 0.25
"""The share that each of them must add."""
_NEARBY_CHARS = 400
_STEM_CHARS = 6

_FILLER = frozenset(
    """a about according also an and are as at be been but by can could did do does for from had has
    have he her here his how i if in into is it its me my of on or our s she so such t than that the
    their them then there these they this those to us was we were what when where which while who
    will with would you your
    based found information online page result results said says search source sources
    """.split()  # noqa: SIM905
)
"""Grammar, and the words with which a model says where it read something."""
# Hiragana is mostly particles and endings, which a paraphrase changes freely.
_HIRAGANA = re.compile("[\u3041-\u309f]")
_WITH_HIRAGANA = 0.3
_LIST_NUMBER = re.compile(r"^\W*\d+[.)]\s|\[\d+]")
_DIGIT = re.compile("[0-9]")
_NOT_LETTERS = re.compile(r"[\W_]+")
_FULL_STOPS = (".", "!", "。", "！")
_NO_CLAIM = (":", "?", "：", "？", ":**")
"""How a lead-in or a question ends. Like a heading, it asserts nothing."""

Weights = dict[str, float]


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
    stems: set[str]
    title_stems: set[str]


class _Stretch:
    """The sentences that begin between two offsets."""

    def __init__(self, source: Source, start: int, end: int) -> None:
        self._source, self._start, self._end = source, start, end
        self.folded = fold(source.text[start : end + MAX_SENTENCE]).replace(",", "")

    @cached_property
    def passages(self) -> list[_Passage]:
        source, title = self._source, _stems(self._source.title)
        spans = sentences(source.text, max(0, self._start - MAX_SENTENCE), self._end + MAX_SENTENCE)
        return [
            _Passage(source, start, end, _stems(source.text[start:end]), title)
            for start, end in spans
            if self._start <= start < self._end
        ]


class Evidence:
    def __init__(self) -> None:
        self._added: list[Iterator[_Stretch]] = []
        """Sources that are not yet cut up. That waits for the first claim, and its thread."""
        self._stretches: list[_Stretch] = []
        """In rising order of preference: later sources, and the openings of each, come last."""
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        """By stem: the places of the stretches that hold it."""
        self._searched: dict[str, int] = {}
        """By stem: in how many stretches it has been sought."""
        self._chars = 0

    @property
    def is_large(self) -> bool:
        """Whether a search of it would hold up the worker's other streams."""
        return self._chars > _LARGE_CHARS

    def __bool__(self) -> bool:
        return bool(self._added or self._stretches)

    def add(self, source: Source) -> None:
        self._chars += len(source.text)
        starts = range(0, len(source.text), _STRETCH_CHARS)
        self._added.append(_Stretch(source, start, start + _STRETCH_CHARS) for start in starts)

    def add_printed(self, printed: str, sources: list[Source]) -> None:
        """Only those sentences of `sources` that filter code passed on."""
        self._chars += sum(len(source.text) for source in sources)
        spans = printed_spans(printed, [source.text for source in sources])
        self._added.append(_Stretch(sources[page], *span) for page, span in spans)

    def citations(self, claim: str) -> list[Json]:
        stems = [
            stem for stem in sorted(_stems(_LIST_NUMBER.sub("", claim))) if _HIRAGANA.sub("", stem)
        ]
        if len(stems) < 2 or claim.startswith("#") or claim.rstrip().endswith(_NO_CLAIM):
            return []
        self._take_in()
        weights = {stem: self._weight(stem) for stem in stems}
        chosen = self._supporting(weights) or self._repeated_in(claim, weights)
        cited = (passage.source.cite(*_quote(passage, weights)) for passage in chosen)
        return list(filter(None, cited))

    def _supporting(self, weights: Weights) -> list[_Passage]:
        """The passages that together hold most of the claim, or none."""
        total = sum(weights.values())
        chosen: list[_Passage] = []
        left = weights
        while best := self._best(left, weights, total * _CONTRIBUTION):
            chosen.append(best)
            left = {stem: weight for stem, weight in left.items() if stem not in best.stems}
        # A claim names its subject, where a passage often leaves that to its page's title.
        missing = set(left).difference(*(passage.title_stems for passage in chosen))
        if _worth(left, missing) > total * (1 - _SUPPORT) or not _has_numbers(chosen, missing):
            return []
        if missing and len(weights) - len(missing) < 3 and not any(map(str.isdigit, weights)):
            return []  # All that they share is a name.
        return chosen

    def _repeated_in(self, claim: str, weights: Weights) -> list[_Passage]:
        """A sentence of the sources that the claim repeats whole, or none."""
        held, letters = _stems(claim), _NOT_LETTERS.sub("", fold(claim))
        for at, _ in self._likeliest(weights):
            for passage in self._stretches[at].passages:
                if len(passage.stems) > 1 and passage.stems <= held:
                    text = fold(passage.source.text[passage.start : passage.end]).rstrip()
                    # A few words without a stop are a name or a heading.
                    asserts = text.endswith(_FULL_STOPS) or len(text.split()) > 5
                    if asserts and _NOT_LETTERS.sub("", text) in letters:
                        return [passage]
        return []

    def _take_in(self) -> None:
        newest_first = list(islice(chain(*reversed(self._added)), _MAX_STRETCHES))
        self._stretches += reversed(newest_first)
        self._added = []

    def _weight(self, stem: str) -> float:
        stretches = self._stretches
        unsearched = range(self._searched.get(stem, 0), len(stretches))
        self._holders[stem] += [at for at in unsearched if stem in stretches[at].folded]
        self._searched[stem] = len(stretches)
        # A word that no source has is the model's own, and weighs as an ordinary rare one.
        holders = len(self._holders[stem]) or 3
        weight = math.log(1 + (len(stretches) + 10) / (holders + 2))
        return weight * _WITH_HIRAGANA if _HIRAGANA.search(stem) else weight

    def _likeliest(self, wanted: Weights) -> list[tuple[int, float]]:
        """The stretches that hold the most of `wanted`, and how much."""
        votes: defaultdict[int, float] = defaultdict(float)
        for stem, weight in wanted.items():
            for at in self._holders[stem]:
                votes[at] += weight
        return heapq.nlargest(_CANDIDATES, votes.items(), key=itemgetter(1, 0))

    def _best(self, wanted: Weights, whole: Weights, least: float) -> _Passage | None:
        """The passage that holds the most of `wanted`, and at least two of the claim's stems."""
        best, best_rank = None, (least, 0.0, 0)
        for at, most in self._likeliest(wanted):
            if most < best_rank[0] * 0.999:  # the sums differ in their rounding
                break
            for passage in self._stretches[at].passages:
                held = passage.stems
                rank = _worth(wanted, held), _worth(whole, held | passage.title_stems), -len(held)
                if rank > best_rank and len(held.intersection(whole)) > 1:
                    best, best_rank = passage, rank
        return best


def _stems(text: str) -> set[str]:
    return {_stem(term) for term in terms(text) if term not in _FILLER}


def _stem(term: str) -> str:
    if term.isdigit():
        return term.lstrip("0") or "0"
    # Figures and codes may differ in their last character alone.
    return term.replace(",", "") if _DIGIT.search(term) else term[:_STEM_CHARS].removesuffix("s")


def _worth(weights: Weights, held: set[str]) -> float:
    """The weight of those stems that are held."""
    return sum(weight for stem, weight in weights.items() if stem in held)


def _has_numbers(passages: list[_Passage], stems: set[str]) -> bool:
    """A citation beside a figure that its source does not give would be worse than none."""
    numbers = {stem for stem in stems if stem[:1].isdigit()}
    for each in passages if numbers else ():
        numbers -= _stems(
            each.source.text[max(0, each.start - _NEARBY_CHARS) : each.end + _NEARBY_CHARS]
        )
    return not numbers


def _quote(passage: _Passage, weights: Weights) -> tuple[int, int]:
    """The passage without its margins, or as much of it as may be quoted, where it matches best."""
    text, limit = passage.source.text[passage.start : passage.end], passage.source.max_quote
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if limit and end - start > limit:
        last = end - limit
        steps = (*range(start + 10, last, 10), last)
        starts = [start, *(text.find(" ", at - 1, at + 9) + 1 or at for at in steps)]

        def worth(at: int) -> float:
            return _worth(weights, _stems(text[at : at + limit]))

        start = max(starts, key=worth)
        if start + limit < end:
            space = text.rfind(" ", start + limit - 20, start + limit + 1)
            end = space if space > 0 else start + limit
    return passage.start + start, passage.start + end
