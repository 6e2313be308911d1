"""Which URLs the model may fetch: those that someone else has put before it.

A page can tell the model to send what it knows to some address. The request is harmless as long as
the model cannot compose the address, so what is fetched is the URL as it was seen, never the
model's spelling of it.
"""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from yarl import URL

from secondchair.tools.web.definitions import UrlSources
from secondchair.tools.web.escapes import unescaped
from secondchair.web.domains import parse_url
from secondchair.wire.blocks import RESULT_TYPES, WEB_FETCH, WEB_SEARCH, Block, blocks_of
from secondchair.wire.codec import Json

_REST = re.compile(r"[^\s<>\"`\\]{0,2048}")
# Where prose or markup may have closed around a URL. Japanese runs on from one with a particle.
_CLOSER = re.compile(r"[)\]}|,;']|(?<=[!-~])[^!-~]|[^\w!-~]|[をのにはとがでもへやか]")
_TRAILING = ".,;:!?*_'"
_AFTER_A_LINK = _TRAILING + ")]}"
_INSIDE_A_NAME = re.compile(r"[a-z0-9@._/-]")
_LINK = re.compile(r"https?://[^\s<>\"`\\]{1,2048}")
# The part of a link that is the same wherever a program cuts it out of prose or markup.
_OPENING = re.compile(r"https?://(?:[\w#$%&+./:=?@~-]*[A-Za-z0-9/])?", re.ASCII)


def links_in(text: str) -> list[str]:
    """With whatever punctuation follows them, which `as_seen` knows how to leave out."""
    return list(dict.fromkeys(_LINK.findall(text)))


def link_openings(text: str, known: Container[str]) -> set[str]:
    """How those links of a text begin that are not known already."""
    links = (link for link in links_in(text) if link.rstrip(_AFTER_A_LINK) not in known)
    return {opening for link in links for opening in _OPENING.findall(link)}


def links_among(openings: set[str], pages: list[str]) -> list[str]:
    """The pages' links that begin so, each as it stands there."""
    found = dict.fromkeys(link for page in pages for link in links_in(page))
    return [link for link in found if openings.intersection(_OPENING.findall(link))]


def as_seen(wanted: URL, texts: Iterable[str]) -> URL | None:
    """The URL as one of the texts has it. It may lack its scheme there, or be HTTP for HTTPS."""
    ports = [""] * wanted.is_default_port() + [f":{wanted.port}"]
    hosts = {wanted.host_subcomponent or "", wanted.host or ""}
    authorities = [host + port for port in ports for host in hosts]
    tail = _plain(wanted.raw_path_qs.replace("&amp;", "&"))
    # Shortest first, so that a result's own URL or a user's line is found before any page is read.
    for text in sorted(dict.fromkeys(texts), key=len):
        text = unescaped(text).replace("&amp;", "&")
        lower = text.replace("İ", "I").lower()  # the one letter whose small form is longer
        for authority in authorities:
            for scheme, rest in _mentions(text, lower, authority):
                if scheme == "https" != wanted.scheme or not _plain(rest).startswith(tail):
                    continue
                for ending in _endings(rest, len(tail)):
                    if _plain(ending) == tail:
                        return parse_url(f"{wanted.origin()}{ending}")
    return None


def _plain(tail: str) -> str:
    """A path and query, without escapes, fragment or final slash."""
    path, mark, query = tail.partition("#")[0].partition("?")
    return unquote(path.rstrip("/") + mark + query)


def _mentions(text: str, lower: str, authority: str) -> Iterator[tuple[str, str]]:
    """The scheme before each mention of a host, if any, and the text that runs on from it."""
    # A URL may hold another, but a page of nothing else must not be read over and over.
    at, budget = -1, 3 * len(text)
    while budget > 0 and (at := lower.find(authority, at + 1)) >= 0:
        before = lower[max(0, at - 8) : at]
        scheme = next((each for each in ("https", "http") if before.endswith(f"{each}://")), "")
        if scheme or not _INSIDE_A_NAME.match(before[-1:]):
            match = _REST.match(text, at + len(authority))
            rest = match[0] if match else ""
            budget -= len(rest)
            yield scheme, rest


def _endings(rest: str, shortest: int) -> Iterator[str]:
    """The first few ways to read the text after a host as the remainder of a URL."""
    stops = [match.start() for match in islice(_CLOSER.finditer(f"/{rest}", shortest + 1), 16)]
    for ending in (*(rest[: stop - 1] for stop in stops), rest):
        for each in (ending.rstrip(_TRAILING), ending):
            if each[:1] in ("", "/", "?", "#"):
                yield each


def user_texts(messages: list[Json]) -> Iterator[str]:
    for message in messages:
        if message["role"] == "user":
            for block in blocks_of(message.get("content")):
                if block["type"] != "tool_result":
                    yield from _texts(block)


def client_texts(messages: list[Json], sources: UrlSources) -> Iterator[str]:
    """What the user and the client's tools have said, where those are permitted sources."""
    if sources.user_input is None or sources.user_input.type == "all":
        yield from user_texts(messages)
    rule = sources.client_tool_results
    names: dict[str, str] = {}
    for message in messages:
        for block in blocks_of(message.get("content")):
            if block["type"] == "tool_use":
                names[block["id"]] = block["name"]
            elif block["type"] == "tool_result" and (
                rule is None or rule.passes(names.get(block["tool_use_id"], ""))
            ):
                yield from _texts(block)


def public_results(messages: Iterable[Json]) -> Iterator[tuple[str, Iterable[str]]]:
    """The tool of each search or fetch result, and what the block holds unsealed."""
    for message in messages:
        for block in blocks_of(message.get("content")):
            if (name := RESULT_TYPES.get(block["type"])) in (WEB_SEARCH, WEB_FETCH):
                yield name, _texts(block)


def _texts(block: Block) -> Iterator[str]:
    for key in ("text", "url", "title", "context", "source", "content"):
        value = block.get(key)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str):
                yield each
            elif isinstance(each, dict):
                yield from _texts(each)
    if block.get("type") == "text" and isinstance(data := block.get("data"), str):
        yield data
