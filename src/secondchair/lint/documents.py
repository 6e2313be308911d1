"""From a file's bytes to its subjects, each with the way to a line and a column."""

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from secondchair.lint.data import json_text
from secondchair.lint.data.bodies import read_stream
from secondchair.lint.marks import marked
from secondchair.lint.subjects import Finder, Subject
from secondchair.lint.values import Broken, Path, Spot, Table, follow

GRAMMARS = {
    **dict.fromkeys((".py", ".pyw"), "python"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
    ".tsx": "tsx",
}
JSON = (".json", ".jsonc", ".har")
LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
SUFFIXES = frozenset((*GRAMMARS, *JSON, *LINES, *YAML, ".ipynb", ".sse"))

_TEMPLATE = re.compile(rb"\{[{%]")
_COMMENT = re.compile(rb"(?:^|[\s,{\[])/[/*]")
_TOOL_SETTINGS = re.compile(r"(?:[tj]sconfig|eslintrc|devcontainer|\.vscode.|\.zed.)[^/\\]*$")
_LINE_END = re.compile(r"\r\n?|\n")

Located = tuple[Subject, Callable[[Path], Spot]]


def kind_of(path: str) -> str:
    """The suffix that says how to read it. Some tools allow trailing commas in their own JSON."""
    suffix = path[path.rfind(".") :].lower()
    return ".jsonc" if suffix == ".json" and _TOOL_SETTINGS.search(path) else suffix


class Document:
    """A whole file, or one line of a log."""

    def __init__(self, data: bytes, suffix: str, first_line: int = 1) -> None:
        self._data = data.removeprefix(codecs.BOM_UTF8)
        self._suffix = suffix
        self._first_line = first_line
        self.is_code = suffix in GRAMMARS or suffix == ".ipynb"
        self.resolved = not self.is_code and suffix not in YAML
        """Whether it is plain JSON, in which nothing is unknown."""
        self._in_file: Callable[[int], int] | None = None
        self._source: str | None = None

    @cached_property
    def text(self) -> str:
        return self._data.decode(errors="replace")

    @property
    def source(self) -> str:
        """The text in which places are counted: for a notebook, its code."""
        return self.text if self._source is None else self._source

    def subjects(self, finder: Finder) -> Iterator[Located]:
        try:
            self._data.decode()
        except UnicodeDecodeError as error:
            at = len(self._data[: error.start].decode())
            raise Broken("The file is not UTF-8. Save it as UTF-8.", at) from None
        if self._suffix in GRAMMARS:
            return self._code(finder, [(0, self.text)], GRAMMARS[self._suffix])
        if self._suffix in YAML:
            return self._yaml(finder)
        if self._suffix == ".ipynb":
            return self._notebook(finder)
        if self._suffix == ".sse":
            return ((each, lambda _: Spot(0)) for each in finder.within(read_stream(self._data)))
        return self._json(finder)

    def position(self, at: int) -> tuple[int, int]:
        """The line, from 1, and the column, in characters from 0."""
        at = self._in_file(at) if self._in_file else at
        index = bisect_right(self._line_starts, at) - 1
        return self._first_line + index, at - self._line_starts[index]

    def line(self, number: int) -> str:
        index = number - self._first_line
        starts = [*self._line_starts[index : index + 2], len(self.text)]
        return self.text[starts[0] : starts[1]]

    def as_written(self, code: str) -> str:
        return json.dumps(code)[1:-1] if self._in_file else code

    @cached_property
    def _line_starts(self) -> list[int]:
        if self._suffix in LINES:
            return [0]
        return [0, *(end.end() for end in _LINE_END.finditer(self.text))]

    def _json(self, finder: Finder) -> Iterator[Located]:
        # An escape can spell a name in a way that no search would find.
        wanted = marked(self._data) or b"\\u00" in self._data
        if self._suffix in LINES and not self._data.strip():
            return
        try:
            value = json_text.parse(self._data, unique_keys=wanted)
        except Broken:
            commented = self._suffix == ".json" and _COMMENT.search(self._data)
            if not commented and self._suffix != ".jsonc":
                raise
            self._source = json_text.blank_comments(self.text)
            value = json_text.parse(self._source.encode(), unique_keys=wanted)
        places: json_text.Places | None = None
        for subject in finder.within(value) if wanted else ():
            places = places or json_text.Places(self.source)
            yield subject, places

    def _yaml(self, finder: Finder) -> Iterator[Located]:
        from secondchair.lint.data import yaml_text

        # Helm's and Jinja's templates are not YAML until they are filled in.
        if _TEMPLATE.search(self._data) and not marked(self._data):
            return
        for value in yaml_text.parse(self.text):
            yield from ((subject, partial(follow, value)) for subject in finder.within(value))

    def _notebook(self, finder: Finder) -> Iterator[Located]:
        from secondchair.lint.code.notebook import Notebook

        value = json_text.parse(self._data)
        notebook = Notebook(self.text, value)
        self._in_file, self._source = notebook.in_file, notebook.code
        if marked(notebook.code.encode()):
            yield from self._code(finder, notebook.cells, notebook.language)

    def _code(
        self, finder: Finder, pieces: list[tuple[int, str]], language: str
    ) -> Iterator[Located]:
        from secondchair.lint.code import program

        for endpoint, at, value in program.read(pieces, language):
            if endpoint:
                subjects = [Subject("request", (), value, endpoint)]
            elif isinstance(value, Table):
                subjects = [found] if (found := finder.recognise(value, code=True)) else []
            else:
                subjects = list(finder.within(value))
            yield from ((subject, partial(follow, value, at=at)) for subject in subjects)
