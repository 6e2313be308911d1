"""Settings: `secondchair.toml` as frozen, typed values. One file per part of the product."""

from secondchair.config.file import load, parse
from secondchair.config.root import Config

__all__ = ["Config", "load", "parse"]
