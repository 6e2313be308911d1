"""Fields that a server may refuse, and that a request can do without."""

import re

from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError

# The cap is more than the model can write, or than the prompt leaves room for. Without it the
# server stops at its own limit, which is then the lower of the two.
_CAP_TOO_HIGH = re.compile(
    r"tokens'? is too large|cannot be greater than max_model_len"
    r"|[1-9]\d* (output tokens|(in|tokens for) the completion)"
)
_NO_EFFORT = re.compile(r"reasoning[._ ](effort|value)|does not support thinking")
_DISPENSABLE = {
    "max_tokens": _CAP_TOO_HIGH,
    "max_completion_tokens": _CAP_TOO_HIGH,
    "reasoning_effort": _NO_EFFORT,
}


def dispensable_field(error: ApiError, body: Json) -> str | None:
    """The field that the server refused, if the request means the same without it.

    No server says beforehand what a model's limits are, or whether it reasons.
    """
    if error.status == 400:
        for field, refusal in _DISPENSABLE.items():
            if field in body and refusal.search(error.message):
                return field
    return None
