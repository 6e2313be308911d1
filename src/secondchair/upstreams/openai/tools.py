"""Tool definitions as functions. The server has no deferred tools, so loading happens here."""

import hashlib
import re

from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json, encode_sorted
from secondchair.wire.errors import Path, invalid

_is_function_name = re.compile(r"[a-zA-Z0-9_-]{1,64}").fullmatch
_LONGEST_CALL_ID = 40
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}


def function_name(name: str) -> str:
    """OpenAI allows 64 characters, which the names of MCP tools often pass."""
    if _is_function_name(name):
        return name
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name[:55]) + "_" + _digest(name)[:8]


def call_id(given: str) -> str:
    return given if len(given) <= _LONGEST_CALL_ID else "call_" + _digest(given)[:24]


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode()).hexdigest()


class Toolbox:
    """The tools that the model can call at one point in the conversation."""

    def __init__(self, declared: list[Json]) -> None:
        self._known: dict[str, Json] = {}
        self._loaded: dict[str, Json] = {}
        for index, tool in enumerate(declared):
            name = self._declare(tool, ("tools", index))
            if not tool.get("defer_loading"):
                self.load(name)

    def _declare(self, tool: Json, path: Path) -> str:
        if tool.get("type") not in (None, "custom"):
            raise invalid(
                [*path, "type"],
                f"only Claude models know the tool {tool['type']}, and this model is served by an"
                " OpenAI-compatible upstream. Define it as a custom tool, with an input_schema.",
            )
        if "direct" not in (tool.get("allowed_callers") or ["direct"]):
            raise invalid(
                [*path, "allowed_callers"], 'this upstream calls tools directly only. Add "direct".'
            )
        if not tool.get("name") or not isinstance(tool.get("input_schema"), dict):
            raise invalid(path, "a custom tool needs a name and an input_schema object.")
        name: str = tool["name"]
        self._known[name] = _function(tool)
        return name

    def load(self, name: str) -> None:
        if name not in self._known:
            raise invalid(["tools"], f"the tool {name!r} is referred to but not defined. Add it.")
        self._loaded[name] = self._known[name]

    def change(self, block: Block) -> str:
        """Follow a `tool_addition` or a `tool_removal`. Returns what to tell the model."""
        tool = block["tool"]
        name = tool.get("name") or ""
        if block["type"] == "tool_removal":
            self._loaded.pop(name, None)
            return f"The tool {function_name(name)} is no longer available."
        if definition := tool.get("definition"):
            name = self._declare(definition, ["messages", "tool_addition"])
        return self.reveal(name)

    def reveal(self, name: str) -> str:
        self.load(name)
        return f"The tool {function_name(name)} is now available."

    def names(self) -> dict[str, str]:
        """From each function's name back to its tool's."""
        return {tool["function"]["name"]: name for name, tool in self._known.items()}

    def fields(self, choice: Json, is_openai: bool) -> Json:
        """`tools` and what steers them.

        llama.cpp ignores a named choice and Ollama ignores every choice, so for servers other than
        OpenAI a tool that may not be called is not offered.
        """
        kind = choice.get("type", "auto")
        if kind not in _CHOICES:
            raise invalid(["tool_choice", "type"], f"use one of {', '.join(_CHOICES)}.")
        chosen: str | Json = _CHOICES[kind]
        if kind == "tool":
            self.load(name := choice.get("name") or "")
            if is_openai:
                chosen = {"type": "function", "function": {"name": function_name(name)}}
            else:
                self._loaded = {name: self._loaded[name]}
        if kind == "any" and not self._loaded:
            raise invalid(["tool_choice"], "there is no tool to call. Add one, or use auto.")
        if not self._loaded or (kind == "none" and not is_openai):
            return {}
        fields: Json = {"tools": list(self._loaded.values()), "tool_choice": chosen}
        if choice.get("disable_parallel_tool_use"):
            fields["parallel_tool_calls"] = False
        return fields


def _function(tool: Json) -> Json:
    schema, description = tool["input_schema"], tool.get("description") or ""
    if examples := tool.get("input_examples"):
        description += f"\n\nExample inputs: {encode_sorted(examples).decode()}"
    function = {
        "name": function_name(tool["name"]),
        "description": description,
        # OpenAI refuses an object schema that lacks the key.
        "parameters": schema if "properties" in schema else {**schema, "properties": {}},
    }
    if tool.get("strict"):
        function["strict"] = True
    return {"type": "function", "function": function}
