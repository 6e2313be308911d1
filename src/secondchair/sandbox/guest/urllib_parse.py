"""The parts of `urllib.parse` that read and build web addresses, after RFC 3986."""

import re
from typing import Any

_URL = re.compile(r"(?s)(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)\??([^#]*)#?(.*)")
_ESCAPES = r"(?:%[0-9A-Fa-f]{2})+"


class _Parts:
    """Stands in for the named tuples, which the interpreter cannot give more attributes."""

    def __init__(self, kind: str, fields: dict[str, str]) -> None:
        self._kind, self._values = kind, fields
        for name, value in fields.items():
            setattr(self, name, value)
        user, at, place = fields.get("netloc", "").rpartition("@")
        host, _, port = place[1:].partition("]") if place[:1] == "[" else place.partition(":")
        name, colon, password = user.partition(":")
        self.hostname = host.lower() or None
        self.port = int(port.lstrip(":")) if port.lstrip(":").isdigit() else None
        self.username = name if at else None
        self.password = password if colon else None

    def _replace(self, **changes: str) -> "_Parts":
        return _Parts(self._kind, {**self._values, **changes})

    def geturl(self) -> str:
        return urlunparse(self) if "params" in self._values else urlunsplit(self)

    def __iter__(self) -> Any:
        return iter(list(self._values.values()))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self._values.values())[index]

    def __repr__(self) -> str:
        fields = ", ".join([f"{name}={value!r}" for name, value in self._values.items()])
        return f"{self._kind}({fields})"


def urlsplit(url: str, scheme: str = "") -> Any:
    parts = list(_URL.findall(url.lstrip())[0])
    parts[0] = parts[0].lower() or scheme
    names = ["scheme", "netloc", "path", "query", "fragment"]
    return _Parts("SplitResult", dict(zip(names, parts, strict=True)))


def urlparse(url: str, scheme: str = "") -> Any:
    scheme, netloc, path, query, fragment = urlsplit(url, scheme)
    folder, slash, last = path.rpartition("/")
    last, _, params = last.partition(";")
    fields = {"scheme": scheme, "netloc": netloc, "path": folder + slash + last, "params": params}
    return _Parts("ParseResult", {**fields, "query": query, "fragment": fragment})


def urlunsplit(parts: Any) -> str:
    scheme, netloc, path, query, fragment = parts
    if netloc:
        path = "//" + netloc + ("/" + path if path and path[0] != "/" else path)
    return f"{scheme and scheme + ':'}{path}{query and '?' + query}{fragment and '#' + fragment}"


def urlunparse(parts: Any) -> str:
    scheme, netloc, path, params, query, fragment = parts
    return urlunsplit((scheme, netloc, f"{path};{params}" if params else path, query, fragment))


def urldefrag(url: str) -> Any:
    address, mark, fragment = url.partition("#")
    address = urlsplit(address).geturl() if mark else address
    return _Parts("DefragResult", {"url": address, "fragment": fragment})


def urljoin(base: str, url: str) -> str:
    if not (base and url):
        return base or url
    old = urlsplit(base)
    new = urlsplit(url, old.scheme)
    if new.scheme != old.scheme:
        return url
    if new.netloc:
        return urlunsplit(new)
    if not new.path:
        return urlunsplit(old._replace(query=new.query or old.query, fragment=new.fragment))
    path = new.path if new.path[0] == "/" else old.path.rpartition("/")[0] + "/" + new.path
    kept: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            kept = kept[:-1] or [""]
        elif segment != ".":
            kept.append(segment)
    if path.endswith(("/.", "/..")):
        kept.append("")
    return urlunsplit(new._replace(netloc=old.netloc, path="/".join(kept)))


def quote(string: str, safe: str = "/") -> str:
    kept = "_.-~" + safe
    return "".join(
        [
            chr(byte)
            if byte < 128 and (chr(byte).isalnum() or chr(byte) in kept)
            else f"%{byte:02X}"
            for byte in string.encode()
        ]
    )


def quote_plus(string: str, safe: str = "") -> str:
    return quote(string, safe + " ").replace(" ", "+")


def unquote(string: str) -> str:
    runs = [bytes.fromhex(run.replace("%", "")) for run in re.findall(_ESCAPES, string)]
    pairs = zip(re.split(_ESCAPES, string), [*runs, b""], strict=True)
    return "".join([text + run.decode("utf-8", "replace") for text, run in pairs])


def unquote_plus(string: str) -> str:
    return unquote(string.replace("+", " "))


def parse_qsl(qs: str, keep_blank_values: bool = False) -> list[tuple[str, str]]:
    pairs = [pair.partition("=") for pair in qs.split("&") if pair]
    return [(unquote_plus(k), unquote_plus(v)) for k, _, v in pairs if v or keep_blank_values]


def parse_qs(qs: str, keep_blank_values: bool = False) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in parse_qsl(qs, keep_blank_values):
        values.setdefault(name, []).append(value)
    return values


def urlencode(query: Any, doseq: bool = False, safe: str = "") -> str:
    fields = []
    for name, value in query.items() if isinstance(query, dict) else query:
        for each in value if doseq and isinstance(value, list | tuple) else [value]:
            fields.append(f"{quote_plus(str(name), safe)}={quote_plus(str(each), safe)}")
    return "&".join(fields)
