"""How a search or a fetch fails."""

from typing import Literal

ErrorCode = Literal[
    "invalid_tool_input",
    "max_uses_exceeded",
    "too_many_requests",
    "unavailable",
    "query_too_long",
    "request_too_large",
    "url_too_long",
    "url_not_allowed",
    "url_not_in_prior_context",
    "url_not_accessible",
    "unsupported_content_type",
    "content_too_large",
]


class WebError(Exception):
    """One call has failed, and the turn goes on.

    The model reads `code`. The operator reads `cause`, so it holds no query, URL or page text.
    """

    def __init__(self, code: ErrorCode, cause: str) -> None:
        super().__init__(cause)
        self.code = code
        self.cause = cause


def status_error(status: int, what: str) -> WebError:
    cause = f"{what} answered {status}"
    return WebError("too_many_requests" if status == 429 else "url_not_accessible", cause)
