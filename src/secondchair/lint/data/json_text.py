"""JSON. It is parsed without places, since most documents have nothing to report."""

import json
import re
from typing import Any

import jiter

from secondchair.lint.values import Broken, Path, Spot
from secondchair.wire.codec import mend_surrogates

_BETWEEN = re.compile(r"[\s,:]*")
_FAULT = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_scan = json.JSONDecoder().raw_decode


def parse(data: bytes, *, unique_keys: bool = True) -> Any:
    """Parsers disagree on which of two equal keys counts, so like the gateway this refuses them."""
    try:
        return jiter.from_json(data, cache_mode="keys", catch_duplicate_keys=unique_keys)
    except ValueError as error:
        if (mended := mend_surrogates(data)) != data:
            return parse(mended, unique_keys=unique_keys)
        raise _broken(str(error), data) from None


def blank_comments(text: str) -> str:
    """JSON as editors and compilers write it, with spaces for comments and trailing commas."""
    for noise in (r"//.*|/\*(?s:.*?)(?:\*/|\Z)", r",(?=\s*[]}])"):
        text = re.sub(rf'("(?:[^"\\]|\\.)*+"?)|{noise}', _blank, text)
    return text


def _blank(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"[^\r\n]", " ", found[0])


def _broken(message: str, data: bytes) -> Broken:
    fault = _FAULT.fullmatch(message)
    cause, line, column = fault.groups() if fault else (message, 1, 1)
    offset = sum(len(each) + 1 for each in data.split(b"\n", int(line) - 1)[:-1]) + int(column) - 1
    fix = "Correct it there."
    if cause == "trailing characters":
        fix = "A .json file holds one value, and a .jsonl file one on each line."
    at = len(data[: max(offset, 0)].decode(errors="replace"))
    return Broken(f"This is not valid JSON: {cause}. {fix}", at)


class Places:
    """Finds members in valid JSON. Each object or array on the way is scanned once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._members: dict[int, dict[str | int, Spot]] = {}

    def __call__(self, path: Path) -> Spot:
        start = self._skip(0)
        spot = Spot(start, start)
        for step in path:
            if spot.value not in self._members:
                self._members[spot.value] = self._list(spot.value)
            if (inner := self._members[spot.value].get(step)) is None:
                return Spot(spot.start)
            spot = inner
        return spot

    def _list(self, at: int) -> dict[str | int, Spot]:
        text, members = self._text, dict[str | int, Spot]()
        opener, start = text[at], self._skip(at + 1)
        while opener in "[{" and text[start] not in "]}":
            key, value = len(members), start
            if opener == "{":
                key, end = _scan(text, start)
                value = self._skip(end)
            end = _scan(text, value)[1]
            members[key] = Spot(start, value, end)
            start = self._skip(end)
        return members

    def _skip(self, at: int) -> int:
        between = _BETWEEN.match(self._text, at)
        return between.end() if between else at
