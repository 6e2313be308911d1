"""Text as the terms that a search matches, for the folder index and for citations."""

import re
import unicodedata

# Scripts that are written without spaces: Thai to Myanmar, Khmer, kana, ideographs, Hangul.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_UNSPACED += "\U00020000-\U0003ffff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # \w leaves out Indic vowel signs
_ASCII_WORD = re.compile(r"[0-9]+(?:[.,][0-9]+)*|[a-z][a-z0-9]*")
_WORD = re.compile(rf"[0-9]+(?:[.,][0-9]+)*|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_ALONE = re.compile(f"(?<![{_UNSPACED}])[{_UNSPACED}](?![{_UNSPACED}])")
_ADDRESS = re.compile(r"https?://[!-(*-~]+")


def fold(text: str) -> str:
    """Without the differences of case and width."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def terms(text: str) -> list[str]:
    """Words and numbers, and pairs of characters where a script has no spaces. Links give none."""
    text = fold(_ADDRESS.sub(" ", text))
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _WORD.findall(text) + _PAIR.findall(text) + _ALONE.findall(text)
