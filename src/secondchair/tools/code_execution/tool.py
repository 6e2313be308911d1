"""Filter runs as the engine sees them."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field

from secondchair.engine.tool import UNREADABLE, Answer, Exchange, ServerTool
from secondchair.engine.turn import Turn
from secondchair.policy import uses
from secondchair.tools.callable import CallableTool
from secondchair.tools.code_execution import prompts
from secondchair.tools.code_execution.calls import Calls, coroutines
from secondchair.tools.sealed import unseal_as
from secondchair.wire.blocks import (
    CODE_EXECUTION,
    CONTAINER_MARK,
    WEB_FETCH,
    WEB_SEARCH,
    Block,
    new_id,
)
from secondchair.wire.codec import Json, convert, encode
from secondchair.wire.events import MessageDelta
from secondchair.wire.record import ToolRun

if TYPE_CHECKING:
    from secondchair.sandbox.session import Outcome, Sandbox

_MAX_CODE_CHARS = 100_000
_INPUT_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
_ERROR_CODES = {
    "time limit": "execution_time_exceeded",
    "process lost": "unavailable",
    "no free process": "too_many_requests",
}


class _Plain(Struct, tag="code_execution_result"):
    stdout: str
    stderr: str
    return_code: int


class _Sealed(Struct, tag="encrypted_code_execution_result"):
    encrypted_stdout: str
    stderr: str
    return_code: int


class _Failed(Struct, tag="code_execution_tool_result_error"):
    error_code: str


class _Result(Struct):
    content: _Plain | _Sealed | _Failed


class _Secret(Struct):
    """What `encrypted_stdout` holds. A stored format."""

    stdout: str
    urls: dict[str, list[str]] = field(default_factory=dict)
    """By web tool: those that the run saw, and that no result block shows."""


@cache
def library() -> dict[str, str]:
    return {"passages": (files("secondchair.web") / "passages.py").read_text(encoding="utf-8")}


class CodeExecution(ServerTool):
    name = CODE_EXECUTION

    def __init__(self, turn: Turn, definition: Json | None) -> None:
        super().__init__(turn, definition)
        self._one_at_a_time = asyncio.Lock()
        self._ran = False
        self._history_has_runs = False

    @cached_property
    def _sandbox(self) -> Sandbox:
        # Here, so that only a gateway that filters pays for loading the interpreter.
        from secondchair.sandbox.pool import Pool
        from secondchair.sandbox.session import Sandbox

        return Sandbox(self.turn.engine.shared(Pool), library() | coroutines(self.turn))

    def stand_in(self) -> Json:
        # By `tools` alone: a tool that a later message adds must not change earlier prompts.
        plan, catalog = self.turn.plan, self.turn.engine.planner.catalog
        declared = plan.request.body.get("tools") or []
        callers = {
            tool["name"]: uses.callers(catalog, tool)
            for tool in declared
            if tool.get("name") in plan.local
        }
        description = prompts.DESCRIPTION + "".join(
            prompts.NOT_ENABLED.format(name=name)
            for name in (WEB_SEARCH, WEB_FETCH)
            if callers.get(name, uses.DIRECT) == uses.DIRECT
        )
        stand_in = {"name": self.name, "description": description, "input_schema": _INPUT_SCHEMA}
        # A tool that only code may call has no stand-in to carry its cache marker.
        last: Json = next((tool for tool in reversed(declared) if tool.get("cache_control")), {})
        if "direct" not in callers.get(last.get("name", ""), uses.DIRECT):
            stand_in["cache_control"] = last["cache_control"]
        return stand_in

    def arguments(self, written: Json) -> Json:
        return {"code": written["code"]} if isinstance(written.get("code"), str) else {}

    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        code = self.arguments(call["input"]).get("code")
        if not code or len(code) > _MAX_CODE_CHARS:
            return [self.error(call, "invalid_tool_input")]
        calls = Calls(self.turn, call["id"])
        async with self._one_at_a_time:
            note = prompts.NEW_SANDBOX if self._history_has_runs and not self._ran else ""
            try:
                outcome = await self._sandbox.run(code, calls.functions())
            finally:
                await calls.aclose()
            self._ran |= outcome.stopped != "no free process"
        run.cause, run.chars_read = outcome.stopped or "", calls.chars_read
        if failure := _ERROR_CODES.get(run.cause):
            return [*calls.blocks, self.error(call, failure)]

        await calls.note_printed(outcome.stdout)
        stderr = note + outcome.stderr + self._notes(outcome)
        run.chars_kept = len(outcome.stdout) + len(stderr)
        content: _Plain | _Sealed = _Plain(outcome.stdout, stderr, outcome.return_code)
        if calls.searched or calls.hidden_urls:
            secret = encode(_Secret(outcome.stdout, calls.hidden_urls))
            blob = self.turn.sealer.seal(secret, call["id"])
            content = _Sealed(blob, stderr, outcome.return_code)
        return [*calls.blocks, self.result(call, {**msgspec.to_builtins(content), "content": []})]

    def _notes(self, outcome: Outcome) -> str:
        limit = self.turn.config.filter.output_bytes
        cut = prompts.CUT.format(limit=limit) if outcome.cut else ""
        return cut + (prompts.STOPPED.format(limit=outcome.stopped) if outcome.stopped else "")

    def recall(self, exchange: Exchange) -> Answer:
        content = convert(exchange.result, _Result, exchange.path).content
        if isinstance(content, _Failed):
            code = content.error_code
            said = prompts.FAILED.get(code) or prompts.FAILED_OTHERWISE.format(code=code)
            return Answer(said, is_error=True)
        self._history_has_runs = True
        stdout = content.stdout if isinstance(content, _Plain) else self._open(content, exchange)
        parts = [stdout if stdout.strip() else prompts.NOTHING_PRINTED]
        if content.stderr:
            parts.append(prompts.STDERR.format(stderr=content.stderr))
        return Answer("\n".join(parts), is_error=content.return_code != 0)

    def _open(self, content: _Sealed, exchange: Exchange) -> str:
        secret = unseal_as(_Secret, self.turn, content.encrypted_stdout, exchange)
        if secret is None:
            return UNREADABLE
        for name, urls in secret.urls.items():
            if isinstance(tool := self.turn.tool(name), CallableTool):
                tool.shown += urls
        return secret.stdout

    def conclude(self, end: MessageDelta) -> None:
        """Clients expect a container and send its id back. Nothing stands behind it."""
        if self._ran and not end.delta.get("container"):
            expires = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            end.delta["container"] = {"id": new_id(CONTAINER_MARK), "expires_at": expires}

    async def aclose(self) -> None:
        if "_sandbox" in vars(self):
            await self._sandbox.aclose()
