from contextlib import AsyncExitStack

import pytest

from secondchair.config import Config
from secondchair.config.filter import FilterSettings
from secondchair.sandbox.pool import Pool
from secondchair.sandbox.session import Sandbox
from secondchair.tools.code_execution.tool import library


@pytest.fixture
async def sandboxes():
    """`sandboxes(**limits)` gives a function that makes sandboxes on one pool."""
    async with AsyncExitStack() as stack:

        def on_one_pool(**limits):
            pool = Pool(Config(filter=FilterSettings(**limits)))
            stack.push_async_callback(pool.aclose)

            def make():
                sandbox = Sandbox(pool, library())
                stack.push_async_callback(sandbox.aclose)
                return sandbox

            return make

        yield on_one_pool


@pytest.fixture
def sandbox(sandboxes):
    return sandboxes()()
