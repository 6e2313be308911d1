"""What the engine asks of a server tool that runs here."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json
from secondchair.wire.errors import Path
from secondchair.wire.events import Event, MessageDelta
from secondchair.wire.record import ToolRun

if TYPE_CHECKING:
    from secondchair.engine.engine import Engine
    from secondchair.engine.turn import Turn

# What a model reads in place of content that only Anthropic can decrypt. A stored format.
UNREADABLE = "[This content was encrypted by another platform and cannot be read here.]"


class Exchange(Struct, gc=False):
    """A `server_tool_use` block and, once there is one, its result block."""

    call: Block
    result: Block | None = None
    path: Path = ()
    """Where the result stands in the request, for errors. Empty if this turn made it."""


class Answer(Struct, gc=False):
    """What the executor reads of a result: the content of a `tool_result`."""

    content: str | list[Block]
    is_error: bool = False


class ServerTool(ABC):
    """One instance serves one request.

    `definition` is the client's, or None if the tool is no longer declared and only its old
    results need reading. The constructor may raise a 400; it runs before anything is sent, and
    before `turn.history` exists.
    """

    name: ClassVar[str]

    def __init__(self, turn: Turn, definition: Json | None) -> None:
        self.turn = turn
        self.definition = definition

    @classmethod  # noqa: B027
    def prepare(cls, engine: Engine) -> None:
        """Called at start-up: raise SetupError for settings that cannot work. Keep it quick."""

    @abstractmethod
    def stand_in(self) -> Json | None:
        """The custom tool that the executor sees, or None if only code may call this one.

        It is part of every prompt, so its text is a stored format. The engine adds the
        definition's `cache_control` and `defer_loading`.
        """

    @abstractmethod
    def arguments(self, written: Json) -> Json:
        """The known fields of a call's input, and no others: clients drop the rest."""

    @abstractmethod
    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        """Perform a call. The last block is its result; any before are calls that it made.

        Failures are in-band results, with the real reason in `run.cause`. The calls of a round
        start in order and then run concurrently.
        """

    @abstractmethod
    def recall(self, exchange: Exchange) -> Answer:
        """What the executor reads of a finished call, on this turn and every later one.

        It may depend on nothing but public blocks. It is called once for each result, in order,
        except for calls made from code. The result may be Anthropic's, or altered by the client.
        """

    def adjust(self, body: Json) -> None:  # noqa: B027
        """Change a round's request before it goes. Replace its values; do not mutate them."""

    async def annotate(self, events: list[Event]) -> list[Event]:
        """Change the executor's events on their way out. The engine numbers the blocks after."""
        return events

    def conclude(self, end: MessageDelta) -> None:  # noqa: B027
        """Add to the turn's closing `delta` and `usage`. `usage.server_tool_use` is there."""

    async def aclose(self) -> None:  # noqa: B027
        """The turn is over, perhaps by cancellation."""

    def result(self, call: Block, content: Json | list[Json]) -> Block:
        block = {"type": f"{self.name}_tool_result", "tool_use_id": call["id"], "content": content}
        if "caller" in call:
            block["caller"] = call["caller"]
        return block

    def error(self, call: Block, code: str) -> Block:
        return self.result(call, {"type": f"{self.name}_tool_result_error", "error_code": code})
