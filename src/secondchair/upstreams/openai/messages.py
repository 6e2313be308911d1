"""A conversation as chat messages.

Each turn is translated from itself alone, so a longer conversation gives a longer prompt with the
same beginning, which is what the servers' prompt caches need.
"""

import re
from itertools import groupby
from operator import itemgetter

from secondchair.upstreams.openai.tools import Toolbox, call_id, function_name
from secondchair.wire.blocks import Block, answered_id, blocks_of
from secondchair.wire.codec import Json, encode_sorted
from secondchair.wire.errors import invalid
from secondchair.wire.record import Record

Part = str | Json
"""Text, or a content part that holds an image or a file."""

_is_plain_name = re.compile(r"[a-z_]{1,48}").fullmatch


def reportable(name: str) -> str:
    """A client's name for a field or a type, if it can stand in a header and in the ledger."""
    return name if _is_plain_name(name) else "unknown"


class Conversation:
    def __init__(self, body: Json, toolbox: Toolbox, record: Record, is_openai: bool) -> None:
        self._toolbox = toolbox
        self._changed = record.changed
        self._is_openai = is_openai
        self._unsent: list[Part] = []
        """The user message being gathered. Many chat templates refuse two in a row."""
        self._last_calls: list[Json] = []
        self.messages: list[Json] = []
        if system := _joined(self._parts(body.get("system"))):
            self.messages.append({"role": "system", "content": system})
        self._kept = len(self.messages)

        add = {"user": self._user, "assistant": self._assistant, "system": self._system}
        for role, messages in groupby(_in_force(body["messages"]), itemgetter("role")):
            add[role]([block for each in messages for block in blocks_of(each.get("content"))])
        self._end_user_message()

    def _end_user_message(self) -> None:
        if not self._unsent:
            return
        parts, self._unsent = self._unsent, []
        if dict in map(type, parts):
            content = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
            self.messages.append({"role": "user", "content": content})
        else:
            self.messages.append({"role": "user", "content": _joined(parts)})

    def _user(self, blocks: list[Block]) -> None:
        if len(self._last_calls) > 1:
            # Most chat templates show no ids, so the model pairs results with calls by position.
            places = {call["id"]: place for place, call in enumerate(self._last_calls)}
            blocks.sort(key=lambda block: places.get(call_id(answered_id(block)), len(places)))
            self._last_calls = []
        for block in blocks:
            if block["type"] == "tool_result":
                self._result(block)
            else:
                self._unsent += self._block(block)

    def _result(self, block: Block) -> None:
        """A tool message holds only text, so its media open the user message that follows."""
        parts, answered = self._parts(block.get("content")), call_id(block["tool_use_id"])
        if media := [part for part in parts if isinstance(part, dict)]:
            self._unsent += f"Attached to the result of call {answered}:", *media
            parts.append("[The attachments follow in the next user message.]")
        content = _joined(parts)
        if block.get("is_error") or block.get("status") == "failed":
            content = f"Error: {content}"
        self.messages.append({"role": "tool", "tool_call_id": answered, "content": content})

    def _system(self, blocks: list[Block]) -> None:
        parts = self._parts(blocks)
        if any(isinstance(part, dict) for part in parts):
            raise invalid(["messages"], "a system message holds only text. Move its attachments.")
        if not (said := _joined(parts)):
            return
        if self._is_openai:
            self._end_user_message()
            self.messages.append({"role": "system", "content": said})
        else:  # Qwen's template, among others, fails on a system message that is not the first.
            self._unsent.append(f"<system>\n{said}\n</system>")
            self._changed("system message sent as user text")

    def _assistant(self, blocks: list[Block]) -> None:
        texts: list[str] = []
        thoughts: list[str] = []
        calls: list[Json] = []
        for block in blocks:
            kind = block["type"]
            if kind == "text":
                texts.append(block["text"])
            elif kind == "tool_use":
                calls.append(_call(block))
            elif kind == "thinking" and not self._is_openai:
                thoughts.append(block["thinking"])
            elif kind == "compaction" and block.get("content"):
                texts, thoughts, calls = [], [], []
                self._start_again(block)
            else:
                self._changed(f"{reportable(kind)} block removed")
        message: Json = {"role": "assistant", "content": "".join(texts)}
        if reasoning := thoughts and "\n\n".join(filter(None, thoughts)):
            # vLLM and Ollama read the first name, llama.cpp the second.
            message["reasoning"] = message["reasoning_content"] = reasoning
        if calls:
            message["tool_calls"] = self._last_calls = calls
        if calls or message["content"]:
            self._end_user_message()
            self.messages.append(message)

    def _start_again(self, compaction: Block) -> None:
        """A summary stands for everything before it."""
        del self.messages[self._kept :]
        self._unsent = [f"<summary>\n{compaction['content']}\n</summary>"]
        self._unsent += self._parts(compaction.get("tool_changes"))

    def _parts(self, content: str | list[Block] | None) -> list[Part]:
        if isinstance(content, str):
            return [content]
        return [part for block in content or () for part in self._block(block)]

    def _block(self, block: Block) -> list[Part]:
        kind = block["type"]
        if kind == "text":
            return [block["text"]]
        if kind == "image":
            return [self._image(block["source"])]
        if kind in ("document", "search_result"):
            return self._labelled(block)
        if kind == "tool_reference":
            return [self._toolbox.reveal(str(block.get("tool_name")))]
        if kind in ("tool_addition", "tool_removal"):
            return [self._toolbox.change(block)]
        return [self._left_out(f"{reportable(kind)} block")]

    def _image(self, source: Json) -> Part:
        if source["type"] not in ("base64", "url"):
            return self._left_out("stored image")
        url = source.get("url", "") if source["type"] == "url" else _data_url(source)
        return {"type": "image_url", "image_url": {"url": url}}

    def _labelled(self, block: Block) -> list[Part]:
        kind = block["type"]
        if isinstance(citations := block.get("citations"), dict) and citations.get("enabled"):
            self._changed("citations turned off")
        labels = ("source", "title") if kind == "search_result" else ("title", "context")
        head = "".join(f"\n{label}: {block[label]}" for label in labels if block.get(label))
        if kind == "search_result":
            inside = self._parts(block["content"])
        else:
            inside = self._document(block["source"])
        return [f"<{kind}>{head}", *inside, f"</{kind}>"]

    def _document(self, source: Json) -> list[Part]:
        if source["type"] == "text":
            return [source.get("data", "")]
        if source["type"] == "content":
            return self._parts(source.get("content"))
        if source["type"] == "base64" and self._is_openai:
            file = {"filename": "document.pdf", "file_data": _data_url(source)}
            return [{"type": "file", "file": file}]
        return [self._left_out("stored file" if source["type"] == "file" else "PDF")]

    def _left_out(self, what: str) -> str:
        """The model is told too, so that it says what it lacks and does not make it up."""
        self._changed(f"{what} replaced by a note")
        return f"[The {what} that was here cannot be shown to you. Say so if it matters.]"


def _in_force(messages: list[Json]) -> list[Json]:
    """Without the system messages that a later user message has cleared."""
    users = (n for n in reversed(range(len(messages))) if messages[n]["role"] == "user")
    last_user = next(users, 0)
    earlier = [
        _cleared(each) if each.get("clear_at") == "next_user_message" else each
        for each in messages[:last_user]
    ]
    return earlier + messages[last_user:]


def _cleared(message: Json) -> Json:
    lasting = [block for block in blocks_of(message.get("content")) if block["type"] != "text"]
    return {**message, "content": lasting}


def _call(block: Block) -> Json:
    # Sorted, since clients reorder keys and the prompt must not change.
    arguments = encode_sorted(block["input"]).decode()
    function = {"name": function_name(block["name"]), "arguments": arguments}
    return {"id": call_id(block["id"]), "type": "function", "function": function}


def _joined(parts: list[Part]) -> str:
    return "\n\n".join([part for part in parts if part and isinstance(part, str)])


def _data_url(source: Json) -> str:
    return f"data:{source.get('media_type', '')};base64,{source.get('data', '')}"
