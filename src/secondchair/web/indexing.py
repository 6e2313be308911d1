"""Building and refreshing the folder index."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import aclosing
from pathlib import Path

import msgspec
import tantivy
from msgspec import Struct

from secondchair.config.root import Config
from secondchair.web import index
from secondchair.web.errors import WebError
from secondchair.web.jobs import PDF, Text
from secondchair.web.parsers import MAX_PROCESSES, Parsers
from secondchair.wire.errors import SetupError

TYPES = {
    **dict.fromkeys((".txt", ".text", ".rst", ".md", ".markdown"), "text/plain"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "text/html"),
    ".pdf": PDF,
}
MAX_FILE_BYTES = 100 * 1024 * 1024
PARSE_SECONDS = 120

Stamp = tuple[int, int, int]
"""A file's size, and the times of its last write and last change."""


class Summary(Struct):
    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    other_types: int = 0
    skipped: dict[str, str] = {}
    """Why, for each document that could not be indexed."""


class _Manifest(Struct):
    """Written after each commit. If it names another commit, it is not believed."""

    commit: bytes = b""
    base_url: str = ""
    files: dict[str, Stamp] = {}


async def refresh(
    config: Config, progress: Callable[[int, int], None] = lambda done, total: None
) -> Summary:
    """Bring the index up to date in one commit, which running gateways see at their next search."""
    if config.search is None or config.search.path is None:
        raise SetupError(
            'There is no folder to index. Set provider = "folder" and path in [search].'
        )
    folder, directory = config.search.path.resolve(), index.location(config)
    if not folder.is_dir():
        raise SetupError(f"search.path: {folder} is not a folder. Check the path.")
    try:
        config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.parent.mkdir(mode=0o700, exist_ok=True)
        directory.mkdir(exist_ok=True)
        store = tantivy.Index(index.SCHEMA, str(directory))
        store.register_tokenizer("stems", index.STEMS)
        writer = store.writer(num_threads=1)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"The index in {directory} cannot be written: {error}. Wait for any other"
            " `secondchair index` to end, or delete that folder to start afresh."
        ) from None
    return await _Refresh(folder, directory, index.base_url(config), writer).run(progress)


class _Refresh:
    def __init__(
        self, folder: Path, directory: Path, base_url: str, writer: tantivy.IndexWriter
    ) -> None:
        self._folder = folder
        self._directory = directory
        self._base_url = base_url
        self._writer = writer
        self._summary = Summary()

    async def run(self, progress: Callable[[int, int], None]) -> Summary:
        summary, known, found = self._summary, self._known(), dict(self._walk())
        kept = {name: stamp for name, stamp in found.items() if known.get(name) == stamp}
        summary.unchanged = len(kept)
        if not known:
            self._writer.delete_all_documents()
        for name in known.keys() - kept.keys():
            self._writer.delete_documents_by_term("file", name)

        names = [name for name in found if name not in kept]
        queue, done = iter(names), 0

        async def work(parsers: Parsers) -> None:
            nonlocal done
            for name in queue:
                if document := await self._read(name, parsers):
                    self._add(name, found[name], document)
                    kept[name] = found[name]
                done += 1
                progress(done, len(names))

        async with aclosing(Parsers(PARSE_SECONDS)) as parsers, asyncio.TaskGroup() as group:
            for _ in range(min(MAX_PROCESSES, os.cpu_count() or 1)):
                group.create_task(work(parsers))

        summary.added = len(kept.keys() - known.keys())
        summary.removed = len(known.keys() - kept.keys())
        summary.updated = len(kept) - summary.added - summary.unchanged
        self._writer.commit()
        self._writer.wait_merging_threads()
        manifest = _Manifest(self._commit(), self._base_url, kept)
        (self._directory / "files.json").write_bytes(msgspec.json.encode(manifest))
        return summary

    def _commit(self) -> bytes:
        return (self._directory / "meta.json").read_bytes()

    def _known(self) -> dict[str, Stamp]:
        try:
            data = (self._directory / "files.json").read_bytes()
            manifest = msgspec.json.decode(data, type=_Manifest)
        except (FileNotFoundError, msgspec.DecodeError):
            return {}
        current = (manifest.commit, manifest.base_url) == (self._commit(), self._base_url)
        return manifest.files if current else {}

    def _walk(self) -> Iterator[tuple[str, Stamp]]:
        """Every document but hidden ones, those in hidden folders, and links that lead outside."""

        def skip(path: str | Path, why: str | None) -> None:
            name = Path(path).relative_to(self._folder).as_posix()
            self._summary.skipped[name.encode(errors="replace").decode()] = str(why)

        for parent, folders, files in os.walk(
            self._folder, onerror=lambda error: skip(error.filename, error.strerror)
        ):
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith(".") and Path(parent, name) != self._directory.parent
            )
            for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
                skip(link, "it is a link to a folder")
            for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
                name = path.relative_to(self._folder).as_posix()
                if path.suffix.lower() not in TYPES:
                    self._summary.other_types += 1
                elif not path.is_file():
                    skip(path, "it is not a regular file")
                elif path.is_symlink() and not self._shows(path.resolve()):
                    skip(path, "it links to a file that is hidden or outside the folder")
                elif name.encode(errors="ignore").decode() != name:
                    skip(path, "its name is not UTF-8")
                elif (stat := path.stat()).st_size > MAX_FILE_BYTES:
                    skip(path, f"it is larger than {MAX_FILE_BYTES >> 20} MB")
                else:
                    yield name, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def _shows(self, path: Path) -> bool:
        return path.is_relative_to(self._folder) and not any(
            part.startswith(".") for part in path.relative_to(self._folder).parts
        )

    async def _read(self, name: str, parsers: Parsers) -> Text | None:
        path = self._folder / name
        try:
            url = str(index.address(self._base_url, name))
            document = await parsers.extract(path.read_bytes(), TYPES[path.suffix.lower()], url)
        except OSError as error:
            why = str(error.strerror)
        except WebError as error:
            why = error.cause
        else:
            if document.text.strip():
                return document
            why = "it has no text" + ("; a scan needs OCR first" if document.pdf_pages else "")
        self._summary.skipped[name] = why
        return None

    def _add(self, name: str, stamp: Stamp, document: Text) -> None:
        text = document.text
        title = document.title or _heading(text) or Path(name).stem
        shared = {"file": name, "title": title.encode(), "modified": stamp[1] // 10**9}
        self._write({**shared, "whole": name, "text": text.encode()})
        shared["route"] = index.route(self._base_url, name)
        title_terms = index.searchable(title)
        for start, end in index.passage_spans(text):
            passage = text[start:end]
            terms = f"{title_terms} {index.searchable(passage)}"
            self._write({**shared, "start": start, "text": passage.encode(), "terms": terms})

    def _write(self, fields: dict[str, object]) -> None:
        self._writer.add_document(tantivy.Document.from_dict(fields, index.SCHEMA))


def _heading(text: str) -> str:
    """A Markdown title on the first line."""
    first = text[:300].lstrip().partition("\n")[0]
    return first.removeprefix("# ").strip() if first.startswith("# ") else ""
