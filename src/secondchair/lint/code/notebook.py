"""A Jupyter notebook's code cells, and the way from a place in them to a place in the file."""

import re
from bisect import bisect_right
from typing import Any

from secondchair.lint.data.json_text import Places
from secondchair.lint.values import Broken, Path

# What IPython reads before Python does: magics, shell commands and requests for help.
_MAGIC = re.compile(
    r"^([ \t]*)((?:\w+ *= *)?(?:%[a-zA-Z%]|% +pip |![^=])(?:.*\\\n)*.*"
    r"|[\w.]+\?\??$|pip install .*)",
    re.MULTILINE,
)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun|writefile \S+\.py)")
_ONE_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.", re.DOTALL)


class Notebook:
    def __init__(self, text: str, value: Any) -> None:
        cells = value.get("cells") if isinstance(value, dict) else None
        if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
            raise Broken("This notebook has no list of cells. Save it again from Jupyter.")
        self._text, self._places = text, Places(text)
        self._starts: list[int] = []
        self._paths: list[Path] = []
        self.cells: list[tuple[int, str]] = []
        codes, at = [], 0
        for index, cell in enumerate(cells):
            source = cell.get("source") or []
            if cell.get("cell_type") != "code":
                continue
            lines = [*map(str, source)] if isinstance(source, list) else [str(source)]
            codes.append(code := "".join(lines))
            if not _OTHER_LANGUAGE.match(code):
                self.cells.append((at, _MAGIC.sub(_blank, code)))
            for number, line in enumerate(lines):
                self._starts.append(at)
                self._paths.append(("cells", index, "source", number))
                at += len(line)
            at += 1
        self.code = "\n".join(codes)
        kernel = str(value.get("metadata", "")).lower()
        self.language = "typescript" if re.search("'(type|java)script'", kernel) else "python"

    def in_file(self, at: int) -> int:
        index = bisect_right(self._starts, at) - 1
        path = self._paths[index]
        # A cell's source may be one string in place of a list.
        place = (self._places(path).value or self._places(path[:-1]).value) + 1
        characters = _ONE_CHARACTER.finditer(self._text, place)
        for _, character in zip(range(at - self._starts[index]), characters, strict=False):
            place = character.end()
        return place


def _blank(magic: re.Match[str]) -> str:
    return magic[1] + "0".ljust(len(magic[2]))
