"""An ordinary streaming client, which prints what it gets."""

import re

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from rich.text import Text

from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.blocks import Block, error_code, from_code
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError
from secondchair.wire.events import BlockDelta, BlockStart, BlockStop, Event, read_event
from secondchair.wire.fold import Fold
from secondchair.wire.sse import SseParser

_MARGIN = 12
_WIDTH = 96


class Client:
    def __init__(self, url: str) -> None:
        self.console = Console(highlight=False, markup=False, soft_wrap=True)
        self._session = aiohttp.ClientSession(url)
        self._column = 0

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    def heading(self, title: str) -> None:
        self.console.print(f"\n{title}", style="bold")

    def say(self, speaker: str, words: str, style: str = "") -> None:
        self._begin(speaker)
        self._write(words, style)
        self.console.print()

    async def ask(self, model: str, messages: list[Json], tools: list[Json]) -> Json:
        """The reply, or nothing if the request was refused."""
        self.say("user", messages[-1]["content"])
        body = {"model": model, "max_tokens": 1024, "stream": True, "messages": messages}
        advised = any(tool["name"] == "advisor" for tool in tools)
        headers = {"anthropic-beta": ADVISOR_BETA} if advised else {}
        async with self._session.post(
            "/v1/messages", json={**body, "tools": tools}, headers=headers
        ) as response:
            if response.status != 200:
                error = ApiError.from_envelope(await response.read(), response.status)
                self.say(f"HTTP {error.status}", error.message, "red")
                return {}
            parser, reply = SseParser(), Fold()
            async for chunk in response.content.iter_any():
                for event in filter(None, map(read_event, parser.feed(chunk))):
                    reply.add([event])
                    self._show(event, reply.message["content"])
        return reply.message

    def _show(self, event: Event, content: list[Block]) -> None:
        match event:
            case BlockStart(_, {"type": "text"}):
                self._begin("executor")
            case BlockDelta(_, {"text": words}):
                self._write(words.replace("\n", " "))
            case BlockStop() if content[-1]["type"] == "text":
                self.console.print()
            case BlockStop():
                self._show_block(content[-1])

    def _show_block(self, block: Block) -> None:
        match block:
            case {"type": "server_tool_use", "input": {"code": code}}:
                self.say("code", code, "magenta")
            case {"type": "server_tool_use", "input": {"query": query}} if from_code(block):
                self.say("search", query, "cyan")
            case {"content": {"type": "advisor_result", "text": advice}}:
                self.say("advisor", advice, "cyan")
            case {"content": {"type": "advisor_redacted_result", "encrypted_content": blob}}:
                self.say("advisor", f"sealed: {blob[:44]}...", "cyan")
            case {"type": "web_search_tool_result", "content": [*hits]}:
                self.say("found", ", ".join(hit["title"] for hit in hits), "cyan")
            case {"content": _} if code := error_code(block):
                self.say(block["type"].removesuffix("_tool_result"), f"error: {code}", "yellow")

    def _begin(self, speaker: str) -> None:
        self.console.print(f"  {speaker}".ljust(_MARGIN), style="dim", end="")
        self._column = _MARGIN

    def _write(self, words: str, style: str = "") -> None:
        """Wraps as it goes, since streamed text has no end yet."""
        line, width = Text(style=style), min(self.console.width, _WIDTH)
        for word in re.findall(r"\n| *[^ \n]+ ?", words):
            if word == "\n" or self._column + len(word) > width:
                line.append("\n" + " " * _MARGIN)
                self._column = _MARGIN
            line.append(word.strip("\n"))
            self._column += len(word.strip("\n"))
        self.console.print(line, end="")

    async def metric(self, name: str) -> dict[str, float]:
        """The samples of one of the gateway's metrics, by their labels' values."""
        async with self._session.get("/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        samples = (each for family in families for each in family.samples if each.name == name)
        return {",".join(each.labels.values()): each.value for each in samples}
