"""What steps and routes work with."""

from collections.abc import Awaitable, Mapping
from typing import Protocol

from msgspec import Struct

from secondchair.agents.feed import Feed
from secondchair.agents.journal import Journal
from secondchair.agents.storage import Storage
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.store.prices import Prices
from secondchair.wire.record import Record


class Operations(Protocol):
    """What a step needs of the gateway's keys and ledger."""

    def resume(self, key: str, headers: Mapping[str, str], /) -> Awaitable[Caller]: ...

    def accepting(self) -> None: ...

    def finish(self, record: Record, /) -> None: ...


class Services(Struct, frozen=True):
    engine: Engine
    operations: Operations
    prices: Prices
    storage: Storage
    feed: Feed
    journal: Journal
