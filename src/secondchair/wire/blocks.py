"""Content blocks and the ids that tie calls to results.

Blocks stay JSON objects, so that types and fields newer than this code pass through in order.
"""

import os
import re

from secondchair.registry import SERVER_TOOLS
from secondchair.wire.codec import Json

Block = Json

ADVISOR = "advisor"
WEB_SEARCH = "web_search"
WEB_FETCH = "web_fetch"
CODE_EXECUTION = "code_execution"

NO_INPUT = {"type": "object", "properties": {}}
THINKING = ("thinking", "redacted_thinking")

# The result block of each server tool that can run here.
RESULT_TYPES = {f"{name}_tool_result": name for name in SERVER_TOOLS}

# What we make carries a mark, so a later turn knows it without any state. These are stored formats.
CALL_MARK = "srvtoolu_sc_"
CONTAINER_MARK = "container_sc_"
SEAL_MARK = "sc1."

CLIENT_CALL_ID = r"^[a-zA-Z0-9_-]+\Z"
is_client_call_id = re.compile(CLIENT_CALL_ID).match


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def is_ours(value: object) -> bool:
    """Whether a call id, a container id or a sealed blob was made by a secondchair gateway."""
    return isinstance(value, str) and value.startswith((CALL_MARK, CONTAINER_MARK, SEAL_MARK))


def portable_id(call_id: str) -> str:
    """A client call's id in the alphabet that Claude accepts; the same on every turn."""
    if is_client_call_id(call_id):
        return call_id
    import hashlib  # Slow to load, and `check` never gets here.

    return "toolu_" + hashlib.sha256(call_id.encode()).hexdigest()[:24]


def text(value: str) -> Block:
    return {"type": "text", "text": value}


def blocks_of(content: str | list[Block] | None) -> list[Block]:
    """Content as a list, whichever way it was written."""
    if isinstance(content, str):
        return [text(content)] if content else []
    return content or []


def text_of(content: str | list[Block] | None) -> str:
    return "".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def answered_id(block: Block) -> str:
    """The id of the call that a `tool_result` answers. Empty for any other block."""
    return block["tool_use_id"] if block["type"] == "tool_result" else ""


def from_code(block: Block) -> bool:
    """Whether filter code, and not the model, made this call or asked for this result."""
    caller = block.get("caller")
    return isinstance(caller, dict) and caller.get("type") != "direct"


def error_code(result: Block) -> str | None:
    """The code of a server tool's in-band error, if the result is one."""
    content = result.get("content")
    return content.get("error_code") if isinstance(content, dict) else None


def holds_our_blob(result: Block) -> bool:
    """Whether a server tool's result has content that a secondchair gateway sealed."""
    content = result["content"]
    return any(
        is_ours(part.get("encrypted_content") or part.get("encrypted_stdout"))
        for part in (content if isinstance(content, list) else [content])
    )


def without_thinking(messages: list[Json]) -> list[Json]:
    kept = []
    for message in messages:
        content = blocks_of(message.get("content"))
        if any(block["type"] in THINKING for block in content):
            if content := [block for block in content if block["type"] not in THINKING]:
                kept.append({**message, "content": content})
        else:
            kept.append(message)
    return kept
