"""Findings as the 4xx that a client gets, and as decisions for the ledger."""

from collections.abc import Iterable, Sequence

from secondchair.policy.finding import Finding
from secondchair.policy.plan import Refusal
from secondchair.wire.errors import Path, dotted
from secondchair.wire.record import Decision

# Anthropic's own words. Claude Code stops at once on the second, where it retries other 400s.
MODEL_WORDING = (
    "In order to access this model, your organization or workspace must have data retention "
    "enabled."
)
HIPAA_WORDING = (
    "The requested features are not available for HIPAA-regulated organizations without Zero Data "
    "Retention: {}."
)
# On this code the SDKs' tool runners send the whole history instead.
NO_THREADS = {"error_code": "thread_unsupported_request"}

_MOST_SHOWN = 8


def decisions(findings: Iterable[Finding], action: str) -> tuple[Decision, ...]:
    """One for each distinct reason."""
    distinct = dict.fromkeys((each.code, each.reason) for each in findings)
    return tuple(Decision(code, action, reason) for code, reason in distinct)


def refusal(findings: Sequence[Finding], retention: str) -> Refusal:
    codes = list(dict.fromkeys(each.code for each in findings))
    features = [code for code in codes if code not in ("invalid_pair", "model_retention")]
    opening = [MODEL_WORDING] if "model_retention" in codes else []
    if retention == "hipaa" and features:
        opening.append(HIPAA_WORDING.format(", ".join(features)))
    shown = [str(each) for each in findings[:_MOST_SHOWN]]
    if len(findings) > _MOST_SHOWN:
        shown.append(f"And {len(findings) - _MOST_SHOWN} more.")
    error = Refusal(
        400,
        " ".join(opening + shown),
        cause=f"policy: {', '.join(codes)}",
        details=NO_THREADS if "threads" in codes else None,
    )
    error.findings = tuple(findings)
    error.decisions = decisions(findings, "refused")
    return error


def refuse(status: int, code: str, path: Path, reason: str, fix: str) -> Refusal:
    """A refusal that comes from this gateway's set-up. Only `fix` may quote the client."""
    error = Refusal(
        status,
        f"{dotted(path)}: {reason} {fix}" if path else f"{reason} {fix}",
        cause=f"policy: {code}",
        details=NO_THREADS if code == "threads" else None,
    )
    error.decisions = (Decision(code, "refused", reason),)
    return error
