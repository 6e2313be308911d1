"""The policy's findings about a subject, with what could not be put to it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, structs

from secondchair.lint.doubts import Doubts
from secondchair.lint.subjects import Subject
from secondchair.lint.values import Path
from secondchair.policy import uses
from secondchair.policy.checks import Policy
from secondchair.policy.finding import Finding, unexcused
from secondchair.wire.errors import ApiError
from secondchair.wire.request import MESSAGES

Severity = Literal["error", "warning", "note"]

# Beside the policy's own.
CODES = {
    "unverified": "A value is known only when the program runs",
    "invalid_request": "The request is malformed",
    "breach": "A saved reply shows that the server ran code",
    "route_direct": "The model called a web tool itself",
    "route_filtered": "A web tool was called from code in the server's container",
    "route_local": "A web tool ran in the gateway",
    "broken_file": "A file cannot be read",
}
_ROUTES = {
    "direct": "direct",
    "filtered": "filtered, in a container on the server",
    "local": "local, in the gateway",
}


class Remark(Struct, frozen=True, gc=False):
    severity: Severity
    finding: Finding
    """Its path starts at the subject."""
    at: int | None = None
    """The place, where the path would not lead to it."""


def judge(policy: Policy, subject: Subject, *, resolved: bool) -> Iterator[Remark]:
    """`resolved` says that the subject is plain JSON, which can hold nothing unknown."""
    match subject.kind:
        case "reply":
            yield from _reply(policy, subject.value)
        case "unreadable":
            fix = "Record it with decode_compressed_response=True."
            yield _own("warning", "unverified", (), "This reply cannot be decoded.", fix)
        case "model":
            found = policy.check({"model": subject.value})
            yield from (Remark("error", structs.replace(each, path=())) for each in found)
        case "block":
            used = uses.in_blocks(policy.catalog, [((), subject.value)])
            yield from (Remark("error", each) for each in unexcused(policy.judge_uses(used)))
        case "item":
            batch = structs.replace(subject, kind="request", value={"requests": [subject.value]})
            for remark in _request(policy, batch, resolved=resolved):
                finding = structs.replace(remark.finding, path=remark.finding.path[2:])
                yield structs.replace(remark, finding=finding)
        case _:
            yield from _request(policy, subject, resolved=resolved)


def _request(policy: Policy, subject: Subject, *, resolved: bool) -> Iterator[Remark]:
    value, endpoint, doubts = subject.value, subject.endpoint, Doubts(policy)
    as_sent = resolved and subject.whole and subject.kind == "request"
    if value is None or as_sent:
        try:
            yield from (Remark("error", each) for each in policy.check(value, endpoint))
            return
        except ApiError as error:
            yield _invalid(error)  # and what is well formed in it is judged below
    try:
        if subject.kind == "tool":
            found = policy.check_tool(doubts.tool(value, ()))
        else:
            if not endpoint.startswith(MESSAGES):
                overrides = ("agent",) if isinstance(value.get("agent"), dict) else ()
                keys = ("model", "multiagent", *overrides)
                value = {key: value[key] for key in keys if key in value}
            found = policy.check(doubts.request(value, whole=subject.whole), endpoint)
        yield from (Remark("error", each) for each in found)
    except ApiError as error:
        if subject.sure and not as_sent:
            yield _invalid(error)
    for path, unknown in doubts.that_matter() if subject.sure else ():
        what = "This value" if path else "What this adds to the request"
        fix = "Write it out here, or add the comment `secondchair: ignore[unverified]`."
        remark = _own("warning", "unverified", path, f"{what} is not known until it runs.", fix)
        yield structs.replace(remark, at=unknown.at)


def _reply(policy: Policy, value: object) -> Iterator[Remark]:
    from secondchair.lint.replies import Reply

    reply = Reply(value)
    for (tool, route), path in reply.routes.items():
        yield _own("note", f"route_{route}", path, f"{tool} ran {_ROUTES[route]}.", "")
    filtered = any(route == "filtered" for _, route in reply.routes)
    feature = policy.catalog.features["dynamic_filtering" if filtered else "code_execution"]
    if reply.breach and not policy.permits(feature.id):
        path, sign = reply.breach
        reason = f"{sign} Under {policy.retention} the server still keeps {feature.keeps}."
        source = policy.catalog.cite(feature.source)
        yield Remark("error", Finding("breach", path, reason, source, f"{feature.instead}."))


def _invalid(error: ApiError) -> Remark:
    where, _, cause = error.message.partition(": ")
    path = tuple(int(step) if step.isdecimal() else step for step in where.split("."))
    return _own("error", "invalid_request", path, f"{cause}.", "Correct the value.")


def _own(severity: Severity, code: str, path: Path, reason: str, fix: str) -> Remark:
    return Remark(severity, Finding(code, path, reason, "", fix))
