"""What ordinary projects hold beside their calls, and ways to call that are easy to miss."""

import pytest

from tests.lint.running import assert_as_marked, check, request, write

HELM = "env:\n{{- if .Values.key }}\n- name: ANTHROPIC_API_KEY\n{{- end }}\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tsconfig.build.json", '{"compilerOptions": {"strict": true,},}'),
        (".vscode/settings.json", '{"editor.rulers": [100,],}'),
        ("chart/deployment.yaml", HELM),
        ("package.json", '{"//": "a", "//": "b", "report_2025": 1}'),
        ("bundle.js", 'import { enum as enum$1 } from "zod"; // claude'),
        ("new.py", "import anthropic\ndef first[T = int](x: list[T]) -> T: ...\n"),
    ],
)
def test_an_ordinary_file_is_clean_in_a_folder_and_by_name(name, content):
    file = write(name, content)
    assert (check(".").status, check(file).status) == (0, 0)


def test_what_may_hide_a_request_is_still_not_clean():
    assert check(write("a.json", '{"tools": [],}')).status == 2
    assert check(write("a.yaml", f"{HELM}model: claude-sonnet-4-6\n")).status == 2


def test_a_system_message_does_not_hide_claudes_own_fields():
    body = request(container="container_1", messages=[{"role": "system", "content": "Hello"}])
    assert "code_execution" in check(write("a.json", body)).codes


def test_a_client_from_another_file_is_known_by_its_routes():
    assert_as_marked(
        "a.py",
        """
        from app import client, openai
        client.beta.files.upload(file=file)  # => files
        openai.beta.vector_stores.files.upload(file=file)
        openai.files.create(file=file)
        """,
    )


def test_a_write_to_any_resource_of_the_sdk_is_judged():
    assert_as_marked(
        "a.py",
        """
        import anthropic
        from app import client, openai
        client.beta.sessions.events.send(session, events=events)  # => managed_agents
        client.beta.sessions.resources.add(session, file_id=file)  # => managed_agents
        client.beta.deployments.run(deployment)  # => managed_agents
        client.skills.versions.create(skill, files=files)  # => skills
        client.user_profiles.create(name=name)  # => user_profiles
        client.beta.sessions.create(agent=agent.id)  # => managed_agents
        client.beta.sessions.create(  # => managed_agents
            agent={"id": agent.id, "model": "claude-fable-5"})  # => model_retention
        openai.beta.threads.runs.create(thread_id=thread)
        openai.beta.realtime.sessions.create(voice=voice)
        request.files.add(name, file)
        player.skills.add(skill)
        """,
    )
    write("b/a.ts", "await client.beta.memoryStores.memories.create(store, { content });")
    assert check("b").codes == ["managed_agents"]


def test_a_call_is_known_under_another_name():
    assert_as_marked(
        "a.py",
        """
        client = Anthropic()
        api = client.beta.messages if betas else client.messages
        api.stream(model=name, messages=messages)  # => unverified
        upload = client.files.upload
        upload(file=file)  # => files
        asyncio.to_thread(client.messages.create, messages=[], tools=tools)  # => unverified
        class Jobs:
            def __init__(self):
                self.batches = client.messages.batches
            def start(self):
                self.batches.create(requests=[])  # => batches
        texts = Twilio().messages
        texts.create(body=text, to=number)
        """,
    )


def test_only_false_keeps_a_runner_from_its_thread():
    assert_as_marked(
        "a.py",
        """
        client.beta.messages.tool_runner(messages=[], thread=None)  # => threads
        client.beta.messages.tool_runner(messages=[], thread=wanted)  # => unverified
        client.beta.messages.tool_runner(messages=[], thread=False, compaction_control={"a": 1})
        """,
    )


def test_partial_calls_and_plain_http_are_judged():
    assert_as_marked(
        "a.py",
        """
        import anthropic
        BASE = "https://api.anthropic.com"
        client = anthropic.Anthropic()
        ask = partial(client.messages.create, container="container_1")  # => code_execution
        requests.post(f"{BASE}/v1/files", files=files)  # => files
        httpx.post(url=BASE + "/v1/messages/batches", json=body)  # => batches
        requests.post("https://example.com/v1/files", files=files)
        """,
    )
    assert_as_marked(
        "a.js",
        """
        await fetch("https://api.anthropic.com/v1/models");
        await fetch("https://api.anthropic.com/v1/files?beta=true", {method, body});  // => files
        """,
    )


def test_the_agent_sdks_own_mcp_servers_are_not_the_connector():
    assert_as_marked(
        "a.py",
        """
        options = ClaudeAgentOptions(
            model="claude-sonnet-4-6", system_prompt="Hi", mcp_servers={"db": {"command": "db"}}
        )
        """,
    )


def test_an_unknown_part_of_a_field_is_unverified_and_hides_no_finding():
    assert_as_marked(
        "a.py",
        """
        import anthropic
        c = anthropic.Anthropic()
        c.beta.messages.create(context_management={"edits": edits})  # => unverified
        c.beta.messages.create(context_management={**shared})  # => unverified
        c.beta.agents.create(multiagent={"agents": roster})  # => managed_agents unverified
        c.beta.agents.create(multiagent={"advisor": advisor})  # => managed_agents unverified
        """,
    )
