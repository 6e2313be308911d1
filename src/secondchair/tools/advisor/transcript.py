"""The executor's conversation, quoted for the advisor.

Each consultation is a user message that quotes what is new and asks for advice, and the advice is
the assistant's reply. So every prompt extends the last one, and a prompt cache pays only for the
new part.
"""

import re
from collections.abc import Mapping

from secondchair.engine.tool import UNREADABLE, Exchange
from secondchair.tools.advisor.prompts import ASK
from secondchair.wire.blocks import ADVISOR, THINKING, Block, answered_id, blocks_of, text, text_of
from secondchair.wire.codec import Json, encode_sorted

_SPEAKERS = {"user": "user", "assistant": "executor", "system": "instructions"}
_OUR_TAG = re.compile(r"<(?=/?quoted:)")
_TOOL_FIELDS = ("type", "name", "description", "input_schema")


def transcript(prompt: Json, exchanges: Mapping[str, Exchange]) -> list[Json]:
    """The advisor's messages, from the executor's prompt with its unanswered calls."""
    quote = _Quote(prompt)

    # A round's own results were not there yet when the advisor was asked, so they follow it.
    held: list[Block] = []
    for message in prompt["messages"]:
        role, content = message["role"], message.get("content", "")
        if held and _ends_round(role, content):
            quote.results(held, exchanges)
            held = []
        may_answer = role != "assistant" and isinstance(content, list)
        if may_answer and not exchanges.keys().isdisjoint(map(answered_id, content)):
            held += [block for block in content if answered_id(block) in exchanges]
            content = [block for block in content if answered_id(block) not in exchanges]
        quote.section(_SPEAKERS[role], content)
    quote.ask()
    return quote.messages


def _ends_round(role: str, content: str | list[Block]) -> bool:
    """The user's words do too, since an executor may say nothing after a result."""
    if role == "user":
        return not all(map(answered_id, blocks_of(content)))
    return role == "assistant"


class _Quote:
    def __init__(self, prompt: Json) -> None:
        self.messages: list[Json] = []
        self._lines: list[str] = []
        self.section("instructions", prompt.get("system"))
        if tools := prompt.get("tools"):
            shown = [{key: tool[key] for key in _TOOL_FIELDS if key in tool} for tool in tools]
            self.section("tools", _json(shown))
        self._opening = ["\n".join(self._lines)] if self._lines else []

    def section(self, tag: str, content: str | list[Block] | None) -> None:
        if not content:
            return
        if isinstance(content, str):
            self._tagged(tag, content)
            return
        self._lines.append(f"<quoted:{tag}>")
        for block in content:
            if block["type"] == "compaction" and block.get("content") and tag == "executor":
                # The executor no longer sees what came before its summary.
                self.messages, self._lines = [], [*self._opening, f"<quoted:{tag}>"]
            self._block(block)
        self._lines.append(f"</quoted:{tag}>")

    def results(self, results: list[Block], exchanges: Mapping[str, Exchange]) -> None:
        asked: list[Block] = []
        others: list[Block] = []
        for result in results:
            name = exchanges[result["tool_use_id"]].call["name"]
            (asked if name == ADVISOR else others).append(result)
        if asked:
            self.ask()
        advice = [text_of(each["content"]) for each in asked if not each.get("is_error")]
        if answered := [each for each in advice if each.strip() and each != UNREADABLE]:
            self.messages.append({"role": "assistant", "content": [text("\n\n".join(answered))]})
        for result in others:
            self._result(result)

    def ask(self) -> None:
        self._attach(text(ASK))

    def _block(self, block: Block) -> None:
        kind = block["type"]
        if kind == "text":
            self._lines.append(_defused(block["text"]))
        elif kind == "tool_result":
            self._result(block)
        elif kind in ("tool_use", "server_tool_use"):
            self._tagged("tool_call", f"id: {block['id']}\n{block['name']} {_json(block['input'])}")
        elif kind == "image":
            self._attach({"type": kind, "source": block["source"]})
        elif kind == "document":
            self._document(block)
        elif kind == "search_result":
            passages = "\n".join(part["text"] for part in block["content"])
            self._tagged(kind, f"{block['title']}\n{block['source']}\n{passages}")
        elif kind == "compaction":
            self._tagged("summary_of_earlier_turns", block.get("content") or "")
        elif kind == "web_fetch_tool_result" and (page := _fetched(block)):
            self._document(page)
        elif kind not in THINKING:
            self._tagged("block", _json(_readable(block)))

    def _result(self, result: Block) -> None:
        tag = "tool_error" if result.get("is_error") else "tool_result"
        self._lines.append(f"<quoted:{tag}>\nid: {_defused(result['tool_use_id'])}")
        if isinstance(content := result.get("content"), str):
            self._lines.append(_defused(content))
        else:
            for inner in content or ():
                self._block(inner)
        self._lines.append(f"</quoted:{tag}>")

    def _document(self, document: Block) -> None:
        source = document["source"]
        self._lines.append("<quoted:document>")
        for field in ("title", "context"):
            if document.get(field):
                self._lines.append(_defused(f"{field}: {document[field]}"))
        if source["type"] == "text":
            self._lines.append(_defused(source.get("data", "")))
        elif source["type"] == "content":
            for inner in blocks_of(source.get("content")):
                self._block(inner)
        else:
            self._attach({"type": "document", "source": source})
        self._lines.append("</quoted:document>")

    def _tagged(self, tag: str, quoted: str) -> None:
        self._lines += f"<quoted:{tag}>", _defused(quoted), f"</quoted:{tag}>"

    def _attach(self, block: Block) -> None:
        if not self.messages or self.messages[-1]["role"] != "user":
            self.messages.append({"role": "user", "content": []})
        content = self.messages[-1]["content"]
        if self._lines:
            content.append(text("\n".join(self._lines)))
            self._lines = []
        content.append(block)


def _defused(quoted: str) -> str:
    """Quoted text can never close a tag of ours, and so pose as another speaker."""
    forged = "<" in quoted and "quoted:" in quoted  # The first search is far the quicker.
    return _OUR_TAG.sub("&lt;", quoted) if forged else quoted


def _fetched(result: Block) -> Block | None:
    """The page in a native fetch's result, which may be a PDF."""
    match result["content"]:
        case {"content": {"source": {"type": "text" | "base64", "data": str()}} as page}:
            return dict(page)
    return None


def _json(value: object) -> str:
    return encode_sorted(value).decode()


def _readable(value: object) -> object:
    """Without ciphertext, which costs tokens, and without what clients add or move."""
    if isinstance(value, list):
        return [_readable(each) for each in value]
    if isinstance(value, dict):
        return {
            key: _readable(each)
            for key, each in value.items()
            if each is not None and key != "cache_control" and not key.startswith("encrypted_")
        }
    return value
