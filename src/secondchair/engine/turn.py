"""One request's state, as the loop and the tools see it."""

import logging
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw

from secondchair.engine.caller import Caller
from secondchair.engine.history import History
from secondchair.engine.pacing import give_way
from secondchair.engine.sealing import Sealer, SealError
from secondchair.engine.tool import Exchange, ServerTool
from secondchair.policy.plan import Plan, Target
from secondchair.upstreams.base import Call, Events, MessagesUpstream
from secondchair.wire.blocks import ADVISOR, is_ours
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, describe_crash, invalid
from secondchair.wire.record import ModelCall, Record, Role, ToolRun
from secondchair.wire.request import COUNT_TOKENS, MESSAGES

if TYPE_CHECKING:
    from secondchair.engine.engine import Engine

log = logging.getLogger(__name__)


class Turn:
    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        caller: Caller,
        record: Record,
        *,
        max_rounds: int,
        tools: Mapping[str, Callable[..., ServerTool]],
        query: str,
    ) -> None:
        self.engine = engine
        self.config = engine.config
        self.plan = plan
        self.caller = caller
        self.record = record
        self.max_rounds = max_rounds
        self.sealer = Sealer(engine.keyring, caller.tenant)
        self.reply_headers: Mapping[str, str] | None = None
        """The upstream's, once the executor has begun to answer."""
        self._query = query
        self._classes = tools
        # Weak, so that the conversation is freed when the turn ends and not at some collection.
        this: Turn = weakref.proxy(self)
        self.tools = {name: tools[name](this, declared) for name, declared in plan.local.items()}
        """Those that run here, and those that are dropped but still have blocks in the history."""
        self.history = History(plan, record, lambda name: this.tool(name))

    def tool(self, name: str) -> ServerTool:
        if name not in self.tools:
            self.tools[name] = self._classes[name](weakref.proxy(self), None)
        return self.tools[name]

    def prompt(self) -> Json:
        """The executor's request for the next round."""
        body = {**self.plan.request.body, "messages": self.history.messages}
        if self.plan.local:
            body["tools"] = self.history.tools
        for tool in self.tools.values():
            tool.adjust(body)
        return body

    def unseal(self, blob: str, exchange: Exchange) -> bytes | None:
        """What a result's blob holds. None, and a reported change, if the blob is Anthropic's."""
        call_id = exchange.call["id"]
        if not (is_ours(call_id) or is_ours(blob)):
            self.record.changed(f"unreadable {exchange.call['name']} result replaced by a note")
            return None
        try:
            return self.sealer.open(blob, call_id)
        except SealError as error:
            message = f"the encrypted content of this block cannot be opened: {error}"
            raise invalid(exchange.path, message) from None

    @contextmanager
    def running(self, tool: str) -> Iterator[ToolRun]:
        """Note one call of a tool in the record. Set its `outcome` before leaving.

        A crash costs only that call: it is logged, and the code after the block goes on.
        """
        run = ToolRun(tool, self.record.now())
        self.record.runs.append(run)
        try:
            yield run
        except Exception as error:
            log.error("%s crashed in %s: %s", tool, self.record.id, describe_crash(error))
            run.outcome, run.cause = "unavailable", type(error).__name__
        finally:
            run.ended = self.record.now()

    async def ask(self, target: Target, role: Role, body: Json, betas: tuple[str, ...]) -> Events:
        """One model call, metered in the record whether it ends, fails or is abandoned."""
        record = self.record
        await give_way(record)
        metered = ModelCall(role, target.model, target.upstream, record.now())
        record.calls.append(metered)
        call = self._call(target, body, betas, MESSAGES)
        try:
            async with aclosing(self.engine.upstreams[target.upstream].stream(call)) as stream:
                async for events in stream:
                    if not metered.usage and role == "executor":
                        self.reply_headers = call.reply_headers
                    metered.count(events)
                    yield events
        except ApiError as error:
            metered.cause = error.cause
            raise
        finally:
            metered.ended = record.now()

    async def count_tokens(self) -> Json:
        if self.history.pending:
            raise invalid(
                ["messages"],
                "the last server tool call has not run yet, so the prompt that follows it cannot"
                " be counted. Resume the turn first.",
            )
        target = self.plan.executor
        call = self._call(target, self.prompt(), self.plan.request.betas, COUNT_TOKENS)
        return await self.engine.upstreams[target.upstream].count_tokens(call)

    async def verify_caller(self) -> None:
        """Have the upstream check the client's own key before any pending call runs here.

        Otherwise anyone could fetch pages or run code by making up a paused turn. A gateway with
        credentials already limits who connects, and an advisor's call needs the key anyway.
        """
        if not self.caller.anonymous or self.config.holds_credentials:
            return
        if any(call["name"] != ADVISOR for call in self.history.pending):
            # A token count is free. Only the Claude API and a script can be the upstream here.
            target, request = self.plan.executor, self.plan.request
            body = {"model": request.model, "messages": [{"role": "user", "content": "Hello."}]}
            call = self._call(target, body, request.betas, COUNT_TOKENS)
            await self.engine.upstreams[target.upstream].count_tokens(call)

    def _call(self, target: Target, body: Json, betas: tuple[str, ...], endpoint: str) -> Call:
        call = Call(
            target, body, self.record, self.caller.headers, betas, None, endpoint, self._query
        )
        if isinstance(self.engine.upstreams[target.upstream], MessagesUpstream):
            call.verbatim = self._verbatim
        return call

    @cached_property
    def _verbatim(self) -> Mapping[int, Raw]:
        return self.plan.request.verbatim()
