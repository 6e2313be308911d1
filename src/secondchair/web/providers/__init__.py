"""Search providers. A new one is a file here, a line below, and its name in `SearchSettings`."""

from pkgutil import resolve_name

from secondchair.config.root import Config
from secondchair.web.providers.base import Provider

PROVIDERS = {
    "searxng": "secondchair.web.providers.searxng:Searxng",
    "brave": "secondchair.web.providers.brave:Brave",
    "tavily": "secondchair.web.providers.tavily:Tavily",
    "exa": "secondchair.web.providers.exa:Exa",
    "folder": "secondchair.web.providers.folder:Folder",
}


def open_provider(config: Config) -> Provider | None:
    if config.search is None:
        return None
    provider: Provider = resolve_name(PROVIDERS[config.search.provider])(config)
    return provider
