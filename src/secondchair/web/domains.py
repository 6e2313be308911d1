"""URLs, and the domain lists that admit them.

Entries and URLs are compared in one normal form: the host in lower-case IDNA without a final dot,
and the path decoded, case-folded and with its dot segments resolved. So another spelling of a
blocked address is still blocked, and a look-alike of an allowed one is not allowed.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from yarl import URL

Admits = Callable[[URL], bool]

_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_HOST = re.compile(rf"{_NAME.pattern}|[0-9a-f:]*:[0-9a-f:.]*")
_UNESCAPED = "%!$&'()*+,/:;=?@[]"
_SEPARATORS = re.compile(r"[/\\]+")


def parse_url(text: str, base: URL | None = None) -> URL | None:
    """An HTTP or HTTPS address without its fragment, or None if `text` is anything else."""
    try:
        url = URL(text.strip()) if base is None else base.join(URL(text.strip()))
        if url.scheme in ("http", "https") and url.port and _HOST.fullmatch(host_of(url)):
            return _as_written(url, urlsplit(text.strip()))
    except ValueError:
        pass
    return None


def _as_written(url: URL, written: SplitResult) -> URL:
    """yarl would turn %3A into a colon, which voids a signed link or names another page."""
    path = url.raw_path
    if "%" in written.path and unquote(written.path) == url.path:
        path = quote(written.path, _UNESCAPED)
    query = quote(written.query, _UNESCAPED) or url.raw_query_string
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
    )


def anywhere(url: URL) -> bool:
    return True


def host_of(url: URL) -> str:
    return (url.raw_host or "").removesuffix(".")


def path_of(url: URL) -> str:
    path = _SEPARATORS.sub("/", url.path).casefold()
    return posixpath.normpath(path).rstrip("/") + ("/" if path.endswith("/") else "")


class Rule(NamedTuple):
    """A host with its subdomains, and optionally a path prefix in which `*` is any text."""

    host: str
    path: str = ""

    @classmethod
    def parse(cls, entry: str) -> Rule:
        """Raises ValueError, with the cause and the fix."""
        if _NAME.fullmatch(entry):  # already in normal form, as nearly all are
            return cls(entry)
        if "://" in entry:
            raise ValueError("A domain has no scheme. Write it as example.com or example.com/blog")
        if "*" in entry.partition("/")[0]:
            raise ValueError("* is valid only in the path. example.com covers its subdomains")
        url = parse_url(f"http://{entry}")
        if url is None or url.explicit_port is not None or re.search(r"[\s?#]|^[^/]*@", entry):
            raise ValueError("Not a domain. Write it as example.com or example.com/blog")
        path = path_of(url)
        return cls(host_of(url), "" if path == "/" else path)

    def covers(self, host: str, path: str) -> bool:
        if host != self.host and not host.endswith(f".{self.host}"):
            return False
        first, *rest = self.path.split("*")
        at = len(first)
        for part in rest:
            at = path.find(part, at)
            if at < 0:
                return False
            at += len(part)
        return path.startswith(first)


class Rules(tuple[Rule, ...]):
    """A domain list. It may be long, so a host is looked up and not compared with each entry."""

    @cached_property
    def _by_host(self) -> dict[str, list[Rule]]:
        found: dict[str, list[Rule]] = {}
        for rule in self:
            found.setdefault(rule.host, []).append(rule)
        return found

    def covering(self, place: Rule) -> Iterator[Rule]:
        domain = place.host
        while domain:
            yield from (rule for rule in self._by_host.get(domain, ()) if rule.covers(*place))
            domain = domain.partition(".")[2]


class Domains:
    def __init__(self, allowed: Iterable[Rule] = (), blocked: Iterable[Rule] = ()) -> None:
        self.allowed = Rules(allowed)
        """If empty, everything that is not blocked."""
        self.blocked = Rules(blocked)

    def admits(self, url: URL) -> bool:
        return self.includes(Rule(host_of(url), path_of(url)))

    def admits_fetch(self, url: URL) -> bool:
        """As in the Claude API, an allowed entry that has a path opens nothing to a fetch."""
        return self.admits(url) and self._allows(Rule(host_of(url)))

    def includes(self, place: Rule) -> bool:
        return self._allows(place) and not any(self.blocked.covering(place))

    def _allows(self, place: Rule) -> bool:
        return not self.allowed or any(self.allowed.covering(place))

    def narrowed(self, other: Domains) -> Domains:
        """These lists with a request's own, whose allowed entries `includes` has accepted."""
        return Domains(other.allowed or self.allowed, self.blocked + other.blocked)


def hosts(rules: Iterable[Rule]) -> list[str]:
    return list(dict.fromkeys(rule.host for rule in rules))
