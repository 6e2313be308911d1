"""A self-hosted gateway that speaks the Claude Messages API."""

__version__ = "0.2.0"
