"""The advisor as the engine sees it."""

from functools import cached_property

import msgspec
from msgspec import Struct

from secondchair.engine.tool import UNREADABLE, Answer, Exchange, ServerTool
from secondchair.engine.turn import Turn
from secondchair.tools.advisor import prompts
from secondchair.tools.advisor.consultation import NoAdvice, consult
from secondchair.tools.advisor.transcript import transcript
from secondchair.wire.advisor import AdvisorDefinition, Caching
from secondchair.wire.blocks import ADVISOR, NO_INPUT, Block, blocks_of, text
from secondchair.wire.codec import Json, convert
from secondchair.wire.record import ToolRun

STAND_IN = {
    "name": ADVISOR,
    "description": prompts.DESCRIPTION,
    "input_schema": NO_INPUT,
}


class _Plain(Struct, tag="advisor_result"):
    text: str


class _Sealed(Struct, tag="advisor_redacted_result"):
    encrypted_content: str


class _Failed(Struct, tag="advisor_tool_result_error"):
    error_code: str


class _Result(Struct):
    content: _Plain | _Sealed | _Failed


class Advisor(ServerTool):
    name = ADVISOR

    def __init__(self, turn: Turn, definition: Json | None) -> None:
        super().__init__(turn, definition)
        if definition and (at_turn := turn.config.advisor.remind_at_turn):
            turn.record.changed(f"advisor reminder at turn {at_turn}")

    @cached_property
    def _declared(self) -> AdvisorDefinition:
        return convert(self.definition, AdvisorDefinition)

    def stand_in(self) -> Json:
        return STAND_IN

    def arguments(self, written: Json) -> Json:
        return {}

    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        turn, declared = self.turn, self._declared
        if declared.max_uses and self._calls_before(call) >= declared.max_uses:
            return [self.error(call, "max_uses_exceeded")]
        history = turn.history
        seen = {**turn.plan.request.body, "tools": history.tools, "messages": history.messages}
        messages = transcript(seen, history.exchanges)
        if declared.caching:
            _mark_for_caching(messages, declared.caching)
        try:
            advice = await consult(turn, declared, messages)
        except NoAdvice as failure:
            run.cause = failure.cause
            return [self.error(call, failure.code)]

        facts = advice.advisor.facts
        content: Json = {"type": "advisor_result", "text": advice.text}
        if facts and facts.advice == "sealed":
            blob = turn.sealer.seal(advice.text.encode(), call["id"])
            content = {"type": "advisor_redacted_result", "encrypted_content": blob}
        if declared.max_tokens:
            content["stop_reason"] = "max_tokens" if advice.truncated else "end_turn"
        return [self.result(call, content)]

    def _calls_before(self, call: Block) -> int:
        """`max_uses` is per turn, so calls before a pause or a client's tool results count."""
        calls = [each.call for each in self.turn.history.turn_exchanges]
        return [each["id"] for each in calls if each["name"] == ADVISOR].index(call["id"])

    def recall(self, exchange: Exchange) -> Answer:
        match convert(exchange.result, _Result, exchange.path).content:
            case _Plain(advice):
                return Answer(advice)
            case _Sealed(blob):
                opened = self.turn.unseal(blob, exchange)
                return Answer(UNREADABLE if opened is None else opened.decode())
            case _Failed(code):
                said = prompts.FAILED.get(code) or prompts.FAILED_OTHERWISE.format(code=code)
                return Answer(said, is_error=True)

    def adjust(self, body: Json) -> None:
        if self.definition and (at_turn := self.turn.config.advisor.remind_at_turn):
            body["messages"] = _with_reminder(body["messages"], at_turn)


def _mark_for_caching(messages: list[Json], caching: Caching) -> None:
    """Write the cache at this consultation, and read it at the last, however far back that is."""
    marker = {key: value for key, value in msgspec.structs.asdict(caching).items() if value}
    blocks = (block for message in messages for block in message["content"])
    for ask in [block for block in blocks if block.get("text") is prompts.ASK][-2:]:
        ask["cache_control"] = marker


def _with_reminder(messages: list[Json], at_turn: int) -> list[Json]:
    """Remind an executor that reaches its nth reply unadvised.

    The place depends only on what came before it, so every later prompt has it there too.
    """
    replies, after_user, native_calls = 0, 0, set[str]()
    for index, message in enumerate([*messages, {"role": "assistant", "content": []}]):
        if message["role"] == "user":
            after_user = index + 1
        elif message["role"] == "assistant":
            replies += 1
            # While a native call waits, the user may send nothing but tool results.
            if replies >= at_turn and after_user and not native_calls:
                reminder = {"role": "user", "content": [text(prompts.REMINDER)]}
                return [*messages[:after_user], reminder, *messages[after_user:]]
            for block in blocks_of(message["content"]):
                if block.get("name") == ADVISOR:
                    return messages
                if block["type"] == "server_tool_use":
                    native_calls.add(block["id"])
                elif block["type"].endswith("_tool_result"):
                    native_calls.discard(str(block.get("tool_use_id")))
            after_user = 0
    return messages
