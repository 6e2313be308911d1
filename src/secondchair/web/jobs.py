"""What the gateway asks of a parser process, and what comes back."""

import struct

from msgspec import Struct

from secondchair.web.errors import ErrorCode

LENGTH = struct.Struct("!Q")
"""Precedes each MessagePack message, in both directions."""

XHTML = "application/xhtml+xml"
HTML = ("text/html", XHTML)
PDF = "application/pdf"
MAX_TITLE = 300


class Extract(Struct, tag=True):
    """Answered by `Text`."""

    data: bytes
    content_type: str
    url: str


class AskRobots(Struct, tag=True):
    """Answered by whether the rules let `agent` fetch `url`."""

    rules: bytes
    url: str
    agent: str


class Text(Struct, tag=True):
    text: str
    title: str = ""
    pdf_pages: int = 0
    is_standard_pdf: bool = False
    """Claude takes no other. Many that open without a password are encrypted all the same."""


class Failed(Struct, tag=True):
    code: ErrorCode
    cause: str


Job = Extract | AskRobots


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
