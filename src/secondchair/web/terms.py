"""Text as sentences and as terms, for the folder index and for citations."""

import re
import unicodedata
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

# Scripts that are written without spaces: Thai to Myanmar, Khmer, kana, ideographs, Hangul.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_UNSPACED += "\U00020000-\U0003ffff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # \w leaves out Indic vowel signs
_ASCII_WORD = re.compile(r"[0-9]+(?:[.,][0-9]+)*|[a-z][a-z0-9]*")
_WORD = re.compile(rf"[0-9]+(?:[.,][0-9]+)*|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_ALONE = re.compile(f"(?<![{_UNSPACED}])[{_UNSPACED}](?![{_UNSPACED}])")
_ADDRESS = re.compile(r"https?://[!-(*-~]+")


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


def fold(text: str) -> str:
    """Without the differences of case and width."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def terms(text: str) -> list[str]:
    """Words and numbers, and pairs of characters where a script has no spaces. Links give none."""
    text = fold(_ADDRESS.sub(" ", text))
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _WORD.findall(text) + _PAIR.findall(text) + _ALONE.findall(text)
