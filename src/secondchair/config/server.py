"""`[server]` and `[limits]`."""

from typing import Annotated

from msgspec import Meta

from secondchair.config.section import Count, Seconds, Section
from secondchair.wire.codec import MAX_DEPTH


class ServerSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8787
    workers: Count = 1
    ping_interval: Seconds = 10
    drain_timeout: Seconds = 30
    """How long a stop waits for requests in flight."""
    client_timeout: Seconds = 120
    """How long a client may take over its upload, or leave a reply unread."""


class LimitSettings(Section, frozen=True):
    request_bytes: Count = 32 * 1024 * 1024
    json_depth: Annotated[int, Meta(ge=200, le=800)] = MAX_DEPTH
    concurrent_requests: Count = 10_000
    """For each worker."""
