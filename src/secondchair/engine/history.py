"""The executor's prompt, rebuilt from public blocks.

A client sees one assistant message that holds calls and their results. The upstream, which knows
our tools only as custom ones, must see that as rounds:

    assistant: text, server_tool_use, result, text
 -> assistant: text, tool_use | user: tool_result | assistant: text

Each call gets its `tool_result` at once, saying that it never ran. The real result overwrites
that whenever it turns up, so pairing is by id, and an abandoned call is already closed.

The request's messages and the blocks of live rounds come through the same methods. That is why
the next request rebuilds this one's prompts exactly.
"""

from collections.abc import Callable
from operator import itemgetter

from secondchair.engine.stand_ins import StandIns
from secondchair.engine.tool import Exchange, ServerTool
from secondchair.policy.plan import Plan
from secondchair.wire.blocks import (
    CALL_MARK,
    RESULT_TYPES,
    WEB_FETCH,
    WEB_SEARCH,
    Block,
    blocks_of,
    from_code,
    holds_our_blob,
    is_ours,
    portable_id,
    text,
    without_thinking,
)
from secondchair.wire.codec import Json
from secondchair.wire.errors import Path, invalid
from secondchair.wire.record import Record

# Both are part of prompts, and so stored formats.
NEVER_RAN = "This call was not run, because the conversation moved on."
LOST_CALL = "The result of an earlier call to the {name} tool:"

_MOST_PENDING = 256
_TOOL_NAMES = frozenset(RESULT_TYPES.values())


def upstream_id(call_id: str) -> str:
    """The id that a server call has as a custom tool's call."""
    suffix = call_id.removeprefix(CALL_MARK if is_ours(call_id) else "srvtoolu_")
    return portable_id(f"toolu_{suffix}")


class History:
    def __init__(self, plan: Plan, record: Record, tool: Callable[[str], ServerTool]) -> None:
        self.messages: list[Json] = []
        self.exchanges: dict[str, Exchange] = {}
        """By upstream id, in order: each call that the upstream does not see as a server call."""
        self.turn_exchanges: list[Exchange] = []
        """Those made since the user last wrote anything but tool results."""
        self.rewritten = False
        """Whether the client's own bytes would not do for this upstream."""
        self._plan = plan
        self._record = record
        self._tool = tool
        self._answers: dict[str, Block] = {}
        self._turn = 0
        # Native calls without a result so far: each with the content and the turn that it is in.
        self._native: dict[str, tuple[Block, list[Block], int]] = {}
        self._client_ids: set[str] = set()
        self._renamed = False
        self._joins_text = WEB_SEARCH in plan.local or WEB_FETCH in plan.local
        # The current round: what the model wrote, the message that answers it, and our calls.
        self._written: list[Block] | None = None
        self._answering: list[Block] | None = None
        self._calls: list[Exchange] = []
        self.awaits_client = False

        request = plan.request
        self._adopted = _adopted(plan)
        self._stand_ins = StandIns(plan.local, tool)
        self.tools = self._stand_ins.in_tools(request.body.get("tools") or [])
        notable = {path[1] for path, _ in request.notable}
        roles = [*map(itemgetter("role"), request.messages), "assistant"]
        for index, message in enumerate(request.messages):
            if roles[index] != "assistant":
                self._add_message(message, index in notable)
            elif index in notable or roles[index + 1] == "assistant" or not self._keep(message):
                for position, block in enumerate(blocks_of(message["content"])):
                    self.add(block, ("messages", index, "content", position))
        self._close_abandoned_calls()
        self._check_pending()

    @property
    def pending(self) -> list[Block]:
        """Our calls of the last round that have yet to run."""
        return [each.call for each in self._calls if each.result is None]

    def forget_thinking(self) -> bool:
        """Remove all thinking so far, and say whether there was any."""
        kept, self._written = without_thinking(self.messages), None
        changed, self.messages = kept != self.messages, kept
        return changed

    def has_call(self, call_id: str) -> bool:
        """Whether a call in the prompt has this upstream id."""
        return call_id in self.exchanges or call_id in self._client_ids

    def add(self, block: Block, path: Path = ()) -> None:
        """The next block of the assistant's side."""
        kind = block["type"]
        if kind == "text":
            self._add_text(block)
        elif kind == "tool_use":
            self._add_client_call(block)
        elif kind == "server_tool_use" and block["name"] in _TOOL_NAMES:
            self._add_call(block)
        elif kind in RESULT_TYPES:
            self._add_result(block, path)
        elif kind == "thinking" and self._plan.signs_thinking and not block.get("signature"):
            self._changed("thinking without a signature removed")
        else:
            self._write(self._stand_ins.in_block(block))

    def _keep(self, message: Json) -> bool:
        """Take a whole round of routine blocks as it is, if it needs no tidying. Most do not."""
        content, call_ids = message["content"], []
        if self._written is not None or not content:
            return False
        for block in content if isinstance(content, list) else ():
            kind = block["type"]
            if None in block.values() or (kind == "text" and not block["text"].strip()):
                return False
            if kind == "tool_use":
                call_ids.append(block["id"])
        self.messages.append(message)
        self._client_ids.update(call_ids)
        self._answering, self._calls, self.awaits_client = None, [], bool(call_ids)
        return True

    def _write(self, block: Block) -> list[Block]:
        if self._written is None:
            self._written, self._answering, self._calls = [], None, []
            self.awaits_client = False
            self.messages.append({"role": "assistant", "content": self._written})
        if None in block.values():  # SDKs add nulls to what they send back.
            block = {key: value for key, value in block.items() if value is not None}
        self._written.append(block)
        return self._written

    def _answer(self, *blocks: Block) -> None:
        if self._answering is None:
            self._answering = []
            at = len(self.messages)
            while at and self.messages[at - 1]["role"] == "system":
                at -= 1  # A system message must come directly before the assistant's.
            self.messages.insert(at, {"role": "user", "content": self._answering})
        self._answering += blocks

    def _add_text(self, block: Block) -> None:
        # Models write blank blocks, and the API refuses them.
        blank = not block["text"].strip()
        if "citations" in block and not self._keeps(block["citations"] or []):
            self.rewritten |= bool(block["citations"])
            block = {**block, "citations": None}
        # The web tools split the model's text where a citation ends.
        if (blank or self._joins_text) and self._written and self._written[-1]["type"] == "text":
            block, joined = {**self._written[-1], **block}, self._written.pop()["text"]
            joined += block["text"]  # Written so, it grows in place and is not copied each time.
            self._write({**block, "text": joined})
        elif not blank:
            self._write(block)

    def _keeps(self, citations: list[Json]) -> bool:
        """Some clients drop citations, so a prompt that we must rebuild later can hold none."""
        if self._plan.local or self.exchanges:
            return False
        indexes = [each["encrypted_index"] for each in citations if "encrypted_index" in each]
        return not indexes or (WEB_SEARCH in self._plan.opens and not any(map(is_ours, indexes)))

    def _add_client_call(self, block: Block) -> None:
        if (call_id := portable_id(block["id"])) != block["id"]:
            block, self._renamed = {**block, "id": call_id}, True
            self._changed("tool ids mapped")
        self._client_ids.add(call_id)
        self._write(block)
        self.awaits_client = True

    def _add_call(self, call: Block) -> None:
        name = call["name"]
        if name in self._plan.opens and not is_ours(call["id"]) and call["id"] not in self._adopted:
            self._native[call["id"]] = call, self._write(call), self._turn
            return
        self.rewritten = True
        call_id, exchange = upstream_id(call["id"]), Exchange(call)
        self.exchanges[call_id] = exchange
        self.turn_exchanges.append(exchange)
        if from_code(call):
            return
        arguments = self._tool(name).arguments(call["input"])
        marker = call.get("cache_control")
        self._write(
            {
                "type": "tool_use",
                "id": call_id,
                "name": name,
                "input": arguments,
                "cache_control": marker,
            }
        )
        self._answers[call_id] = answer = _tool_result(call_id, NEVER_RAN, is_error=True)
        self._answer(answer)
        self._calls.append(exchange)

    def _add_result(self, result: Block, path: Path) -> None:
        public_id, name = result["tool_use_id"], RESULT_TYPES[result["type"]]
        if public_id in self._native:
            _, beside_call, turn = self._native.pop(public_id)
            if turn < self._turn:
                beside_call.append(result)
                self._changed("result moved next to its call")
            else:
                self._write(result)
            return
        self.rewritten = True
        call_id = upstream_id(public_id)
        exchange = self.exchanges.get(call_id)
        if exchange is None:
            self._add_orphan(name, result, path)
            return
        if exchange.call["name"] != name or exchange.result is not None:
            raise invalid(path, "this call is of another tool, or has a result already.")
        exchange.result, exchange.path = result, path
        if answer := self._answers.pop(call_id, None):
            read = self._tool(name).recall(exchange)
            answer.clear()
            answer.update(_tool_result(call_id, read.content, is_error=read.is_error))
            if marker := result.get("cache_control"):
                answer["cache_control"] = marker
            self._written = None

    def _add_orphan(self, name: str, result: Block, path: Path) -> None:
        """A result whose call was lost, to compaction for instance, becomes plain context."""
        self._changed("result without its call passed as context")
        if not from_code(result):
            call = {"id": result["tool_use_id"], "name": name, "input": {}}
            read = self._tool(name).recall(Exchange(call, result, path))
            self._answer(text(LOST_CALL.format(name=name)), *blocks_of(read.content))
            self._written = None

    def _add_message(self, message: Json, notable: bool) -> None:
        content = message.get("content")
        if (notable or self._renamed) and isinstance(content, list):
            content = [self._user_block(block) for block in content]
            if content != message["content"]:
                message = {**message, "content": content}
        if self.awaits_client and self._answering is not None and message["role"] == "user":
            # All the results of one round must open one message.
            self._answering += blocks_of(content)
            self._answering.sort(key=lambda block: block["type"] != "tool_result")
        else:
            self.messages.append(message)
            if message["role"] == "user":
                self._answering = None
        self._written = None
        if message["role"] == "user":
            self.awaits_client = False
            if self.turn_exchanges or self._native:
                self._end_turn_unless_results(blocks_of(content))

    def _user_block(self, block: Block) -> Block:
        if block["type"] == "tool_result":
            return {**block, "tool_use_id": portable_id(block["tool_use_id"])}
        if block["type"] in RESULT_TYPES and is_ours(block["tool_use_id"]):
            raise invalid(["messages"], "a server tool's result belongs in an assistant message.")
        return self._stand_ins.in_block(block)

    def _end_turn_unless_results(self, content: list[Block]) -> None:
        if all(block["type"] == "tool_result" for block in content):
            return
        self.turn_exchanges, self._calls = [], []
        self._turn += 1

    def _close_abandoned_calls(self) -> None:
        if len(self._answers) > len(self.pending):
            self._changed("abandoned server tool call closed")
        for call, written, turn in self._native.values():
            if turn < self._turn and not from_code(call):
                written.append(self._tool(call["name"]).error(call, "unavailable"))
                self._changed("abandoned server tool call closed")

    def _check_pending(self) -> None:
        if len(self.pending) > _MOST_PENDING:
            raise invalid(["messages"], f"over {_MOST_PENDING} server tool calls are pending.")
        for call in self.pending:
            if call["name"] not in self._plan.local:
                raise invalid(
                    ["tools"],
                    f"the call {call['id']} has yet to run, so the {call['name']} tool must still"
                    " be declared. Add it, or remove the call.",
                )
            if self.awaits_client:
                raise invalid(
                    ["messages"],
                    "the last message has tool_use blocks. Follow it with their results.",
                )

    def _changed(self, change: str) -> None:
        self.rewritten = True
        self._record.changed(change)


def _adopted(plan: Plan) -> set[str]:
    """Anthropic's calls that fall to us: those that are pending for a local tool, or ran here."""
    pending, answered_here = set[str](), set[str]()
    for _, block in plan.request.notable:
        if block["type"] == "server_tool_use" and block["name"] in plan.local:
            pending.add(block["id"])
        elif block["type"] in RESULT_TYPES:
            pending.discard(block["tool_use_id"])
            if holds_our_blob(block):
                answered_here.add(block["tool_use_id"])
    return pending | answered_here


def _tool_result(call_id: str, content: str | list[Block], *, is_error: bool) -> Block:
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {**block, "is_error": True} if is_error else block
