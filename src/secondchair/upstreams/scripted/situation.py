"""Where a conversation stands, as far as a rule can ask."""

from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from secondchair.wire.blocks import ADVISOR, Block, blocks_of, text_of
from secondchair.wire.codec import Json


class Situation(Struct, frozen=True):
    model: str
    prompt: str
    """What the user last wrote, tool results apart."""
    offered: dict[str, str]
    """The description of each tool that `tool_choice` lets the model call."""
    forced: bool
    called: list[str]
    """The tools called since the prompt."""
    answered: list[str]
    """The tools whose results end the conversation."""
    result: str
    """The text of those results."""
    advice: str
    """The advisor's latest result, from this turn or an earlier one."""

    @classmethod
    def of(cls, model: str, body: Json) -> Situation:
        prompt, calls, results = "", dict[str, str](), list[Block]()
        advice, tools = "", list(body.get("tools") or ())
        for role, messages in groupby(body["messages"], itemgetter("role")):
            blocks = [block for message in messages for block in blocks_of(message.get("content"))]
            for block in blocks:
                if block["type"] == "tool_use":
                    calls[block["id"]] = block["name"]
                elif block["type"] == "tool_result" and calls.get(block["tool_use_id"]) == ADVISOR:
                    advice = _readable(block)
                elif block["type"] == "tool_addition" and block["tool"].get("definition"):
                    tools.append(block["tool"]["definition"])
            if role == "user":
                results = [block for block in blocks if block["type"] == "tool_result"]
                if not results:
                    prompt, calls = text_of(blocks), {}

        choice = body.get("tool_choice") or {"type": "auto"}
        offered = {
            tool["name"]: tool.get("description") or ""
            for tool in tools
            if tool.get("name")
            and choice["type"] != "none"
            and choice.get("name") in (None, tool["name"])
        }
        return cls(
            model=model,
            prompt=prompt,
            offered=offered,
            forced=choice["type"] in ("any", "tool"),
            called=list(calls.values()),
            answered=[calls.get(each["tool_use_id"], "") for each in results],
            result="\n".join(map(_readable, results)),
            advice=advice,
        )


def _readable(block: Block) -> str:
    match block:
        case {"type": "text", "text": text} | {"source": {"type": "text", "data": text}}:
            return str(text)
        case {"type": "search_result"}:
            return f"{block['title']} ({block['source']})\n{text_of(block['content'])}"
        case {"type": "tool_result", "content": content} | {"source": {"content": content}}:
            return "\n".join(map(_readable, blocks_of(content)))
    return ""
