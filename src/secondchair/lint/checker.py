"""Checking files and folders, one report at a time, so that no input is too large to hold."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from secondchair.lint import fix
from secondchair.lint.documents import JSON, LINES, SUFFIXES, Document, kind_of
from secondchair.lint.judge import Severity, judge
from secondchair.lint.marks import UTF_16, marked
from secondchair.lint.subjects import Finder
from secondchair.lint.values import Broken
from secondchair.lint.walk import Ignores, walk
from secondchair.policy.checks import Policy
from secondchair.wire.errors import dotted

# pathlib would cost more than reading the files does.
# ruff: noqa: PTH100, PTH109, PTH112, PTH123

_IGNORE = re.compile(r"secondchair: *ignore\[([\w, ]+)]")
_LARGEST_GLANCED_AT = 4 * 1024 * 1024


class Report(Struct, frozen=True, gc=False):
    file: str
    line: int
    column: int
    """From 1, in characters."""
    severity: Severity
    code: str
    path: str
    """From the top of the JSON or YAML value; in code, from the request or tool."""
    reason: str
    fix: str = ""
    source: str = ""


class Checker:
    def __init__(self, policy: Policy, *, exclude: Sequence[str] = (), fix: bool = False) -> None:
        self._policy = policy
        self._finder = Finder(policy)
        self._excluded = Ignores(os.getcwd(), exclude)
        self._fix = fix
        self.files = 0
        self.fixed = 0

    def check(self, paths: Iterable[str]) -> Iterator[Report]:
        for path in dict.fromkeys(paths):
            if os.path.isdir(path):
                yield from self._folder(path)
            elif not self._excluded.covers(os.path.abspath(path)):
                yield from self._file(path)

    def _folder(self, top: str) -> Iterator[Report]:
        for path, ignores in walk(top, self._excluded):
            if isinstance(ignores, OSError):
                yield _unreadable(path, ignores)
            elif (suffix := kind_of(path)) in SUFFIXES:
                if suffix not in JSON + LINES and _plainly_unrelated(path):
                    self.files += 1
                    continue
                absolute = os.path.abspath(path)
                if not ignores.covers(absolute) and not self._excluded.covers(absolute):
                    yield from self._file(path.removeprefix(f".{os.sep}"), named=False)

    def _file(self, path: str, *, named: bool = True) -> Iterator[Report]:
        self.files += 1
        try:
            if self._fix:
                patches: list[fix.Patch] = []
                for _ in self._read(path, patches, named=named):
                    pass
                if patches:
                    fix.apply(path, patches, is_log=kind_of(path) in LINES)
                    self.fixed += len(set(patches))
            yield from self._read(path, None, named=named)
        except OSError as error:
            yield _unreadable(path, error)

    def _read(self, path: str, patches: list[fix.Patch] | None, *, named: bool) -> Iterator[Report]:
        suffix = kind_of(path)
        if path.endswith((".d.ts", ".d.mts", ".d.cts")):  # types alone
            return
        with open(path, "rb") as file:
            if suffix not in SUFFIXES:
                kinds = f"Name it with one of {' '.join(sorted(SUFFIXES))}."
                yield _broken(path, 1, 1, f"The name does not say what the file holds. {kinds}")
            elif suffix in LINES:
                batch = False
                for number, line in enumerate(file, 1):
                    for report in self._document(path, Document(line, suffix, number), patches):
                        # The file is one batch, and not one on each line.
                        if report.code != "batches" or not batch:
                            yield report
                        batch |= report.code == "batches"
                    if line.startswith(UTF_16):
                        break
            else:
                data = file.read()
                if named or suffix in JSON or marked(data):
                    yield from self._document(path, Document(data, suffix), patches)

    def _document(
        self, path: str, document: Document, patches: list[fix.Patch] | None
    ) -> list[Report]:
        found: dict[object, Report] = {}
        try:
            for subject, locate in document.subjects(self._finder):
                for remark in judge(self._policy, subject, resolved=document.resolved):
                    finding = remark.finding
                    inner = (*subject.path, *finding.path)
                    at = locate(inner).start if remark.at is None else remark.at
                    line, column = document.position(at)
                    if not document.resolved and _ignores(document.line(line), finding.code):
                        continue
                    # Code reaches one definition by many ways, and it is one thing to correct.
                    key = at, finding.code, finding.reason, None if document.is_code else inner
                    if finding.code == "unverified":
                        key = at, finding.code, "", None
                    words = finding.code, dotted(inner), finding.reason, finding.fix, finding.source
                    found.setdefault(key, Report(path, line, column + 1, remark.severity, *words))
                    fixable = finding.edit and finding.edit.value and not subject.recorded
                    if patches is not None and fixable:
                        patches += _patch(document, fix.plan(document.source, locate, inner[:-1]))
        except Broken as broken:
            line, column = document.position(broken.at)
            found[None] = _broken(path, line, column + 1, str(broken))
        return sorted(found.values(), key=lambda report: (report.line, report.column))


def _plainly_unrelated(path: str) -> bool:
    """One read, with no file object. A large file may well be ignored, so it waits for that."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            size = os.lseek(descriptor, 0, os.SEEK_END)
            os.lseek(descriptor, 0, os.SEEK_SET)
            return size <= _LARGEST_GLANCED_AT and not marked(os.read(descriptor, size))
        finally:
            os.close(descriptor)
    except OSError:
        return False


def _ignores(line: str, code: str) -> bool:
    comment = _IGNORE.search(line)
    return comment is not None and code in comment[1].replace(",", " ").split()


def _patch(document: Document, planned: tuple[int, int, str] | None) -> list[fix.Patch]:
    if planned is None:
        return []
    at, length, text = planned
    return [fix.Patch(*document.position(at), length, document.as_written(text))]


def _unreadable(path: str, error: OSError) -> Report:
    return _broken(path, 1, 1, f"{error.strerror}. Check the path and its permissions.")


def _broken(path: str, line: int, column: int, message: str) -> Report:
    return Report(path, line, column, "error", "broken_file", "", message)
