"""The web calls that one run makes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from secondchair.engine.turn import Turn
from secondchair.policy.uses import CODE_CALLER
from secondchair.tools.callable import CallableTool, Performed
from secondchair.wire.blocks import CALL_MARK, WEB_SEARCH, Block, error_code, new_id
from secondchair.wire.codec import Json, encode

_MAX_ARGUMENT_CHARS = 10_000
_OLD_CALLER = "code_execution_20250825"
# The interpreter starts a function of ours at once, and dies if a later run awaits the result. A
# coroutine of its own starts when it is awaited, as in Python.
_COROUTINE = "async def {name}(*given, **fields):\n    return await _{name}(*given, **fields)"


def coroutines(turn: Turn) -> dict[str, str]:
    """By name: the source of each function through which a program reaches `Calls.functions`."""
    return {tool.name: _COROUTINE.format(name=tool.name) for tool in _callable_by_code(turn)}


class Calls:
    def __init__(self, turn: Turn, run_id: str) -> None:
        self._turn = turn
        self._run_id = run_id
        self._made: list[tuple[CallableTool, Block, asyncio.Task[Performed]]] = []
        self._over = False
        self.chars_read = 0
        self.blocks: list[Block] = []
        """Once closed: each call that the client is shown, and its result."""
        self.hidden_urls: dict[str, list[str]] = {}
        """Once closed: by tool, those that the blocks do not show."""

    @property
    def searched(self) -> bool:
        return any(tool.name == WEB_SEARCH for tool, _, _ in self._made)

    def functions(self) -> dict[str, Callable[..., Awaitable[str]]]:
        tools = _callable_by_code(self._turn)
        return {f"_{tool.name}": partial(self._call, tool) for tool in tools}

    async def _call(self, tool: CallableTool, given: object = None, /, **fields: object) -> str:
        name, field, limit = tool.name, tool.FIELD, self._turn.config.filter.max_calls
        # Models also write web_search("...") and web_search(query="..."), and mean the same.
        argument = given.get(field) if isinstance(given, dict) else fields.get(field, given)
        if not isinstance(argument, str) or len(argument) > _MAX_ARGUMENT_CHARS:
            raise TypeError(f'{name}() takes one dict, {{"{field}": <a short str>}}')
        if self._over or len(self._made) >= limit:
            raise RuntimeError(f"a run may make {limit} web calls, and this one has made them")
        old = _code_callers(tool.definition) == [_OLD_CALLER]
        call = {
            "type": "server_tool_use",
            "id": new_id(CALL_MARK),
            "name": name,
            "input": {field: argument},
            "caller": {"type": _OLD_CALLER if old else CODE_CALLER, "tool_id": self._run_id},
        }
        task = asyncio.create_task(self._perform(tool, call))
        self._made.append((tool, call, task))
        # With the spaces that `json.dumps` puts after commas and colons.
        value = msgspec.json.format(encode((await task).value), indent=0).decode()
        self.chars_read += len(value)
        return value

    async def _perform(self, tool: CallableTool, call: Block) -> Performed:
        with self._turn.running(tool.name) as run:
            performed = await tool.perform(call, run)
            run.outcome = error_code(performed.result) or "ok"
            return performed
        return _unavailable(tool, call)  # `running` has logged a crash

    async def note_printed(self, printed: str) -> None:
        """The model has read these links, so a later turn may fetch them too."""
        for tool in _callable_by_code(self._turn):
            if urls := await tool.printed_links(printed):
                self.hidden_urls.setdefault(tool.name, []).extend(urls)

    async def aclose(self) -> None:
        """Stop the calls that the program did not wait for. They too get a result."""
        self._over = True
        if unfinished := [task for _, _, task in self._made if task.cancel()]:
            await asyncio.wait(unfinished)
        for tool, call, task in self._made:
            performed = _unavailable(tool, call) if task.cancelled() else task.result()
            if (tool.definition or {}).get("response_inclusion") != "excluded":
                self.blocks += call, performed.result
            elif urls := [url for url in performed.urls if url != call["input"].get("url")]:
                self.hidden_urls.setdefault(tool.name, []).extend(urls)


def _callable_by_code(turn: Turn) -> list[CallableTool]:
    tools = (tool for tool in turn.tools.values() if isinstance(tool, CallableTool))
    return [tool for tool in tools if _code_callers(tool.definition)]


def _code_callers(definition: Json | None) -> list[str]:
    return (
        [each for each in definition["allowed_callers"] if each != "direct"] if definition else []
    )


def _unavailable(tool: CallableTool, call: Block) -> Performed:
    result = tool.error(call, "unavailable")
    return Performed(result, result["content"])
