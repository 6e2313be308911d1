"""Routes that the gateway relays to the Claude API without running them."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from secondchair.policy import uses
from secondchair.policy.plan import Target
from secondchair.policy.refusal import decisions, refusal, refuse
from secondchair.policy.rules import BATCHES, batch_items, partial_request, request_models
from secondchair.policy.terms import Terms
from secondchair.policy.uses import Named
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision
from secondchair.wire.request import COUNT_TOKENS, MESSAGES

# Servers differ in how they read dot segments, empty ones, `;` and a second layer of escapes, so
# the route that we judged might not be the one that answers.
_PLAIN_PATH = re.compile(r"(/(?!\.+(/|$))[\w.:@~+=,\[\]-]+)+", re.ASCII)


def check(
    terms: Terms, method: str, path: str, body: Json | None, models: Collection[str] | None
) -> tuple[Decision, ...]:
    written = path.partition("?")[0]
    decoded = unquote(written)
    endpoint = decoded.lower()
    plain = _PLAIN_PATH.fullmatch(decoded) and decoded.count("/") == written.count("/")
    if not plain or endpoint in (MESSAGES, COUNT_TOKENS):
        fix = "Check the method, and write the path as the API reference does."
        raise refuse(404, "unknown_endpoint", (), "There is no such route.", fix)
    findings = terms.claude_api.judge(body, endpoint)
    if standing := [each for each in findings if not each.allowed]:
        raise refusal(standing, terms.retention)
    if endpoint == BATCHES and method.upper() == "POST" and body is None:
        reason = "A batch's requests could not be checked."
        raise refuse(400, "batches", (), reason, "Send them as a JSON object.")
    if models is not None and body is not None:
        for where, name in _models(body, endpoint):
            # The body is relayed as it is, so an alias in it would stand for nothing.
            facts = terms.catalog.find(name)
            target = Target(facts.id if facts else name, "", name, facts) if name else None
            terms.authorise(where, target, models)
    return decisions(findings, "allowed")


def _models(body: Json, endpoint: str) -> Iterator[Named]:
    if endpoint != BATCHES:
        for named in uses.agent_models(body):
            yield from named
        return
    for item, params in batch_items(body):
        tools = uses.special_tools(partial_request(params).definitions())
        for named in request_models(params, tools):
            yield from (((*item, *path), name) for path, name in named)
