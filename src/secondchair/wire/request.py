"""A Messages request, read and checked once."""

from collections.abc import Iterator
from typing import Any

import msgspec

from secondchair.wire import shapes
from secondchair.wire.blocks import Block
from secondchair.wire.codec import MAX_DEPTH, Json, convert, decode, encode, not_json, read_object

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"

LONG = 16 * 1024
"""Below this many bytes, no shortcut through a body repays its own cost."""

Located = tuple[tuple[str | int, ...], Json]


class Skimmed(list[object]):
    """Messages that are known to be routine, and can only be encoded. See `wire.skim`."""

    def opened(self) -> list[Json]:
        try:
            messages: list[Json] = decode(encode(self))
        except ValueError as error:
            raise not_json(error) from None
        return messages


class Request(msgspec.Struct, frozen=True, gc=False):
    """Treat `body` as read-only: an edit makes a new body, and a new request from it."""

    endpoint: str
    body: Json
    raw: bytes | None
    """The bytes that `body` was read from, while it is unedited."""
    betas: tuple[str, ...]
    notable: list[Located]
    """Every block, nested ones too, of each message that holds anything beyond routine blocks."""

    @classmethod
    def read(
        cls,
        data: bytes,
        *,
        endpoint: str = MESSAGES,
        betas: tuple[str, ...] = (),
        max_depth: int = MAX_DEPTH,
    ) -> Request:
        body, raw = read_object(data, max_depth)
        return cls.of(body, endpoint=endpoint, betas=betas, raw=raw)

    @classmethod
    def of(
        cls,
        body: Json,
        *,
        endpoint: str = MESSAGES,
        betas: tuple[str, ...] = (),
        raw: bytes | None = None,
    ) -> Request:
        convert(body, shapes.Head if endpoint == COUNT_TOKENS else shapes.CreateHead)
        return cls(endpoint, body, raw, betas, notable_blocks(body["messages"]))

    def opened(self) -> Request:
        """With messages that can be read. Raises a 400 for a fault that skimming passed over."""
        if not isinstance(messages := self.body["messages"], Skimmed):
            return self
        body = {**self.body, "messages": messages.opened()}
        return self.of(body, endpoint=self.endpoint, betas=self.betas, raw=self.raw)

    @property
    def model(self) -> str:
        model: str = self.body["model"]
        return model

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def messages(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        return messages

    def verbatim(self) -> dict[int, msgspec.Raw]:
        """Each message's own bytes, by the `id` of its value. Copying beats encoding it again."""
        if self.raw is None or len(self.raw) < LONG:
            return {}
        return dict(zip(map(id, self.messages), _SPANS.decode(self.raw).messages, strict=True))

    def definitions(self) -> Iterator[Located]:
        """Every tool definition: those in `tools`, then those added inside messages."""
        for index, tool in enumerate(self.body.get("tools") or ()):
            yield ("tools", index), tool
        for path, block in self.notable:
            if block["type"] == "tool_addition" and (tool := block["tool"].get("definition")):
                yield (*path, "tool", "definition"), tool


class _Spans(msgspec.Struct, gc=False):
    messages: list[msgspec.Raw]


_SPANS = msgspec.json.Decoder(_Spans)


def read_betas(*headers: str) -> tuple[str, ...]:
    """The flags of any number of `anthropic-beta` headers."""
    return tuple(flag for header in headers for flag in header.replace(",", " ").split())


def notable_blocks(messages: list[Any]) -> list[Located]:
    """Check each message's shape, and list the blocks of those that are not routine."""
    if isinstance(messages, Skimmed) or _conforms(messages, _ROUTINE_MESSAGES):
        return []
    found: list[Located] = []
    for index, message in enumerate(messages):
        if not (_conforms(message, shapes.RoutineMessage) or _conforms(message, shapes.Setting)):
            convert(message, shapes.Message, ("messages", index))
            _collect(message["content"], ("messages", index, "content"), found)
    return found


_ROUTINE_MESSAGES = list[shapes.RoutineMessage]


def _conforms(value: object, shape: type[Any]) -> bool:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return False
    return True


def _collect(content: object, parent: tuple[str | int, ...], found: list[Located]) -> None:
    if not isinstance(content, list):
        return
    block: Block
    for index, block in enumerate(content):
        path = (*parent, index)
        kind = convert(block, shapes.Typed, path).type
        if shape := shapes.BLOCKS.get(kind):
            convert(block, shape, path)
        found.append((path, block))
        if kind in ("tool_result", "search_result"):
            _collect(block.get("content"), (*path, "content"), found)
        elif kind == "document":
            _collect(block["source"].get("content"), (*path, "source", "content"), found)
        elif kind == "compaction":
            _collect(block.get("tool_changes"), (*path, "tool_changes"), found)
