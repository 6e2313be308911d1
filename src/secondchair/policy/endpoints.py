"""Routes that the gateway relays to the Claude API without running them."""

from collections.abc import Collection
from itertools import chain

from secondchair.policy import uses
from secondchair.policy.checks import BATCHES, batch_items, partial_request
from secondchair.policy.finding import unexcused
from secondchair.policy.models import Named, agent_models, request_models
from secondchair.policy.plan import Target
from secondchair.policy.refusal import decisions, refusal, refuse
from secondchair.policy.terms import Terms
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision
from secondchair.wire.request import COUNT_TOKENS, MESSAGES


def check(
    terms: Terms, method: str, path: str, body: Json | None, models: Collection[str] | None
) -> tuple[Decision, ...]:
    endpoint = uses.plain_path(path)
    if endpoint is None or endpoint in (MESSAGES, COUNT_TOKENS):
        fix = "Check the method, and write the path as the API reference does."
        raise refuse(404, "unknown_endpoint", (), "There is no such route.", fix)
    findings = terms.claude_api.judge(body, endpoint)
    if standing := unexcused(findings):
        raise refusal(standing, terms.retention)
    if endpoint == BATCHES and method.upper() == "POST":
        named = _read_batch(body)
    else:
        named = list(chain(*agent_models(body or {})))
    for where, name in named if models is not None else ():
        # The body is relayed as it is, so an alias in it would stand for nothing.
        facts = terms.catalog.find(name)
        target = Target(facts.id if facts else name, "", name, facts) if name else None
        terms.authorise(where, target, models or ())
    return decisions(findings, "allowed")


def _read_batch(body: Json | None) -> list[Named]:
    """The models that a batch names. It is refused if it could not go upstream as it is."""
    if body is None:
        reason = "A batch's requests could not be checked."
        raise refuse(400, "batches", (), reason, "Send them as a JSON object.")
    named: list[Named] = []
    for item, params in batch_items(body):
        request = partial_request(params)
        if uses.tools_in_history(request.notable).ran_here:
            reason = "This history has blocks that only the gateway can read."
            raise refuse(400, "batches", item, reason, f"Send it to {MESSAGES}.")
        tools = uses.special_tools(request.definitions())
        named += [((*item, *path), name) for path, name in chain(*request_models(params, tools))]
    return named
