"""The executor sees each tool that runs here as a custom tool of the same name."""

from collections.abc import Callable, Mapping

from secondchair.engine.tool import ServerTool
from secondchair.wire.blocks import Block, text
from secondchair.wire.codec import Json

_KEPT = ("cache_control", "defer_loading")


class StandIns:
    def __init__(self, local: Mapping[str, Json], tool: Callable[[str], ServerTool]) -> None:
        self._local = local
        self._tool = tool

    def in_tools(self, declared: list[Json]) -> list[Json]:
        if not self._local:
            return declared
        tools = [self._replace(definition) for definition in declared]
        # Code execution comes with filtering, and has no definition of its own.
        tools += (self._tool(name).stand_in() for name, each in self._local.items() if not each)
        return [tool for tool in tools if tool is not None]

    def in_block(self, block: Block) -> Block:
        """Tools can also be defined inside messages."""
        if block["type"] == "compaction" and block.get("tool_changes"):
            return {**block, "tool_changes": [*map(self.in_block, block["tool_changes"])]}
        if block["type"] == "tool_addition" and (declared := block["tool"].get("definition")):
            if stand_in := self._replace(declared):
                return {**block, "tool": {**block["tool"], "definition": stand_in}}
            return text(f"The {declared['name']} function can now be called from code.")
        return block

    def _replace(self, definition: Json) -> Json | None:
        name = definition.get("name", "")
        if name not in self._local or definition.get("type") in (None, "custom"):
            return definition
        stand_in = self._tool(name).stand_in()
        kept = {key: definition[key] for key in _KEPT if definition.get(key)}
        return stand_in and {**stand_in, **kept}
