"""What changes from one round's request to the next, besides the history."""

from collections.abc import Iterator

from secondchair.engine.history import History
from secondchair.engine.turn import Turn
from secondchair.wire.blocks import Block, answered_id, blocks_of, error_code
from secondchair.wire.codec import Json, encode

_STUBBORN_ROUNDS = 3
_MOST_CACHE_MARKERS = 4
# About the 1,024 tokens below which nothing is cached.
_WORTH_CACHING = 4096


def next_request(turn: Turn, container: Json | None, *, first: bool) -> Json:
    body = turn.prompt()
    choice = body.get("tool_choice") or {}
    if _calls_only_exhausted_tools(turn.history):
        body["tool_choice"] = {"type": "none"}
        turn.record.changed("tool_choice none after repeated calls past max_uses")
    elif not first and choice.get("type") in ("any", "tool"):
        body["tool_choice"] = {**choice, "type": "auto"}
        body["tool_choice"].pop("name", None)
    if container:
        # A native container must outlive our rounds, as it would outlive the upstream's own.
        asked = body.get("container")
        named = container["id"]
        body["container"] = {**asked, "id": named} if isinstance(asked, dict) else named
    if turn.record.runs:
        _cache_results(turn.history, body)
    return body


def _calls_only_exhausted_tools(history: History) -> bool:
    """Such an executor would go on for ever, since clients resume a pause by themselves."""
    if len(history.turn_exchanges) < _STUBBORN_ROUNDS:
        return False

    def is_over_limit(block: Block) -> bool:
        exchange = history.exchanges.get(answered_id(block))
        return bool(exchange and error_code(exchange.result or {}) == "max_uses_exceeded")

    answers = [each for each in history.messages[-2 * _STUBBORN_ROUNDS :] if each["role"] == "user"]
    return len(answers) == _STUBBORN_ROUNDS and all(
        is_over_limit(block) for message in answers for block in blocks_of(message.get("content"))
    )


def _cache_results(history: History, body: Json) -> None:
    """As the Claude API does: if the request caches, later rounds read results from the cache."""
    *earlier, last = body["messages"]
    if body.get("cache_control") or last["role"] != "user" or not _worth_caching(history):
        return
    if 0 < sum(bool(each.get("cache_control")) for each in _markable(body)) < _MOST_CACHE_MARKERS:
        *content, final = last["content"]
        marked = {**final, "cache_control": final.get("cache_control") or {"type": "ephemeral"}}
        body["messages"] = [*earlier, {**last, "content": [*content, marked]}]


def _worth_caching(history: History) -> bool:
    size = 0
    for exchange in history.turn_exchanges:
        if not exchange.path and (size := size + len(encode(exchange.result))) >= _WORTH_CACHING:
            return True
    return False


def _markable(body: Json) -> Iterator[Json]:
    yield from body.get("tools") or ()
    yield from blocks_of(body.get("system"))
    for message in body["messages"]:
        for block in blocks_of(message.get("content")):
            yield block
            if block["type"] == "tool_result":
                yield from blocks_of(block.get("content"))
