"""Which files of the operator's folder are documents to index."""

import os
from pathlib import Path

from secondchair.web.jobs import PDF, XHTML

TYPES = {
    **dict.fromkeys((".txt", ".text", ".rst", ".md", ".markdown"), "text/plain"),
    **dict.fromkeys((".html", ".htm"), "text/html"),
    ".xhtml": XHTML,
    ".pdf": PDF,
}
MAX_FILE_BYTES = 100 * 1024 * 1024

Stamp = tuple[int, int, int]
"""A file's size, and the times of its last write and last change."""


class Listing:
    """Every document but hidden ones, those in hidden folders, and links that lead outside."""

    def __init__(self, folder: Path, without: Path) -> None:
        self.folder = folder
        self.documents: dict[str, Stamp] = {}
        self.skipped: dict[str, str] = {}
        """Why, for each document or folder that is left out although it is not hidden."""
        self.other_types = 0
        for parent, folders, files in os.walk(folder, onerror=self._unreadable):
            folders[:] = [name for name in _visible(folders) if Path(parent, name) != without]
            for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
                self._skip(link, "it is a link to a folder")
            for name in _visible(files):
                try:
                    self._add(Path(parent, name))
                except OSError as error:
                    self._unreadable(error)

    def _add(self, path: Path) -> None:
        name = path.relative_to(self.folder).as_posix()
        if path.suffix.lower() not in TYPES:
            self.other_types += 1
        elif not path.is_file():
            self._skip(path, "it is not a regular file")
        elif path.is_symlink() and not self._shows(path.resolve()):
            self._skip(path, "it links to a file that is hidden or outside the folder")
        elif name.encode(errors="ignore").decode() != name:
            self._skip(path, "its name is not UTF-8")
        elif (stat := path.stat()).st_size > MAX_FILE_BYTES:
            self._skip(path, f"it is larger than {MAX_FILE_BYTES >> 20} MB")
        else:
            self.documents[name] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _shows(self, path: Path) -> bool:
        return path.is_relative_to(self.folder) and not any(
            part.startswith(".") for part in path.relative_to(self.folder).parts
        )

    def _unreadable(self, error: OSError) -> None:
        self._skip(Path(error.filename), str(error.strerror))

    def _skip(self, path: Path, why: str) -> None:
        name = path.relative_to(self.folder).as_posix()
        self.skipped[name.encode(errors="replace").decode()] = why


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))
