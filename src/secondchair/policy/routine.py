"""The plan for a request with nothing in it to decide: a shortcut to what `Draft` would say."""

from collections.abc import Collection

from secondchair.policy.plan import Plan
from secondchair.policy.terms import Terms
from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.request import Request


def routine_plan(terms: Terms, request: Request, models: Collection[str] | None) -> Plan | None:
    body = request.body
    executor = terms.routine_target(body["model"])
    if executor is None or request.notable or ADVISOR_BETA in request.betas:
        return None
    policy = terms.policies[executor.upstream]
    if not policy.routine_fields.issuperset(body):
        return None
    for tool in body.get("tools") or ():
        if "allowed_callers" in tool or tool.get("type", "custom") != "custom":
            return None
    if models is not None:
        terms.authorise(("model",), executor, models)
    return Plan(
        request=request,
        retention=terms.retention,
        executor=executor,
        advisors=(),
        route={},
        local={},
        opens=terms.opens[executor.upstream],
        signs_thinking=policy.platform.signs_thinking,
        takes_documents=policy.platform.takes_documents,
        container_allowed=terms.retention == "standard",
        changes=(),
        decisions=(),
    )
