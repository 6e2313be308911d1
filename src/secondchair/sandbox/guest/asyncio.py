"""The interpreter's `asyncio`, and `gather(return_exceptions=True)`."""

import asyncio as _asyncio
from asyncio import *  # noqa: F403
from typing import Any


async def _settle(awaitable: Any) -> Any:
    try:
        return await awaitable
    except Exception as error:
        return error


def gather(*awaitables: Any, return_exceptions: bool = False) -> Any:  # type: ignore[no-redef]
    return _asyncio.gather(*[_settle(each) if return_exceptions else each for each in awaitables])
