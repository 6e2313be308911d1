"""Each pass over a large request holds the event loop, and threads would hold the GIL as long."""

import asyncio

from secondchair.wire.record import Record

_LARGE = 1024 * 1024
_PAUSE = 0.002


async def give_way(record: Record) -> None:
    """Call between passes. A small request needs several turns of the loop, so one is no use."""
    if record.size > _LARGE:
        await asyncio.sleep(_PAUSE)
