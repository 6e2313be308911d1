"""Dated facts about models, platforms and features."""

from secondchair.catalog.facts import Feature, Platform
from secondchair.catalog.index import Catalog, family
from secondchair.catalog.load import load_catalog
from secondchair.catalog.model import Model

__all__ = ["Catalog", "Feature", "Model", "Platform", "family", "load_catalog"]
