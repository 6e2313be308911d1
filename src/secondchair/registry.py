"""Every upstream, search provider and server tool. To add one, write its file and a line here.

A line names a class as `module:Class` within this package, for `load` to import when it is needed.
What a line leaves out has the cautious default. See "Extending it" in docs/architecture.md.
"""

from importlib import import_module
from typing import Any

from msgspec import Struct


class Upstream(Struct, frozen=True):
    """Unless the catalog says more, a third party with no tools and no retention terms."""

    implementation: str
    settings: str = "config.upstreams:HttpSettings"
    """The class of its `[upstreams.NAME]` table."""


class Tool(Struct, frozen=True):
    implementation: str
    types: tuple[str, ...] = ()
    """The versions that a request may declare, such as `clock_20270102`, if the catalog has no row
    for the tool. Default: its bare name."""
    needs_allow: bool = True
    """Whether it runs only under `standard` or where `allow` names it. It must, if it sends data
    anywhere that the policy does not check."""


UPSTREAMS = {
    "anthropic": Upstream("upstreams.anthropic:Anthropic", "config.upstreams:AnthropicSettings"),
    "aws": Upstream("upstreams.aws:Aws", "config.clouds:AwsSettings"),
    "bedrock": Upstream("upstreams.bedrock:Bedrock", "config.clouds:BedrockSettings"),
    "foundry": Upstream("upstreams.foundry:Foundry", "config.clouds:FoundrySettings"),
    "openai": Upstream("upstreams.openai:OpenAI", "config.upstreams:OpenAISettings"),
    "scripted": Upstream("upstreams.scripted:Scripted", "config.upstreams:ScriptedSettings"),
    "vertex": Upstream("upstreams.vertex:Vertex", "config.clouds:VertexSettings"),
}

SEARCH_PROVIDERS = {
    "searxng": "web.providers.searxng:Searxng",
    "brave": "web.providers.brave:Brave",
    "tavily": "web.providers.tavily:Tavily",
    "exa": "web.providers.exa:Exa",
    "folder": "web.providers.folder:Folder",
}

SERVER_TOOLS = {
    "advisor": Tool("tools.advisor:Advisor", needs_allow=False),
    "web_search": Tool("tools.web.search:WebSearch", needs_allow=False),
    "web_fetch": Tool("tools.web.fetch:WebFetch", needs_allow=False),
    "code_execution": Tool("tools.code_execution:CodeExecution", needs_allow=False),
}


def load(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(f"secondchair.{module}"), name)
