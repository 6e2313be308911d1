"""Without gateway keys, being on this machine is a caller's only credential.

A web page is on this machine too: it can post to a local port, or point its own name at one.
"""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from secondchair.wire.errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(authority: str) -> bool:
    try:
        return "@" not in authority and is_loopback(urlsplit(f"//{authority}").hostname or "")
    except ValueError:
        return False


def refuse_web_pages(headers: Mapping[str, str]) -> None:
    host = headers.get("Host", "")
    if not _names_loopback(host):
        foreign = "Host"
    elif headers.get("Origin", f"http://{host}") != f"http://{host}":
        foreign = "Origin"
    else:
        return
    raise ApiError(
        403,
        f"{foreign}: this gateway holds credentials and has no keys, so it serves only programs on"
        " its own machine, and no web pages. To open it up, run `secondchair keys add`.",
        cause=f"foreign {foreign} header",
    )
