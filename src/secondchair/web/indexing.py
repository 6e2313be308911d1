"""Building and refreshing the folder index."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

import msgspec
import tantivy
from msgspec import Struct

from secondchair.config.root import Config
from secondchair.web import index
from secondchair.web.errors import WebError
from secondchair.web.jobs import MAX_TITLE, Text
from secondchair.web.listing import TYPES, Listing, Stamp
from secondchair.web.parsers import MAX_PROCESSES, Parsers
from secondchair.wire.errors import SetupError

PARSE_SECONDS = 120

_OPENING_CHARS = 2000
_OPENING = re.compile(r"(?:---\n(?P<front_matter>(?s:.*?))\n---\n)?\s*(?:# (?P<heading>.*))?")
_TITLE_FIELD = re.compile(r"^title: +([^>|\s].*)", re.MULTILINE)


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
        listing = Listing(folder, without=directory.parent.resolve())
        summary = await _Refresh(listing, directory, index.base_url(config), writer).run(progress)
    except* (OSError, ValueError) as errors:  # tantivy raises ValueError for every failure
        raise SetupError(
            f"The index in {directory} cannot be written: {errors.exceptions[0]}. Check the disk's"
            " free space, wait for any other `secondchair index` to end, or delete that folder to"
            " start afresh."
        ) from None
    return summary


class _Refresh:
    def __init__(
        self, listing: Listing, directory: Path, base_url: str, writer: tantivy.IndexWriter
    ) -> None:
        self._listing = listing
        self._directory = directory
        self._base_url = base_url
        self._writer = writer
        self._summary = Summary(other_types=listing.other_types, skipped=listing.skipped)

    async def run(self, progress: Callable[[int, int], None]) -> Summary:
        summary, known, found = self._summary, self._known(), self._listing.documents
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
        manifest = _Manifest(self._last_commit(), self._base_url, kept)
        (self._directory / "files.json").write_bytes(msgspec.json.encode(manifest))
        return summary

    def _last_commit(self) -> bytes:
        return (self._directory / "meta.json").read_bytes()

    def _known(self) -> dict[str, Stamp]:
        try:
            data = (self._directory / "files.json").read_bytes()
            manifest = msgspec.json.decode(data, type=_Manifest)
        except FileNotFoundError, msgspec.DecodeError:
            return {}
        current = (manifest.commit, manifest.base_url) == (self._last_commit(), self._base_url)
        return manifest.files if current else {}

    async def _read(self, name: str, parsers: Parsers) -> Text | None:
        path = self._listing.folder / name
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
    """The title in Markdown's front matter, or else the heading that opens the text."""
    opening = _OPENING.match(text[:_OPENING_CHARS])
    assert opening
    named = _TITLE_FIELD.search(opening["front_matter"] or "")
    return (named[1].strip("\"' ") if named else opening["heading"] or "").strip()[:MAX_TITLE]
