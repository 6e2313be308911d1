"""Dated facts about models, platforms and features."""

from secondchair.catalog.model import Model

__all__ = ["Model"]
