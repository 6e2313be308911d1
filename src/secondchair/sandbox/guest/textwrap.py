"""`wrap`, `fill`, `shorten`, `dedent` and `indent`. Lines break at spaces, never at hyphens."""

import re
from typing import Any


def wrap(
    text: str,
    width: int = 70,
    *,
    initial_indent: str = "",
    subsequent_indent: str = "",
    break_long_words: bool = True,
    break_on_hyphens: bool = False,
) -> list[str]:
    if width <= 0:
        raise ValueError(f"invalid width {width} (must be > 0)")
    lines: list[str] = []
    lead, line = initial_indent, ""
    for gap, word in re.findall(r"( *)([^ ]+)", re.sub(r"[\n\v\f\r]", " ", text.expandtabs())):
        line += gap if line or not lines else ""
        while word and len(lead) + len(line) + len(word) > width:
            if break_long_words and len(lead) + len(word) > width:
                room = max(width - len(lead) - len(line), 0 if line else 1)
                line, word = line + word[:room], word[room:]
            elif not line.strip():
                line = ""
                break
            if line.strip():
                lines.append(lead + line.rstrip(" "))
                lead = subsequent_indent
            line = ""
        line += word
    return [*lines, lead + line] if line else lines


def fill(text: str, width: int = 70, **options: Any) -> str:
    return "\n".join(wrap(text, width, **options))


def shorten(text: str, width: int, *, placeholder: str = " [...]", **options: Any) -> str:
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    kept = text[: max(0, width - len(placeholder) + 1)].rpartition(" ")[0]
    return kept + placeholder if kept else placeholder.lstrip()


def dedent(text: str) -> str:
    lines = [line if line.strip(" \t") else "" for line in text.split("\n")]
    margins = [line[: len(line) - len(line.lstrip(" \t"))] for line in lines if line] or [""]
    margin, last = min(margins), max(margins)
    while not last.startswith(margin):
        margin = margin[:-1]
    return "\n".join([line[len(margin) :] for line in lines])


def indent(text: str, prefix: str, predicate: Any = None) -> str:
    wanted = predicate or (lambda line: line.strip())
    return "".join([prefix + line if wanted(line) else line for line in text.splitlines(True)])
