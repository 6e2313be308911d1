"""Search providers. A new one is `name.py` here, with a class `Name`, and a name in `[search]`."""

from pkgutil import resolve_name

from secondchair.config.root import Config
from secondchair.web.providers.base import Provider


def open_provider(config: Config) -> Provider | None:
    """Only the chosen one is imported."""
    if config.search is None:
        return None
    name = config.search.provider
    provider: Provider = resolve_name(f"{__name__}.{name}:{name.title()}")(config)
    return provider
