"""A stand-in for a model, for demos and tests. Its reply depends on the request alone."""

from secondchair.upstreams.scripted.upstream import Scripted

__all__ = ["Scripted"]
