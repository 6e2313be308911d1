"""Model platforms. Each kind is one module, imported only if the configuration uses it."""

from pkgutil import resolve_name

from secondchair.catalog import Catalog
from secondchair.config.upstreams import UpstreamSettings
from secondchair.upstreams.base import Upstream

KINDS = {
    "anthropic": "secondchair.upstreams.anthropic:Anthropic",
    "aws": "secondchair.upstreams.aws:Aws",
    "bedrock": "secondchair.upstreams.bedrock:Bedrock",
    "foundry": "secondchair.upstreams.foundry:Foundry",
    "openai": "secondchair.upstreams.openai:OpenAI",
    "scripted": "secondchair.upstreams.scripted:Scripted",
    "vertex": "secondchair.upstreams.vertex:Vertex",
}


def open_upstream(name: str, settings: UpstreamSettings, catalog: Catalog) -> Upstream:
    upstream: Upstream = resolve_name(KINDS[settings.kind])(name, settings, catalog)
    return upstream
