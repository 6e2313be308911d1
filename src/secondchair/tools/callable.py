"""What filter code needs from a tool that it may call."""

from abc import abstractmethod
from typing import ClassVar

from msgspec import Struct

from secondchair.engine.tool import ServerTool
from secondchair.engine.turn import Turn
from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json
from secondchair.wire.record import ToolRun


class Performed(Struct, gc=False):
    result: Block
    """The public result block."""
    value: object
    """The same in the clear, as JSON values: what the calling code gets."""
    urls: tuple[str, ...] = ()
    """What a later fetch may use because of this call, in case its blocks are left out."""


class CallableTool(ServerTool):
    """Its callers and `response_inclusion` are in `definition`."""

    FIELD: ClassVar[str]
    """The one field of a call's input."""

    def __init__(self, turn: Turn, definition: Json | None) -> None:
        super().__init__(turn, definition)
        self.shown: list[str] = []
        """The URLs and texts of this tool's results, in which a fetch may find its URL."""

    @abstractmethod
    async def perform(self, call: Block, run: ToolRun) -> Performed:
        """One call, under the same limits whether the model or its code made it.

        Its URLs count as seen from here on, although its blocks may never reach the history.
        """

    async def printed_links(self, printed: str) -> list[str]:
        """The links that code read here and printed, but that no result block holds."""
        return []

    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        return [(await self.perform(call, run)).result]
