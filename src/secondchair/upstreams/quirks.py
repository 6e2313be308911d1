"""What OpenAI and the self-hosted servers do their own way, on either API that they speak."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from secondchair.wire.codec import decode
from secondchair.wire.errors import TOO_LONG, ApiError

_OVERFLOW_LABELS = ("context_length_exceeded", "exceed_context_size_error")  # OpenAI, llama.cpp
_OVERFLOW = re.compile(
    r"maximum context length|context length is only|than the maximum model length"  # vLLM
    r"|(longer than|exceeds) the (model's |available )?context"  # Ollama, SGLang
)
_LABELLED = {"insufficient_quota": 402, "rate_limit_exceeded": 429, "model_not_found": 404}
_RENUMBERED = {422: 400, 503: 529}


class _Detail(Struct):
    message: str | None = None
    type: Any = None
    code: Any = None


class _Body(_Detail):
    """vLLM has also sent the detail bare, and Ollama and FastAPI send only a string."""

    error: _Detail | str | None = None
    detail: Any = None


_BODY = msgspec.json.Decoder(_Body)


def read_error(
    data: bytes, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ApiError:
    """A failure as the Claude API would word it. One inside a stream has no `status`."""
    body = _Body()
    with suppress(ValueError):
        body = decode(data, _BODY)
    detail = body.error if isinstance(body.error, _Detail) else body
    said = next((s for s in (detail.message, body.error, body.detail) if isinstance(s, str)), "")
    labels = str(detail.code), str(detail.type)

    if status is None:
        status = detail.code if isinstance(detail.code, int) else 500
    status = next((_LABELLED[label] for label in labels if label in _LABELLED), status)
    status = _RENUMBERED.get(status, status) if 400 <= status < 600 else 502
    if any(label in _OVERFLOW_LABELS for label in labels) or _OVERFLOW.search(said):
        message = said if said.startswith(TOO_LONG) else f"{TOO_LONG}: {said}"
        return ApiError(400, message, cause=TOO_LONG, headers=headers)
    if status == 401:  # OpenAI's message quotes a part of the key.
        said = "The upstream refused the gateway's own key. Check its api_key_env setting."
    return ApiError(status, said or "The upstream failed and gave no reason.", headers=headers)


def keeps_connections(reply_headers: Mapping[str, str]) -> bool:
    """llama.cpp offers to, but closes after a stream, and the next round would be lost in that."""
    return reply_headers.get("Server") != "llama.cpp"
