"""A self-hosted gateway that speaks the Claude Messages API."""

__version__ = "0.1.0"
