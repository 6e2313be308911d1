"""The retention policy inside the official SDK, for teams that run no gateway."""

from secondchair.guard.advice import advice_text
from secondchair.guard.middleware import Guard, RetentionError
from secondchair.policy.finding import Finding

__all__ = ["Finding", "Guard", "RetentionError", "advice_text"]
