"""A rule, played as a stream."""

import asyncio
import hashlib
import re
from collections.abc import Iterator

from secondchair.catalog import Catalog
from secondchair.config.file import read_toml
from secondchair.config.upstreams import ScriptedSettings
from secondchair.upstreams.base import Call, Events, Upstream
from secondchair.upstreams.scripted.script import LABEL, Rule, Script
from secondchair.upstreams.scripted.situation import Situation
from secondchair.wire.blocks import Block, text
from secondchair.wire.codec import Json, encode, encode_sorted
from secondchair.wire.errors import ApiError
from secondchair.wire.events import (
    BlockDelta,
    BlockStart,
    BlockStop,
    Event,
    message_end,
    message_start,
)

TOKEN_SIZE = 4

_WORDS = re.compile(r"\S+\s*|\s+")


class Scripted(Upstream):
    def __init__(self, name: str, settings: ScriptedSettings, catalog: Catalog) -> None:
        self._script = read_toml(settings.script, Script) if settings.script else Script()

    async def stream(self, call: Call) -> Events:
        rule = self._script.reply(Situation.of(call.target.model, call.body))
        await asyncio.sleep(rule.delay)
        if rule.status:
            raise ApiError(rule.status, rule.text or f"{LABEL} The script asks for this error.")
        events = _events(rule, call)
        if not rule.pace:
            yield list(events)
            return
        for event in events:
            yield [event]
            if isinstance(event, BlockDelta):
                await asyncio.sleep(rule.pace)

    async def count_tokens(self, call: Call) -> Json:
        return {"input_tokens": _tokens(len(_prompt(call.body)))}


def _prompt(body: Json) -> bytes:
    return encode_sorted([body.get(key) for key in ("system", "tools", "messages")])


def _tokens(size: int) -> int:
    return -(-size // TOKEN_SIZE)


def _events(rule: Rule, call: Call) -> Iterator[Event]:
    prompt = _prompt(call.body)
    digest = hashlib.sha256(prompt).hexdigest()[:20]
    usage = {"input_tokens": _tokens(len(prompt)), "output_tokens": 0}
    yield message_start(f"msg_scripted_{digest}", call.target.model, usage)

    stop_reason: str = rule.stop_reason or ("tool_use" if rule.calls else "end_turn")
    room, used = call.body["max_tokens"] * TOKEN_SIZE, 0
    for index, (block, field, whole) in enumerate(_blocks(rule, digest)):
        written, is_call = whole[: room - used], block["type"] == "tool_use"
        used += len(written)
        if written == whole or (written and not is_call):
            kind = "input_json_delta" if is_call else f"{field}_delta"
            yield BlockStart(index, block)
            for word in _WORDS.findall(written):
                yield BlockDelta(index, {"type": kind, field: word})
            yield BlockStop(index)
        if written != whole:
            stop_reason = "max_tokens"
            break
    yield from message_end(stop_reason, {**usage, "output_tokens": _tokens(used)})


def _blocks(rule: Rule, digest: str) -> Iterator[tuple[Block, str, str]]:
    """Each block as it starts, the field that its deltas fill, and what they write there."""
    if rule.thinking:
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking", rule.thinking
    if rule.text:
        yield text(""), "text", rule.text
    for number, call in enumerate(rule.calls):
        block = {
            "type": "tool_use",
            "id": f"toolu_{digest}{number}",
            "name": call.name,
            "input": {},
        }
        yield block, "partial_json", encode(call.input).decode()
