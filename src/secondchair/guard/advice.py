"""Advice as a person should see it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anthropic.types.beta import BetaAdvisorToolResultBlock
    from anthropic.types.beta.beta_advisor_tool_result_block import Content


def advice_text(result: BetaAdvisorToolResultBlock | Content | Mapping[str, Any]) -> str:
    """Display text for an `advisor_tool_result` block or its content. Never the ciphertext."""
    value = result if isinstance(result, Mapping) else result.to_dict(warnings=False)
    content: Any = value["content"] if value.get("type") == "advisor_tool_result" else value
    match content.get("type"):
        case "advisor_result":
            return str(content["text"])
        case "advisor_redacted_result":
            return "[The advice is encrypted. Only the executor can read it.]"
        case "advisor_tool_result_error":
            return f"[No advice was given: {content['error_code']}.]"
        case kind if str(kind).startswith("advisor_"):
            return "[The advice is in a form that cannot be shown.]"
        case kind:
            raise ValueError(f"Expected an advisor_tool_result block or its content, not {kind}.")
