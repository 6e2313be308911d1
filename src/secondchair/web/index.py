"""The index of the operator's folder: where it lives and what it holds.

Each file is one entry with its whole text, for fetching, and one for each passage, for searching.
Nothing reads the folder itself while serving, so no URL can name a file that was not indexed.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import tantivy
from yarl import URL

from secondchair.config.root import Config
from secondchair.web.domains import path_of
from secondchair.web.sentences import sentences
from secondchair.web.terms import terms

FORMAT = 1
"""Raise it when the schema or the terms change. The next `secondchair index` then starts afresh."""

PASSAGE_CHARS = 800
DEFAULT_BASE_URL = "https://folder.invalid"

SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("file", stored=True, tokenizer_name="raw", index_option="basic")
    .add_text_field("whole", tokenizer_name="raw", index_option="basic")
    .add_text_field("route", tokenizer_name="raw", index_option="basic")
    .add_text_field("terms", tokenizer_name="stems", index_option="freq")
    .add_bytes_field("title", stored=True)
    .add_bytes_field("text", stored=True)
    .add_integer_field("start", stored=True)
    .add_integer_field("modified", stored=True)
    .build()
)
"""`file` is the path in the folder, `whole` the same on the entry with the whole text, and `route`
the path as domain rules read it."""

STEMS = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
    .filter(tantivy.Filter.remove_long(64))
    .filter(tantivy.Filter.stemmer("english"))
    .build()
)

# One ideograph is often a whole word, and a query for it must find it inside a longer run.
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")


def location(config: Config) -> Path:
    assert config.search and config.search.path
    folder = hashlib.sha256(os.fsencode(config.search.path.resolve())).hexdigest()[:16]
    return config.state_dir / "index" / f"{folder}-{FORMAT}"


def base_url(config: Config) -> str:
    assert config.search
    return (config.search.base_url or DEFAULT_BASE_URL).rstrip("/") + "/"


def address(base: str, file: str) -> URL:
    return URL(base) / file


def route(base: str, file: str) -> str:
    return path_of(address(base, file))


def searchable(text: str) -> str:
    return " ".join(terms(text) + _IDEOGRAPH.findall(text))


def passage_spans(text: str) -> Iterator[tuple[int, int]]:
    """Runs of whole sentences."""
    start = 0
    for begin, end in sentences(text):
        if end - start > PASSAGE_CHARS:
            yield start, begin
            start = begin
    yield start, len(text)
