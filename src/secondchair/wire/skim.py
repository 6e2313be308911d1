"""An agent's long conversation, checked without reading its text.

Nearly all of such a request is text in routine blocks, which neither the policy nor a relay looks
at. Here that text stays as the bytes that it came in, which takes little more than half the time.
Skimming refuses nothing: whatever is at all unusual is left to `Request.read`.
"""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from secondchair.wire import shapes
from secondchair.wire.blocks import is_client_call_id
from secondchair.wire.codec import Json, encode, read_object
from secondchair.wire.errors import ApiError
from secondchair.wire.request import LONG, Skimmed

_QUOTE = ord('"')


class _Part(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pass


class _Marker(_Part):
    type: str
    ttl: str | UnsetType = UNSET


class _Direct(_Part):
    type: Literal["direct"]


class _Text(_Part, tag="text"):
    text: Raw
    citations: UnsetType | None = UNSET
    cache_control: _Marker | UnsetType = UNSET


class _Reference(_Part, tag="tool_reference"):
    tool_name: str


class _Thinking(_Part, tag="thinking"):
    thinking: Raw
    signature: shapes.Name


class _Call(_Part, tag="tool_use"):
    id: shapes.Name
    name: str
    input: Raw
    caller: _Direct | UnsetType | None = UNSET
    cache_control: _Marker | UnsetType = UNSET


class _Result(_Part, tag="tool_result"):
    tool_use_id: str
    content: Raw
    is_error: bool | UnsetType = UNSET
    cache_control: _Marker | UnsetType = UNSET


class _Output(_Part):
    effort: str


class _Message(_Part):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Text | _Thinking | _Call | _Result]
    output_config: _Output | UnsetType = UNSET


_HEAD = (
    *(name for name in shapes.CreateHead.__struct_fields__ if name != "messages"),
    *("cache_control", "context_management", "inference_geo", "service_tier", "speed"),
)
_Body: Any = msgspec.defstruct(
    "_Body",
    [("messages", list[_Message]), *((name, Raw, Raw()) for name in _HEAD)],
    bases=(_Part,),
)
_BODY = msgspec.json.Decoder(_Body)
_NESTED = msgspec.json.Decoder(list[_Text | _Reference])
_FIELDS = {name for part in _Part.__subclasses__() for name in part.__struct_fields__}


def is_promising(data: bytes) -> bool:
    """Whether it is long, has tools' results, and has no spaces, as from the official clients."""
    return len(data) >= LONG and b'"tool_use_id":"' in data


def skim(data: bytes, max_depth: int) -> Json | None:
    """The body, with its messages `Skimmed`, if all of them are routine."""
    try:
        body = _whole(data, _BODY)
        messages = body.messages
        # The rest is parsed as usual, with each tool's input at the depth where it stood.
        body.messages = [[[_inputs(messages)]]]
        head, _ = read_object(encode(body), max_depth)
    except ValueError, RecursionError, ApiError:
        return None
    return {**head, "messages": Skimmed(messages)} if messages else None


def may_hold(path: list[str]) -> bool:
    """Whether skimmed messages can have a field at this path."""
    return "input" in path or _FIELDS.issuperset(path)


def _whole[T](data: bytes | Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Of a repeated key msgspec keeps one value, and the other could hide anything.

    It never writes a value longer than it read it, so the same length proves that nothing was lost.
    """
    value = decoder.decode(data)
    if len(encode(value)) != len(data):
        raise ValueError("not all of it was read")
    return value


def _inputs(messages: list[_Message]) -> list[Raw]:
    """Raises ValueError if a call's id or a tool's result is not routine."""
    ids, inputs = [], []
    for message in messages:
        for block in () if type(message.content) is str else message.content:
            if type(block) is _Call:
                ids.append(block.id)
                inputs.append(block.input)
            elif type(block) is _Result and memoryview(block.content)[0] != _QUOTE:
                _whole(block.content, _NESTED)
    if ids and not is_client_call_id("".join(ids)):
        raise ValueError("an id needs mapping")
    return inputs
