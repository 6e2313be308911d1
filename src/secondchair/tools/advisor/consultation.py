"""Asking the advisor: one short retry, then any fallbacks, then an error code."""

import asyncio
from contextlib import aclosing

from msgspec import Struct

from secondchair.engine.turn import Turn
from secondchair.policy.plan import Target
from secondchair.tools.advisor import prompts
from secondchair.wire.advisor import AdvisorDefinition
from secondchair.wire.blocks import text_of
from secondchair.wire.codec import Json
from secondchair.wire.errors import TOO_LONG, ApiError
from secondchair.wire.fold import Fold

_INHERITED = ("service_tier", "inference_geo")
# The other flags describe the executor's request, and could be refused on the advisor's.
_INHERITED_BETAS = ("oauth-", "files-api-", "context-1m-")

_ERROR_CODES = {
    404: "model_not_found",
    408: "execution_time_exceeded",
    413: "prompt_too_long",
    429: "too_many_requests",
    503: "overloaded",
    504: "execution_time_exceeded",
    529: "overloaded",
}
# Far more than advice takes. Bedrock holds the whole cap against its quota while a call runs.
_AMPLE = 32_000
_BUSY = (429, 503, 529)
_RETRY_AFTER = 0.25
_LONGEST_WAIT = 2.0


class Advice(Struct, gc=False):
    advisor: Target
    text: str
    truncated: bool


class NoAdvice(Exception):
    def __init__(self, code: str, cause: str) -> None:
        self.code = code
        self.cause = cause


async def consult(turn: Turn, definition: AdvisorDefinition, messages: list[Json]) -> Advice:
    """Raises NoAdvice. When every advisor fails, the code is that of the one asked for."""
    failures: list[ApiError] = []
    advisors = turn.plan.advisors
    for advisor in advisors:
        try:
            # In equal shares, so that an advisor that hangs leaves time for its fallbacks.
            async with asyncio.timeout(turn.config.advisor.timeout / len(advisors)):
                await turn.caller.admit(advisor)
                return await _ask_twice(turn, advisor, _body(turn, advisor, definition, messages))
        except TimeoutError:
            failures.append(ApiError(504, "", cause="advisor.timeout passed"))
        except ApiError as error:
            failures.append(error.with_traceback(None))
            if error.status < 500 and error.status not in (404, 408, 429):
                break
    first = failures[0]
    too_long = first.status == 400 and TOO_LONG in first.message
    code = "prompt_too_long" if too_long else _ERROR_CODES.get(first.status, "unavailable")
    raise NoAdvice(code, "; ".join(failure.cause for failure in failures))


def _body(turn: Turn, advisor: Target, definition: AdvisorDefinition, messages: list[Json]) -> Json:
    facts, asked = advisor.facts, turn.plan.request.body
    own_cap = facts.max_output if facts else None
    cap = definition.max_tokens or (_AMPLE if own_cap else turn.config.advisor.default_max_tokens)
    cap = min(cap, own_cap or cap)
    budget = prompts.BUDGET.format(cap=cap) if definition.max_tokens else ""
    body = {
        "model": advisor.model,
        "max_tokens": cap,
        "stream": True,  # Proxies drop a connection that is silent through long thinking.
        "system": prompts.SYSTEM + budget,
        "messages": messages,
        **{field: asked[field] for field in _INHERITED if asked.get(field)},
    }
    if facts and "adaptive" in facts.thinking:
        body["thinking"] = {"type": "adaptive"}
    return body


async def _ask_twice(turn: Turn, advisor: Target, body: Json) -> Advice:
    try:
        return await _ask(turn, advisor, body)
    except ApiError as error:
        wait = _RETRY_AFTER if error.retry_after is None else error.retry_after
        if error.status not in _BUSY or wait > _LONGEST_WAIT:
            raise
    await asyncio.sleep(wait)
    return await _ask(turn, advisor, body)


async def _ask(turn: Turn, advisor: Target, body: Json) -> Advice:
    betas = tuple(flag for flag in turn.plan.request.betas if flag.startswith(_INHERITED_BETAS))
    reply = Fold()
    async with aclosing(turn.ask(advisor, "advisor", body, betas)) as stream:
        async for events in stream:
            reply.add(events)
    stop_reason = reply.message.get("stop_reason")
    advice = text_of(reply.message.get("content")).strip()
    if stop_reason == "refusal":
        raise NoAdvice("unavailable", "the advisor refused")
    out_of_context = stop_reason == "model_context_window_exceeded"
    if not advice:
        code = "prompt_too_long" if out_of_context else "unavailable"
        spent = " within its max_tokens" if stop_reason == "max_tokens" else ""
        raise NoAdvice(code, f"the advisor wrote nothing{spent}")
    truncated = out_of_context or stop_reason == "max_tokens"
    if truncated:
        advice += prompts.TRUNCATED.format(cap=body["max_tokens"])
    return Advice(advisor, advice, truncated)
