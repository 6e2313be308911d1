"""What the demo asks of the gateway. Everything that it prints of a reply came over HTTP."""

from secondchair.cli.demo.client import Client
from secondchair.wire.advisor import ADVISOR_TYPE
from secondchair.wire.codec import Json

EXECUTOR = "claude-sonnet-5"


async def play(client: Client) -> None:
    client.console.print("A real gateway under zdr. The models are scripted stand-ins.")
    for number, (title, scene) in enumerate(SCENES.items(), 1):
        client.heading(f"{number}. {title}")
        await scene(client)


def _user(words: str) -> Json:
    return {"role": "user", "content": words}


def _advisor(model: str) -> Json:
    return {"type": ADVISOR_TYPE, "name": "advisor", "model": model}


async def _plain(client: Client) -> None:
    question = [_user("Add retries to the payment call.")]
    reply = await client.ask(EXECUTOR, question, [_advisor("claude-opus-4-8")])
    calls = (
        f"{each.get('model', EXECUTOR)} {each['input_tokens']}/{each['output_tokens']}"
        for each in reply["usage"]["iterations"]
    )
    client.say("in/out", ", ".join(calls), "dim")


async def _sealed(client: Client) -> None:
    history, tools = (
        [_user("Add a required column to the orders table.")],
        [_advisor("claude-opus-5")],
    )
    reply = await client.ask(EXECUTOR, history, tools)
    history += {"role": "assistant", "content": reply["content"]}, _user("Remind me of the plan?")
    await client.ask(EXECUTOR, history, tools)


async def _failure(client: Client) -> None:
    await client.ask(EXECUTOR, [_user("Fix the flaky tests.")], [_advisor("claude-opus-4-7")])


async def _bad_pair(client: Client) -> None:
    await client.ask("claude-opus-5", [_user("Review this design.")], [_advisor(EXECUTOR)])


async def _filtered(client: Client) -> None:
    search = {"type": "web_search_20260318", "name": "web_search"}
    await client.ask(EXECUTOR, [_user("How long do we keep backups?")], [search])
    characters = await client.metric("secondchair_filter_characters_total")
    read, kept = characters["read"], characters["kept"]
    saved = f"{read - kept:,.0f} of {read:,.0f} characters never reached the model"
    client.say("saved", saved, "green")


async def _ineligible(client: Client) -> None:
    container = {"type": "code_execution_20260120", "name": "code_execution"}
    await client.ask(EXECUTOR, [_user("Chart these patient records.")], [container])


SCENES = {
    "The executor consults its advisor in mid-turn": _plain,
    "Sealed advice rides in the history, and is read again on the next turn": _sealed,
    "The advisor is overloaded, and the turn goes on": _failure,
    "An advisor that ranks below its executor is refused": _bad_pair,
    "A search is filtered by the model's own code, here, in memory": _filtered,
    "A feature that would keep data is refused before anything is sent": _ineligible,
}
