"""Requests to one upstream. Without `live`, only those that cost nothing."""

import os
from collections.abc import Sequence
from contextlib import aclosing

from secondchair.cli.doctor.report import Check, Report, describe
from secondchair.cli.doctor.subjects import Subject, user
from secondchair.config.upstreams import AnthropicSettings
from secondchair.engine import loop
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.engine.turn import Turn
from secondchair.upstreams import open_upstream
from secondchair.upstreams.cloud.platform import Cloud
from secondchair.wire.blocks import ADVISOR, RESULT_TYPES, error_code, new_id
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, SetupError
from secondchair.wire.fold import Fold
from secondchair.wire.record import Record
from secondchair.wire.request import COUNT_TOKENS, Request

CLIENT_KEY = "ANTHROPIC_API_KEY"

_GREETING = user("Reply with the one word: ready.")
_CONSULT = user(
    "This is a connection test. Call the advisor tool once, then reply with the one word: done."
)
_AWS_FIX = "Run `aws sso login`, export AWS keys, attach a role, or set profile or api_key_env."
_SIGN_IN_FIXES = {
    "aws": _AWS_FIX,
    "bedrock": _AWS_FIX,
    "foundry": "Run `az login`, attach a managed identity, or set api_key_env.",
    "vertex": "Run `gcloud auth application-default login`, or attach a service account.",
}
_CALL_FIX = "Check the address, the credentials' access to this model, and model_ids."


def open_all(engine: Engine) -> dict[str, str]:
    """Open each upstream that can be opened. Returns what is wrong with the others."""
    faults = {}
    for name, settings in engine.config.upstreams.items():
        try:
            engine.upstreams[name] = open_upstream(name, settings, engine.planner.catalog)
        except SetupError as error:
            faults[name] = str(error)
    return faults


async def probe(
    report: Report, engine: Engine, name: str, subjects: Sequence[Subject], *, live: bool
) -> None:
    settings, upstream = engine.config.upstreams[name], engine.upstreams[name]
    if isinstance(upstream, Cloud):
        with report.check("credentials", _SIGN_IN_FIXES[settings.kind]) as check:
            await upstream.sign_in.headers(upstream.base_url, {}, b"")
            check.say("ok", f"From {upstream.sign_in.method}.")
        if not check.passed:
            return
    keyless = isinstance(settings, AnthropicSettings) and not settings.holds_credentials
    if keyless and not _caller().headers:
        report.line(
            "skip", "credentials", f"Clients send their own. To test one, set {CLIENT_KEY}."
        )
        return
    if not subjects:
        report.line("skip", "model", "None to check. Name one of its models with --model.")
    for subject in subjects:
        with report.check("connection", _CALL_FIX) as check:
            await _connection(check, engine, subject)
        if live and (check.passed or isinstance(upstream, Cloud)):
            with report.check("message", _CALL_FIX) as check:
                reply = await _answer(_turn(engine, subject.request([_GREETING])))
                tokens = reply["usage"]["output_tokens"]
                check.say("ok", f"{subject.name} streamed a reply of {tokens} tokens.")
        if live and check.passed:
            with report.check("advisor", _CALL_FIX) as check:
                await _advisor(check, engine, subject)


async def _connection(check: Check, engine: Engine, subject: Subject) -> None:
    platform = engine.config.upstreams[subject.target.upstream].platform
    turn = _turn(engine, subject.request([_GREETING], endpoint=COUNT_TOKENS))
    try:
        count = await turn.count_tokens()
    except ApiError as error:
        counts = engine.planner.catalog.platforms[platform].signs_thinking
        if not counts and error.status in (400, 404):
            check.say("skip", "It cannot count tokens, so only --live can test it.")
        elif error.status == 400 or (error.status == 404 and subject.guessed):
            # Not every model that a platform serves can be counted there.
            advice = "Try --live, or another model with --model."
            check.say("warn", f"No token count for {subject.name}. {describe(error)}\n{advice}")
        else:
            raise
    else:
        check.say("ok", f"Counted {count.get('input_tokens')} tokens for {subject.name}.")


async def _advisor(check: Check, engine: Engine, subject: Subject) -> None:
    """Two turns, because the second shows that the platform takes the rebuilt history."""
    turn = _turn(engine, subject.request([_CONSULT], subject.advisor_tool))
    content = (await _answer(turn))["content"]
    results = [block for block in content if RESULT_TYPES.get(block["type"]) == ADVISOR]
    if not results:
        check.say("warn", f"{subject.name} chose not to consult, so the advisor is untested.")
    elif code := error_code(results[0]):
        causes = "".join(f" ({call.cause})" for call in turn.record.calls if call.cause)
        fix = f"Check it with --live --model {subject.advisor}."
        check.say("FAIL", f"The advisor {subject.advisor} gave {code}{causes}. {fix}")
    else:
        history = [_CONSULT, {"role": "assistant", "content": content}, _GREETING]
        await _answer(_turn(engine, subject.request(history, subject.advisor_tool)))
        check.say("ok", f"{subject.advisor} advised, and a second turn was accepted.")


def _caller() -> Caller:
    """Upstreams pass a client's key to the Claude API alone."""
    key = os.environ.get(CLIENT_KEY, "").strip()
    return Caller({"x-api-key": key} if key else {})


def _turn(engine: Engine, request: Request) -> Turn:
    caller, record = _caller(), Record(new_id("req_"), request.endpoint)
    plan = engine.plan(request, caller, record)
    for target in plan.advisors:
        if target.upstream not in engine.upstreams:
            raise SetupError(f"It needs the upstream {target.upstream}. Fix that first.")
    return engine.start(plan, caller, record)


async def _answer(turn: Turn) -> Json:
    whole = Fold()
    async with aclosing(loop.events(turn)) as stream:
        async for events in stream:
            whole.add(events)
    return whole.message
