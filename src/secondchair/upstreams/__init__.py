"""Model platforms. Each kind is one module, imported only if the configuration uses it."""

from secondchair import registry
from secondchair.catalog import Catalog
from secondchair.config.upstreams import UpstreamSettings
from secondchair.upstreams.base import Upstream


def open_upstream(name: str, settings: UpstreamSettings, catalog: Catalog) -> Upstream:
    build = registry.load(registry.UPSTREAMS[settings.kind].implementation)
    upstream: Upstream = build(name, settings, catalog)
    return upstream
