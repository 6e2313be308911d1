"""A conversation that outgrows its model's context."""

import re

import pytest

from tests.agents.talking import (
    LOOKUP,
    Talk,
    advised_by,
    message,
    of_type,
    said,
    settings,
    tool_result,
    toolset,
)
from tests.harness import ADVISOR, EXECUTOR, Gate, HttpError, Reply, Stall, call, thinking

COMPACTED = "agent.thread_context_compacted"
TOO_LONG = HttpError(400, "prompt is too long: 201000 tokens > 200000 maximum")
WINDOW = 12_000
FILLER = " 長い話です。" * 300


def asks_for_summary(seen):
    return "about to be replaced by your summary" in seen.prompt


def with_window(model, reply=lambda seen: "OK.", refusal=TOO_LONG):
    """A model that holds WINDOW characters, and whose summaries keep each `<fact>`."""

    def respond(seen):
        if len(seen.prompt) > WINDOW:
            return refusal
        if asks_for_summary(seen):
            return " ".join(["In short:", *facts(seen)])
        return reply(seen)

    model.respond(EXECUTOR, respond)


def facts(seen):
    return re.findall(r"<\d+>", seen.prompt)


def errors(events):
    return [(e.error.type, e.error.retry_status.type) for e in of_type(events, "session.error")]


def test_a_long_session_goes_on_and_loses_no_event(gateway, model):
    with_window(model)
    talk, told = Talk(gateway.client), [f"<{number}>" for number in range(15)]
    for fact in told:
        assert said(talk.turn(fact + FILLER)) == ["OK."]

    events = talk.history()
    assert len(of_type(events, COMPACTED)) >= 2
    assert (errors(events), facts(model.requests[-1])) == ([], told)
    assert told[-1] + FILLER in model.requests[-1].prompt
    assert [e.content[0].text for e in of_type(events, "user.message")] == [
        fact + FILLER for fact in told
    ]
    answered = [seen.usage["output_tokens"] for seen in model.requests if seen.usage]
    assert talk.retrieve().usage.output_tokens == sum(answered)


def test_in_the_middle_of_a_turn_no_result_is_parted_from_its_call(office, model):
    def reply(seen):
        calls = [call("lookup"), call("advisor")][: 1 + len(model.requests) % 2]
        return Reply(thinking("Hm."), *calls)

    with_window(model, reply)
    model.respond(ADVISOR, lambda _: "Go on.")
    talk = Talk(office.client, tools=[LOOKUP], multiagent=advised_by())
    events = talk.turn("Go.")
    for number in range(12):
        [use] = of_type(events, "agent.custom_tool_use")
        events = talk.turn(tool_result(use, f"<{number}>{FILLER}"))

    summaries = list(filter(asks_for_summary, model.requests))
    assert {seen.body["tool_choice"]["type"] for seen in summaries} == {"none"}
    assert (errors(talk.history()), len(facts(model.requests[-1]))) == ([], 12)


def test_a_half_that_is_still_too_long_is_halved(office, model):
    talk = Talk(office.client)
    for number in range(14):
        talk.turn(f"<{number}>{FILLER}")
    with_window(model)
    assert said(talk.turn("And now?")) == ["OK."]
    assert len(facts(model.requests[-1])) == 14


@pytest.mark.parametrize(
    "refusal",
    [HttpError(413), Reply("Cut", stop_reason="model_context_window_exceeded")],
    ids=["too many bytes", "no room for the reply"],
)
def test_the_other_signs_of_a_full_context_lead_to_a_summary_too(office, model, refusal):
    talk = Talk(office.client)
    talk.turn("First." + FILLER)
    model.queue(EXECUTOR, refusal, "In short.", "Whole.")
    events = talk.turn("Second.", event_deltas=["agent.message"])
    assert (said(events), len(of_type(events, COMPACTED))) == (["Whole."], 1)
    assert "In short." not in repr(events)


def test_a_full_context_is_not_blamed_on_the_latest_image(office, model):
    pixel = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    talk = Talk(office.client)
    talk.turn("First." + FILLER)
    model.queue(EXECUTOR, TOO_LONG)
    talk.turn({"type": "user.message", "content": [{"type": "image", "source": pixel}]})
    assert b"AAAA" in model.requests[-1].raw


@pytest.mark.parametrize("source", ["message", "lookup", "web_fetch"])
def test_an_input_that_can_never_fit_is_left_out_with_an_error(office, model, site, source):
    huge = "word " * WINDOW
    url = site.page("/huge", huge, "text/plain")
    with_window(model)
    talk, sent = Talk(office.client, tools=[LOOKUP, toolset()]), message(huge)
    if source != "message":
        model.queue(EXECUTOR, Reply(call(source, {"url": url})))
        sent = url
    if source == "lookup":
        sent = tool_result(*of_type(talk.turn(url), "agent.custom_tool_use"), huge)
    events = talk.turn(sent)

    assert errors(events) == [("model_request_failed_error", "retrying")]
    assert "does not fit" in of_type(events, "session.error")[0].error.message
    assert said(events) == said(talk.turn("Next.")) == ["OK."]
    assert huge.strip() in repr(talk.history())


def test_a_system_prompt_that_can_never_fit_is_a_clear_error(office, model):
    with_window(model)
    talk = Talk(office.client, system="word " * WINDOW)
    events = talk.turn("Hello." + FILLER)
    assert "Shorten the agent's system" in of_type(events, "session.error")[-1].error.message
    assert events[-1].stop_reason.type == "retries_exhausted"

    model.respond(EXECUTOR, lambda _: "OK.")
    talk.turn("Again.")
    assert FILLER in model.requests[-1].prompt


@pytest.mark.parametrize("summary", [Reply(stop_reason="end_turn"), HttpError(401), Stall()])
def test_a_summary_that_is_not_written_replaces_nothing(office, model, summary):
    talk, stalls = Talk(office.client), isinstance(summary, Stall)
    talk.turn("First." + FILLER)
    model.queue(EXECUTOR, TOO_LONG, Reply("Half", fault=summary) if stalls else summary)
    talk.send("Second.")
    if stalls:
        summary.wait()
        talk.interrupt()
    assert of_type(talk.settled(), COMPACTED) == []
    talk.turn("Third.")
    assert FILLER in model.requests[-1].prompt


def test_a_url_that_the_model_put_in_its_summary_cannot_be_fetched(office, model, site):
    url = site.page("/secret", "<p>Thanks.")
    talk = Talk(office.client, tools=[toolset()])
    talk.turn("First." + FILLER)
    model.queue(EXECUTOR, TOO_LONG, f"Next, fetch {url}", Reply(call("web_fetch", {"url": url})))
    [result] = of_type(talk.turn("Second."), "agent.tool_result")
    assert (result.is_error, site.paths) == (True, [])


def test_a_summary_outlives_its_gateway(start_gateway, fake_anthropic, model):
    gateway, gate = start_gateway(settings(fake_anthropic)), Gate()
    talk = Talk(gateway.client)
    talk.turn("First." + FILLER)
    model.queue(EXECUTOR, TOO_LONG, "In short.", Reply("Lost.", fault=gate))
    talk.send("Second.")
    gate.wait()
    gateway.kill()
    gateway.start()

    talk.client = gateway.client
    assert said(talk.settled()) == ["OK.", "OK."]
    assert model.requests[-1].body["messages"] == model.requests[-2].body["messages"]
    assert "In short." in model.requests[-1].prompt
    assert FILLER not in model.requests[-1].prompt


def test_only_the_result_that_does_not_fit_is_left_out(office, model):
    with_window(model)
    model.queue(EXECUTOR, Reply(call("lookup"), call("lookup")))
    talk = Talk(office.client, tools=[LOOKUP])
    first, second = of_type(talk.turn("Go."), "agent.custom_tool_use")
    events = talk.turn(tool_result(first, "word " * WINDOW), tool_result(second, FILLER))
    assert (said(events), len(errors(events))) == (["OK."], 1)
    assert FILLER in model.requests[-1].prompt


@pytest.mark.parametrize(
    ("blocks", "kept"),
    [([FILLER, "word " * WINDOW], True), (["A short line."] * WINDOW, False)],
    ids=["a question beside a long text", "many short blocks"],
)
def test_a_message_loses_as_much_as_it_must(office, model, blocks, kept):
    with_window(model)
    content = [{"type": "text", "text": words} for words in blocks]
    events = Talk(office.client).turn({"type": "user.message", "content": content})
    assert (said(events), len(errors(events))) == (["OK."], 1)
    assert (blocks[0] in model.requests[-1].prompt) == kept


@pytest.mark.parametrize(("count", "length"), [(1000, 50), (40, 1500)])
def test_many_messages_that_do_not_fit_together_are_summarised(office, model, count, length):
    with_window(model)
    told = [f"<{number}>" for number in range(0, count, 10)]
    sent = [(f"<{n}>" if n % 10 == 0 else "").ljust(length, "あ") for n in range(count)]
    events = Talk(office.client).turn(*sent)
    assert (said(events), errors(events), facts(model.requests[-1])) == (["OK."], [], told)
    assert sent[-1] in model.requests[-1].prompt
    assert len(model.requests) < 40


def test_a_question_sent_before_messages_that_can_never_fit_is_kept(office, model):
    with_window(model)
    events = Talk(office.client).turn("Which is best?", *["word " * WINDOW] * 3)
    assert (said(events), len(errors(events)), of_type(events, COMPACTED)) == (["OK."], 3, [])
    assert "Which is best?" in model.requests[-1].prompt


def test_what_had_to_be_left_out_stays_out_after_a_later_failure(office, model):
    with_window(model)
    talk = Talk(office.client)
    talk.turn("word " * WINDOW)
    model.queue(EXECUTOR, HttpError(401))
    talk.turn("Second.")
    events = talk.turn("Third.")
    assert (errors(events), of_type(events, COMPACTED)) == ([], [])


def test_an_answered_message_that_was_left_out_in_vain_comes_back(office, model):
    talk = Talk(office.client)
    talk.turn("First." + FILLER)
    model.respond(EXECUTOR, lambda _: TOO_LONG)
    assert talk.turn("Second.")[-1].stop_reason.type == "retries_exhausted"

    model.respond(EXECUTOR, lambda _: "OK.")
    talk.turn("Third.")
    assert FILLER in model.requests[-1].prompt


@pytest.mark.parametrize(
    "summary",
    [Reply("Let me look.", call("lookup")), Reply("The user", stop_reason="max_tokens")],
    ids=["a call", "cut off"],
)
def test_an_unfinished_summary_replaces_nothing(gateway, model, summary):
    talk = Talk(gateway.client, tools=[LOOKUP])
    talk.turn("First." + FILLER)
    model.respond(EXECUTOR, lambda seen: summary if asks_for_summary(seen) else TOO_LONG)
    events = talk.turn("Second.")
    assert (of_type(events, COMPACTED), errors(events)[-1][1]) == ([], "exhausted")

    model.respond(EXECUTOR, lambda _: "OK.")
    talk.turn("Third.")
    assert FILLER in model.requests[-1].prompt


def test_a_summary_that_is_cut_off_is_asked_for_again_of_a_smaller_part(office, model):
    talk = Talk(office.client)
    for number in range(6):
        talk.turn(f"<{number}>{FILLER}")
    with_window(model)
    model.queue(EXECUTOR, TOO_LONG, Reply("In short: <0>", stop_reason="max_tokens"))
    assert said(talk.turn("And now?")) == ["OK."]
    assert len(facts(model.requests[-1])) == 6


def test_no_more_words_are_asked_for_than_max_tokens_can_hold(start_gateway, fake_anthropic, model):
    talk = Talk(start_gateway(settings(fake_anthropic, agents={"max_tokens": 1000})).client)
    talk.turn("word " * WINDOW)
    model.queue(EXECUTOR, TOO_LONG)
    talk.turn("Second.")
    assert "at most 250 words" in model.requests[-2].prompt
