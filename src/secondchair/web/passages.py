"""The parts of a text that best match a query, in any language, with no index and no model.

The text is cut into sentences. A sentence scores for each query term that it holds, the rarer the
better, and for the terms that stand near it, since an answer often follows the sentence that
raises the subject. Terms are found as substrings, so the text needs no tokenizer: a word counts by
its stem, and a script that is written without spaces counts by short runs of characters.

This file also runs inside the filter sandbox, under its limits, so it keeps to the Python that the
sandbox has.
"""

import math
import re
import unicodedata
from functools import cache

MAX_QUERY_CHARS = 500
"""The rest of a longer query is not read."""

_SENTENCE_CHARS = 400
_STEM_CHARS = 5
_LENGTH_PENALTY = 0.3
_MINOR = 0.5
"""The weight of a whole word, a pair of words or a lone ideograph, beside a stem's 1."""
_NEARBY = {-2: 0.15, 2: 0.25, -1: 0.35, 1: 0.5}
"""What a term lends to a sentence at each distance. The nearest use counts, so it comes last."""
_ECHO = 0.2
"""What a sentence's score lends to the next on each side, and that to the one after."""
_COMMON = 300
"""A term in more sentences than this, or than a quarter, is not worth a closer look."""

_STOPS = ".!?\n。！？।॥؟۔።။។"
_RUNS_ON = "[a-z\xdf-\u1fff\u3041-\ud7a3]"
_SENTENCE = (
    # A stop inside a number or name, or before a small letter, ends nothing. Nor does a line wrap.
    rf"(?:[^{_STOPS}]+|\.[^\s{_STOPS}\"”)]|\. [a-z]|\n{_RUNS_ON})*[{_STOPS}]*[\"”)」』）]?\s*"
)
_IDEOGRAPHS = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
_CJK = _IDEOGRAPHS + "\u3041-\u30ff\uac00-\ud7a3"
_SOUTHEAST_ASIAN = "\u0e00-\u109f\u1780-\u17ff"
_RUN = f"([{_CJK}]+)|([{_SOUTHEAST_ASIAN}]+)|([^ {_CJK}{_SOUTHEAST_ASIAN}]+)"
_ACCENTS = "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"
_ALPHANUMERIC = set("abcdefghijklmnopqrstuvwxyz0123456789")


def passages(text: str, query: str, max_chars: int = 2000) -> list[str]:
    """The best-matching passages, verbatim and in document order, of `max_chars` at most in all.

    If nothing matches, the text's opening.
    """
    for name, value in [("text", text), ("query", query)]:
        if not isinstance(value, str):
            raise TypeError(f"passages(): {name} must be a str, not {type(value).__name__}")
    max_chars = int(max_chars)
    if max_chars < 1:
        return []
    found = [text] if len(text) <= max_chars else _best(text, query, max_chars)
    return [passage.strip() for passage in found if passage.strip()]


@cache
def _compiled(pattern: str) -> "re.Pattern[str]":
    """In the sandbox a pattern gets faster with use, but only if the same object is used."""
    return re.compile(pattern)


def _best(text: str, query: str, room: int) -> list[str]:
    sentences = _sentences(text, min(_SENTENCE_CHARS, room))
    scores = _scores(list(map(_fold, sentences)), _terms(query))
    chosen = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        if len(sentences[index]) <= room:
            chosen.append(index)
            room -= len(sentences[index])
        elif room < _SENTENCE_CHARS // 4 or not scores[index]:
            break  # All that would still fit is scraps from anywhere.
    runs: list[list[str]] = []
    last = -2
    for index in sorted(chosen):
        if index > last + 1:
            runs.append([])
        runs[-1].append(sentences[index])
        last = index
    return ["".join(run) for run in runs]


def _sentences(text: str, longest: int) -> list[str]:
    """Pieces that join up to `text` again."""
    pieces = []
    for sentence in _compiled(_SENTENCE).findall(text):
        start, size = 0, len(sentence)
        while size - start > longest:
            piece = sentence[start : start + longest]
            piece = piece[: piece.rfind(" ", longest // 2) + 1] or piece
            pieces.append(piece)
            start += len(piece)
        if sentence:
            pieces.append(sentence[start:])
    return pieces


def _fold(text: str) -> str:
    """Without the differences of case, width and accent."""
    if text.isascii():
        return text.lower()
    return _compiled(_ACCENTS).sub("", unicodedata.normalize("NFKD", text)).casefold()


def _runs(query: str) -> list[tuple[str, str, str]]:
    """Each run of letters, in the place for its kind of script."""
    if query.isascii():  # `_RUN` takes as long to compile as a page takes to rank.
        spaced = "".join([c if c in _ALPHANUMERIC else " " for c in query])
        return [("", "", word) for word in spaced.split()]
    query = unicodedata.normalize("NFC", query)
    # Not \w, which leaves out the vowel signs of Indic scripts.
    spaced = "".join([c if unicodedata.category(c)[0] in "LMN" else " " for c in query])
    return _compiled(_RUN).findall(spaced)


def _terms(query: str) -> dict[tuple[str, bool], float]:
    """The weight of each substring to look for, and whether it must be a word of its own."""
    terms: dict[tuple[str, bool], float] = {}
    previous = ""
    for cjk, unspaced, word in _runs(_fold(query[:MAX_QUERY_CHARS])):
        if word:
            major = [word[:_STEM_CHARS]]
            minor = [word[:-1]] if len(word) > _STEM_CHARS + 1 else []
            if previous:
                minor.append(f"{previous} {major[0]}")
        else:
            run, size = (cjk, 2) if cjk else (unspaced, 3)
            major = [run[i : i + size] for i in range(max(1, len(run) - size + 1))]
            minor = _compiled(f"[{_IDEOGRAPHS}]").findall(run)
        for term in major:
            terms[_fold(term), 0 < len(word) < 4 and word.isascii()] = 1
        for term in minor:
            terms.setdefault((_fold(term), False), _MINOR)
        previous = word
    return terms


def _scores(sentences: list[str], terms: dict[tuple[str, bool], float]) -> list[float]:
    count = len(sentences)
    common = min(_COMMON, 3 + count // 4)
    own = [0.0] * count
    near = [0.0] * (count + 4)  # The spare places take what is lent past either end.
    holders = _holders(sentences, [term for term, _ in terms])
    for (term, alone), weight in terms.items():
        hits = _as_word(term, holders[term], sentences, common) if alone else holders[term]
        if not hits:
            continue
        weight *= math.log((count + 1) / (len(hits) + 0.5))
        for index in hits:
            own[index] += weight
        if len(hits) <= common:
            lent = {i + step: share for step, share in _NEARBY.items() for i in hits}
            for index in set(lent) - set(hits):
                near[index] += weight * lent[index]
    per_char = _LENGTH_PENALTY * count / (1 + sum(map(len, sentences)))
    own = [own[i] / (1 - _LENGTH_PENALTY + per_char * len(sentences[i])) for i in range(count)]
    scores = [own[i] + near[i] for i in range(count)]
    for order in (range(count), range(count - 1, -1, -1)):
        echo = 0.0
        for index in order:
            scores[index] += echo
            echo = _ECHO * (echo + own[index])
    return scores


def _holders(sentences: list[str], terms: list[str]) -> dict[str, list[int]]:
    """Which sentences hold each term. A term is sought only where its rarest part was found."""
    holders = {"": list(range(len(sentences)))}
    whole = "".join(sentences)
    for term in sorted(set(terms), key=len):
        parts = [holders[part] for part in holders if part in term] if term in whole else [[]]
        holders[term] = [index for index in min(parts, key=len) if term in sentences[index]]
    return holders


def _as_word(term: str, hits: list[int], sentences: list[str], common: int) -> list[int]:
    """Those of `hits` where the term is not merely inside a longer word."""
    spaced = f" {term} "
    plain = [index for index in hits if spaced in sentences[index]]
    if len(plain) > common:
        return plain
    return [index for index in hits if _stands_alone(term, sentences[index])]


def _stands_alone(term: str, sentence: str) -> bool:
    """Its plural counts too. A pattern for each term would cost more to compile than to run."""
    around = sentence.split(term)
    for at in range(1, len(around)):
        before, after = around[at - 1][-1:], around[at].removeprefix("s")[:1]
        if before not in _ALPHANUMERIC and after not in _ALPHANUMERIC:
            return True
    return False
