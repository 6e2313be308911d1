"""Search providers. `secondchair.registry` lists them."""

from secondchair import registry
from secondchair.config.root import Config
from secondchair.web.providers.base import Provider


def open_provider(config: Config) -> Provider | None:
    """Only the chosen one is imported."""
    if config.search is None:
        return None
    provider: Provider = registry.load(registry.SEARCH_PROVIDERS[config.search.provider])(config)
    return provider
