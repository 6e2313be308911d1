"""`--fix`: adding `allowed_callers` in the style of the line beside it, and nothing else."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path as File

from msgspec import Struct

from secondchair.lint.values import Path, Spot

_KEY = re.compile(r"""(["']?)type\1(\s*[:=][ \t]*)""")
_REST_OF_LINE = re.compile(r"[ \t]*(,?)[ \t]*(?:(?:#|//)[^\r\n]*)?(\r\n|\r|\n|\Z)")
_NULL = ("null", "None", "~", "undefined", "")


class Patch(Struct, frozen=True, order=True, gc=False):
    """Lines count from 1, and columns, in characters, from 0."""

    line: int
    column: int
    length: int
    text: str


def plan(text: str, locate: Callable[[Path], Spot], tool: Path) -> tuple[int, int, str] | None:
    """The place, the length and the new text that pin a tool to direct calls.

    Callers that somebody wrote out are a decision, and are left for them to change.
    """
    kind, callers = locate((*tool, "type")), locate((*tool, "allowed_callers"))
    if kind.factory:
        if callers.end:
            return None
        braces = text[kind.value - 1] == "("
        added = 'allowedCallers: ["direct"]'
        empty = text[kind.value :].lstrip().startswith("}")
        return kind.value, 0, f"{{ {added} }}" if braces else f" {added}{' ' if empty else ','}"
    key = _KEY.match(text, kind.start) if kind.end else None
    if key is None:
        return None
    first = text[kind.value]
    quote = first if first in "\"'" else key[1] or '"'
    if not kind.comma and first not in "\"'":
        quote = ""
    direct = f"[{quote}direct{quote}]"
    if callers.end:
        written = text[callers.value : callers.end]
        return (
            (callers.value, len(written), direct if written else f" {direct}")
            if written in _NULL
            else None
        )
    member = f"{key[1]}allowed_callers{key[1]}{key[2]}{direct}"

    after = _REST_OF_LINE.match(text, kind.end)
    before = _line_before(text, kind.start) if after else ""
    if after and (not kind.comma or not before.strip()):
        ending = after[2] or ("\r\n" if "\r\n" in text else "\n")
        line = ending + re.sub(r"\S", " ", before) + member
        if after[1] or not kind.comma:
            return after.start(2), 0, line + after[1]
        return kind.end, 0, "," + line
    if not kind.comma:
        return None
    spaced = key[2].endswith(" ") or "=" in key[2]
    return kind.end, 0, f",{' ' * spaced}{member}"


def _line_before(text: str, at: int) -> str:
    return text[text.rfind("\n", 0, at) + 1 : at].rpartition("\r")[2]


def apply(path: str, patches: Iterable[Patch], *, is_log: bool) -> None:
    """Line by line, so a large file costs no memory, and in one step, so it is never half fixed.

    Each line of a log was read as a document: only a line feed ends it, and it may have a BOM.
    """
    by_line = defaultdict(list)
    for patch in sorted(set(patches)):
        by_line[patch.line].append(patch)
    file = File(path).resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    newline = "\n" if is_log else ""
    try:
        with (
            file.open(encoding="utf-8", errors="surrogateescape", newline=newline) as old,
            draft.open("x", encoding="utf-8", errors="surrogateescape", newline="") as new,
        ):
            draft.chmod(file.stat().st_mode)
            for number, line in enumerate(old, 1):
                bom, written = (is_log or number == 1) and line.startswith("\ufeff"), 0
                for patch in by_line.get(number, ()):
                    start = patch.column + bom
                    new.write(line[written:start] + patch.text)
                    written = start + patch.length
                new.write(line[written:])
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
