import pytest

from secondchair.lint.code import program
from tests.lint.running import assert_as_marked, check, write

FOUND = {
    "a tool written in the call": """
        client.messages.create(
            model="claude-sonnet-4-6", max_tokens=9, messages=history,
            tools=[
                {"type": "web_search_20260209", "name": "web_search"},  # => dynamic_filtering
                {"type": "web_fetch_20260209", "name": "web_fetch", "allowed_callers": ["direct"]},
                {"type": "web_search_20250305", "name": "web_search"},
            ],
        )
    """,
    "a constant that another file imports": """
        VERSION = "20260209"
        KIND = f"web_search_{VERSION}"
        A = {"type": KIND, "name": "web_search"}  # => dynamic_filtering
        B = dict(type="web_" + "fetch_20260209", name="web_fetch")  # => dynamic_filtering
        C = BetaWebSearchTool20260209Param(type=KIND, name="web_search")  # => dynamic_filtering
        D = {"type": "code_execution_20260120", "name": "code_execution"}  # => code_execution
    """,
    "callers that are null or not just direct": """
        A = {"type": "web_search_20260209", "allowed_callers": None}  # => dynamic_filtering
        B = {"type": "web_search_20250305",
             "allowed_callers": ["direct", "code_execution_20260120"]}  # => dynamic_filtering
    """,
    "one definition used twice": """
        def other():
            return {"name": "mine", "input_schema": schema}
        TOOL = {"type": "web_search_20260209", "name": "web_search"}  # => dynamic_filtering
        client.messages.create(model="claude-sonnet-4-6", messages=[], tools=[TOOL])
        client.messages.stream(model="claude-haiku-4-5", messages=[], tools=[other(), TOOL])
    """,
    "callers that are set on one path only": """
        tool = {"type": "web_search_20260209", "name": "web_search"}  # => dynamic_filtering
        if strict:
            tool["allowed_callers"] = ["direct"]
    """,
    "callers that are set too late": """
        tool = {"type": "web_search_20260209", "name": "web_search"}  # => dynamic_filtering
        client.messages.create(model="claude-sonnet-4-6", messages=[], tools=[tool])
        tool["allowed_callers"] = ["direct"]
    """,
    "callers that are taken out": """
        tool = {"type": "web_search_20260209", "allowed_callers": ["direct"]}
        del tool["allowed_callers"]
        other = {"type": "web_search_20260209", "allowed_callers": ["direct"]}
        other.pop("allowed_callers")
    """.replace('["direct"]}', '["direct"]}  # => dynamic_filtering'),
    "arguments gathered step by step": """
        def ask(question, deep):
            arguments = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": question}
            tools = []
            if deep:
                tools.append({"type": "advisor_20260301", "name": "advisor",
                              "model": "claude-haiku-4-5"})  # => invalid_pair
                arguments.update(container=last.id)  # => unverified
            arguments["tools"] = tools
            return client.beta.messages.create(**arguments)
    """,
    "what one lap of a loop leaves for the next": """
        model = "claude-sonnet-4-6"
        extra = {}
        while busy:
            for attempt in range(3):
                client.messages.create(model=model, messages=m, **extra)  # => model_retention
                model = "claude-fable-5"
            extra["container"] = "container_1"  # => code_execution
        for name in ["claude-sonnet-4-6"]:
            tool = {"type": "web_search_20260209"}
            tool["allowed_callers"] = ["direct"]
            client.messages.create(model=name, messages=m, tools=[tool])
    """,
    "a call in a comprehension's condition": """
        sent = [file for file in files if client.beta.files.upload(file=file)]  # => files
    """,
    "a client tool that has no type, for another file": """
        ROWS = {"name": "rows", "input_schema": schema,
                "allowed_callers": ["code_execution_20260120"]}  # => programmatic_tool_calling
        ROLE = {"name": "admin", "allowed_callers": ["billing"]}
    """,
    "a stored file in a conversation that cannot be followed": """
        def attach(history, id):
            history.append({"role": "user", "content": [
                {"type": "image", "source": picture},
                {"type": "document", "source": {"type": "file", "file_id": id}},  # => files
                {"type": "container_upload", "file_id": id},  # => code_execution
                {"type": "document", "source": {"type": "file", "path": id}},
            ]})
    """,
    "either of two models": """
        model = "claude-fable-5" if hard else "claude-sonnet-4-6"
        client.messages.create(model=model, max_tokens=9, messages=[])  # => model_retention
    """,
    "members of a class": """
        class Models(str, Enum):
            BEST = "claude-fable-5"

        class Assistant:
            def ask(self):
                return self.client.messages.with_raw_response.create(
                    model=self.model, messages=[], tools=self.tools)  # => model_retention

            def __init__(self):
                self.model = Models.BEST.value
                self.tools = [{"type": "mcp_toolset", "mcp_server_name": "a"}]  # => mcp_connector
    """,
    "a global that another function changes": """
        MODEL = "claude-sonnet-4-6"
        def ask():
            client.messages.create(model=MODEL, messages=[])  # => model_retention
        def upgrade():
            global MODEL
            MODEL = "claude-fable-5"
    """,
    "fields, also those passed round the SDK": """
        client.beta.messages.create(
            model="claude-sonnet-4-6", betas=["x"], timeout=5, extra_headers=headers,
            mcp_servers=[{"type": "url", "url": address, "name": "a"}],  # => mcp_connector
            container=anthropic.omit,
            extra_body={"brand_new": 1},  # => unknown_field
            messages=[*history, {"role": role, "content": [
                {"type": "document", "source": {"type": "file", "file_id": f.id}},  # => files
            ]}],
        )
    """,
    "a tool runner, which uses a thread unless told not to": """
        @beta_tool
        def weather(city): ...
        @beta_tool(allowed_callers=["code_execution_20260120"])  # => programmatic_tool_calling
        def rows(query): ...
        model = "claude-sonnet-4-6"
        client.beta.messages.tool_runner(model=model, messages=m, tools=[weather])  # => threads
        client.beta.messages.tool_runner(model=model, messages=m, tools=[rows], thread=False)
    """,
    "other endpoints": """
        import anthropic
        client = anthropic.Anthropic()
        client.files.upload(file=report)  # => files
        client.messages.batches.create(requests=[  # => batches
            Request(custom_id=str(n), params=MessageCreateParamsNonStreaming(
                model="claude-fable-5", max_tokens=9, messages=[]))  # => model_retention
            for n in range(9)
        ])
        client.beta.agents.create(  # => managed_agents
            name="a", model="claude-opus-4-8", tools=tools,
            multiagent={"type": "coordinator", "agents": [
                {"type": "advisor", "model": "claude-sonnet-4-6"}]})  # => invalid_pair
    """,
    "JSON in a string": '''
        BODY = """{"tools": [{"type": "web_search_20260209"}]}"""  # => dynamic_filtering
    ''',
    "frameworks": """
        from pydantic_ai import Agent, CodeExecutionTool, WebSearchTool
        llm = ChatAnthropic(model="claude-fable-5")  # => model_retention
        llm.bind_tools([{"type": "web_fetch_20260209"}])  # => dynamic_filtering
        agent = Agent("anthropic:claude-fable-5", builtin_tools=[  # => model_retention
            CodeExecutionTool(),  # => code_execution
            WebSearchTool(),  # => unverified
        ])
    """,
    "a line inside brackets that is indented less than its block": """
        def ask():
            if ready:
                span = {"é": (now -  # é (
        before), "note": "(",
                }
            return {"type": "web_search_20260209"}  # => dynamic_filtering
    """,
    "lazy imports": """
        lazy import os; lazy from anthropic import Anthropic as Claude
        from lazy import lazy
        Claude().files.upload(file=report)  # => files
    """,
    "comprehensions that unpack": """
        names, merged = [*each for each in lists], {**each for each in tables}
        total = sum(*each for each in [[*lists], (each for each in lists)])
        anthropic.Anthropic().messages.create(
            model="claude-opus-4-8", max_tokens=9, messages=[],
            tools=[*group for group in groups],  # => unverified
        )
    """,
    "defaults of type parameters": """
        type Pair[T = int, *Rest = *tuple[int]] = list[T]
        class Box[T: (int, str) = int]:
            def tool[U = list[T]](self, type):
                if type in [{"type": "web_fetch_20260209"}]:  # => dynamic_filtering
                    return frozendict(type="web_search_20260209")  # => dynamic_filtering
    """,
    "a signed pattern": """
        match step:
            case +1:
                tool = {"type": "web_search_20260209"}  # => dynamic_filtering
    """,
    "type aliases and nested quotes": """
        type Tools[T] = list[T]
        TOOL = {"type": "web_search_20260209", "name": f"{"web"}_search"}  # => dynamic_filtering
    """,
}

UNVERIFIED = {
    "tools from elsewhere": """
        from config import TOOLS
        client.messages.create(model="claude-sonnet-4-6", messages=[], tools=TOOLS)  # => unverified
    """,
    "a parameter, which hides a constant": """
        model = "claude-sonnet-4-6"
        def ask(model):  # => unverified
            client.messages.create(model=model, max_tokens=9, messages=[])
    """,
    "the environment, with a default that is judged too": """
        model = os.environ.get("MODEL", "claude-fable-5")  # => unverified
        client.messages.create(model=model, messages=[])  # => model_retention
    """,
    "a type or callers": """
        A = {"type": settings.search, "name": "web_search"}  # => unverified
        B = {"type": "web_search_20260209", "allowed_callers": callers()}  # => unverified
        C = {"type": "advisor_20260301", "name": "advisor", "model": pick()}  # => unverified
    """,
    "a spread that may add or replace callers": """
        A = {**extra, "type": "web_search_20260209"}  # => unverified
        B = {"type": "web_search_20260209", "allowed_callers": ["direct"], **extra}  # => unverified
        C = {**extra, "type": "web_search_20260209", "allowed_callers": ["direct"]}
    """,
    "a client that is made on the spot": """
        Anthropic().messages.create(**load())  # => unverified
    """,
    "all the arguments": """
        import anthropic
        def ask(client, **arguments):  # => unverified
            return client.messages.create(**arguments)
    """,
    "a field of a data class": """
        @dataclass
        class Assistant:
            model: str = "claude-sonnet-4-6"  # => unverified
            def ask(self):
                client.messages.create(model=self.model, messages=[])
    """,
}

CLEAN = {
    "callers added by a constant, a spread, a loop or an assignment": """
        DIRECT = ("direct",)
        BASE = {"type": "web_search_20260209", "name": "web_search"}
        A = {**BASE, "allowed_callers": list(DIRECT)}
        B = BASE | {"allowed_callers": DIRECT}
        C = dict(BASE, allowed_callers=[*DIRECT])
        D = [{**t, "allowed_callers": DIRECT} for t in [{"type": "web_fetch_20260209"}]]
        E = {"type": "web_fetch_20260209", "name": "web_fetch", "max_uses": limit}
        E["allowed_callers"] = DIRECT
        tools = [{"type": "web_fetch_20260318"}, {"type": "web_search_20260318"}]
        for tool in tools:
            tool["allowed_callers"] = DIRECT
        client.messages.create(model="claude-sonnet-4-6", messages=m, tools=[A, B] + D + tools)
    """,
    "values that no rule is about": """
        def ask(system, messages, budget, schema, mcp):
            client.messages.create(
                model="claude-sonnet-4-6", max_tokens=budget, system=system, messages=messages,
                thinking={"type": "enabled", "budget_tokens": budget}, metadata=who(),
                tools=[{"name": t.name, "input_schema": {"type": t.kind}} for t in mcp],
            )
    """,
    "comments, prose and comparisons": '''
        """Never send {"type": "web_search_20260209"} to claude-fable-5."""
        # tools = [{"type": "code_execution_20260120"}]
        if tool["type"] == "web_search_20260209": ...
        PRICES = [{"model": "claude-fable-5", "input": 10}]
        caller = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
    ''',
    "other vendors, in a file that also uses Claude": """
        import anthropic
        twilio.messages.create(body=text, to=number)
        openai.beta.threads.messages.create(thread_id, role="user", content=text)
        openai.responses.create(model=name, tools=[{"type": "web_search_2025_08_26"}, *more])
        openai.chat.completions.create(model=name, messages=m, max_tokens=9, tools=tools, n=2)
        google = genai.Client()
        google.files.upload(file=report)
    """,
    "a line that is vouched for": """
        model = os.environ["MODEL"]  # secondchair: ignore[unverified]
        client.messages.create(model=model, messages=[])
    """,
    "values that hold themselves or double without end": "a = [1]\ns = 'claude'\n"
    + "a = [*a, *a, a]\ns = s + s\n" * 60
    + "a.append(a)\nx = {'type': 'bash_20250124', 'a': a, 's': s}\nx['x'] = x\n",
}


@pytest.mark.parametrize("case", [*FOUND, *UNVERIFIED, *CLEAN])
def test_python_is_judged_as_what_it_would_send(case):
    assert_as_marked("app.py", (FOUND | UNVERIFIED | CLEAN)[case])


def test_an_ignore_comment_silences_only_the_code_that_it_names():
    tool = '{"type": "web_search_20260209"}  # secondchair: ignore[unverified]'
    assert check(write("app.py", tool)).codes == ["dynamic_filtering"]


@pytest.mark.parametrize(("retention", "status"), [("zdr", 1), ("efs", 0), ("standard", 0)])
def test_an_unknown_model_is_unverified_only_where_some_model_would_be_refused(retention, status):
    file = write("app.py", "client.messages.create(model=name, messages=[])")
    assert check(file, "--retention", retention).status == status


def test_the_options_of_a_member_are_not_listed_again_for_each_of_them(monkeypatch):
    listed, options = [], program.options
    monkeypatch.setattr(program, "options", lambda of: listed.extend(options(of)) or options(of))
    writes = "".join(f"if a{n}: body['system'] = 'text {n}'\n" for n in range(200))
    code = f"body = dict(model='claude-fable-5', messages=[])\n{writes}c.messages.create(**body)"
    assert check(write("app.py", code)).codes == ["model_retention"]
    assert len(listed) < 5 * 200


def test_writes_to_unknown_keys_give_forms_in_proportion():
    writes = "".join(f"body[key{n}] = 1\n" for n in range(50))
    code = f"body = dict(model='claude-fable-5', messages=[])\n{writes}c.messages.create(**body)"
    assert len(list(program.read([(0, code)], "python"))) < 5 * 50


def test_the_code_is_never_run(tmp_path):
    write("app.py", "open('ran', 'w')\ntool = {'type': 'web_search_20250305'}")
    assert check("app.py").status == 0
    assert not (tmp_path / "ran").exists()


def test_a_block_with_nothing_in_it_is_a_syntax_error():
    assert check(write("app.py", "def ask():\n# claude\nask()\n")).codes == ["broken_file"]


def test_columns_count_characters_and_not_bytes():
    line = 'note = "{}"; tool = {{"type": "web_search_20260209"}}\n'
    plain, wide = (check(write("app.py", line.format(note))).places for note in ("abc", "é検😀"))
    assert plain and wide == plain


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_any_line_ending_gives_the_same_places(ending):
    code = b'if a:\n  b = (1 +  # A comment\n2)\ntool = {"type": "web_search_20260209"}\n'
    plain = check(write("app.py", code)).places
    assert plain and check(write("app.py", code.replace(b"\n", ending))).places == plain
