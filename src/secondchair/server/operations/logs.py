"""The log: one JSON object to a line, on stderr, and never any content."""

import logging
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

import msgspec

from secondchair.store.entry import Entry
from secondchair.wire.codec import Json, encode

# Workers share the stream, and a pipe keeps a write in one piece only up to this size.
_PIPE_BUF = 4096
_DETAIL = re.compile(r"""[\n:=(<\[{'"]""")
_encode_lines = msgspec.json.Encoder().encode_lines

log = logging.getLogger(__name__)


class Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Libraries put what they were handling in the arguments, or after the opening words.
        ours = record.name.startswith("secondchair")
        message = record.getMessage() if ours else _DETAIL.split(str(record.msg), maxsplit=1)[0]
        line: Json = {
            "at": record.created,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        if error := record.exc_info and record.exc_info[1]:
            line["exception"] = type(error).__name__
            line["stack"] = [
                f"{PurePath(frame.f_code.co_filename).name}:{number} {frame.f_code.co_name}"
                for frame, number in traceback.walk_tb(error.__traceback__)
            ]
        return encode(line).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("secondchair").setLevel(logging.INFO)


def log_requests(entries: Sequence[Entry]) -> None:
    """Each line is the ledger's entry. A log that cannot be written stops nothing."""
    if not log.isEnabledFor(logging.INFO):
        return
    lines, start = _encode_lines(entries), 0
    with suppress(OSError):
        while start < len(lines):
            end = lines.rfind(b"\n", start, start + _PIPE_BUF) + 1 or lines.index(b"\n", start) + 1
            sys.stderr.buffer.write(lines[start:end])
            sys.stderr.buffer.flush()
            start = end


def log_breaches(entries: Sequence[Entry]) -> None:
    for entry in entries:
        for found in entry.decisions:
            if found.action == "breach":
                log.error("%s is a breach: %s", entry.id, found.reason)
