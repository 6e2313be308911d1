"""Which files to read."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Other people's code, whether or not a .gitignore says so. A virtual environment can have any name.
_FOREIGN = {".git", "node_modules", "site-packages", "__pycache__"}
_VIRTUAL_ENVIRONMENT = "pyvenv.cfg"

# pathlib would cost more than reading the files does.
# ruff: noqa: PTH100, PTH110, PTH118, PTH120, PTH123


class Ignores:
    """The patterns in force in one folder. As in git, the deepest file that has a say decides."""

    def __init__(self, folder: str, lines: Sequence[str], outer: Ignores | None = None) -> None:
        self._prefix = os.path.join(folder, "")
        self._lines = tuple(lines)
        self._outer = outer

    def within(self, folder: str, name: str = ".gitignore") -> Ignores:
        try:
            with open(os.path.join(folder, name), encoding="utf-8-sig", errors="replace") as file:
                return Ignores(folder, file.read().splitlines(), self)
        except OSError:
            return self

    def covers(self, path: str) -> bool:
        """`path` is absolute, and ends in a slash if it is a folder."""
        if self._lines and path.startswith(self._prefix):
            verdict = _compile(self._lines).check_file(path[len(self._prefix) :]).include
            if verdict is not None:
                return verdict
        return self._outer is not None and self._outer.covers(path)


@cache
def _compile(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    # git passes over a pattern that ends in a lone backslash or is a lone `!`; pathspec raises.
    valid = (line for line in lines if not re.search(r"^!\s*$|\\$", line))
    # Few paths are matched, so a faster backend would never win back its time to compile.
    return GitIgnoreSpec.from_lines(valid, backend="simple")


def _above(folder: str) -> Ignores:
    """What the repository around `folder` ignores."""
    parents = [folder]
    while not os.path.exists(os.path.join(parents[-1], ".git")):
        if (parent := os.path.dirname(parents[-1])) == parents[-1]:
            return Ignores(folder, ())
        parents.append(parent)
    ignores = Ignores(folder, ()).within(parents[-1], ".git/info/exclude")
    for parent in reversed(parents[1:]):
        ignores = ignores.within(parent)
    # A folder that is asked for by name is read, though it is ignored.
    return Ignores(folder, ()) if ignores.covers(os.path.join(folder, "")) else ignores


def walk(top: str, excluded: Ignores) -> Iterator[tuple[str, Ignores | OSError]]:
    """Each file under `top` in order of name, or a folder that cannot be listed.

    Matching a name costs more than searching a small file, so files come with the patterns that
    may cover them, for the reader to ask once it finds one of interest.
    """
    pending = [(top, _above(os.path.abspath(top)))]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            yield folder, error
            continue
        if _VIRTUAL_ENVIRONMENT in entries and folder != top:
            continue
        if ".gitignore" in entries:
            ignores = ignores.within(os.path.abspath(folder))
        inner = []
        for name in sorted(entries):
            entry = entries[name]
            if entry.is_file():
                yield entry.path, ignores
            elif entry.is_dir(follow_symlinks=False) and name not in _FOREIGN:
                path = os.path.join(os.path.abspath(entry.path), "")
                if not ignores.covers(path) and not excluded.covers(path):
                    inner.append((entry.path, ignores))
        pending += reversed(inner)
