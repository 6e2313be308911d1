import base64
import codecs
import gzip
import json
import re

import pytest
import yaml

from tests.harness import EXECUTOR, SHARED, Reply, call, needs
from tests.lint.running import DIRECT, SEARCH, assert_as_marked, check, request, write
from tests.web.fakes import FakeSearxng, Found

RECORDINGS = SHARED / "data/recordings"
CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FROM_CODE = {**CALL, "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_0"}}


def reply(*content, **fields):
    return {"type": "message", "role": "assistant", "content": list(content), **fields}


def events_of(*content):
    events = [{"type": "message_start", "message": reply()}]
    events += [{"type": "content_block_start", "index": 0, "content_block": b} for b in content]
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)


def notebook(*cells):
    return {"cells": [{"cell_type": "code", "source": c.splitlines(keepends=True)} for c in cells]}


def test_a_finding_has_its_line_its_column_in_characters_and_its_path():
    text = '{"note": "é😀", "x": [\n {"é😀": 1, "type": "web_search_20260209"}]}'
    (report,) = check(write("a.json", text)).reports
    assert (report["line"], report["column"], report["path"]) == (2, 12, "x.0.type")
    assert re.search(r"20\d\d", report["source"])


def test_a_type_spelled_with_escapes_is_found():
    text = '{"type": "web\\u005fsearch\\u005f20260209"}'
    write("folder/a.json", text)
    assert check("folder").codes == ["dynamic_filtering"]


def test_comments_in_json_change_no_finding():
    body = json.dumps(request(link="http://a/*", tools=[SEARCH]), indent=1)
    plain = check(write("a.json", f"{{\n{body[2:]}")).places
    assert [code for *_, code in plain] == ["unknown_field", "dynamic_filtering"]
    assert check(write("a.json", f'{{ // "é\n{body[2:-2]}, /* a\n */ }}')).places == plain


def test_an_empty_export_is_not_clean():
    assert check(write("a.json", "")).status == 2


def test_a_tool_newer_than_the_catalog_is_reported_in_part_of_a_request():
    part = {"model": "claude-sonnet-4-6", "tools": [{"type": "teleport_20280101"}]}
    assert check(write("a.json", part)).codes == ["unknown_tool"]


def test_a_repeated_key_is_refused_as_the_gateway_refuses_it():
    text = json.dumps(DIRECT)[:-1] + ', "allowed_callers": null}'
    (report,) = check(write("a.json", text)).reports
    assert report["code"] == "broken_file"
    assert "duplicate" in report["reason"]


def test_a_malformed_request_is_reported_and_its_tools_are_still_judged():
    outcome = check(write("a.json", request(messages=[{"role": "user"}], tools=[SEARCH])))
    assert outcome.codes == ["invalid_request", "dynamic_filtering"]


def test_a_log_is_read_through_its_envelopes_and_past_a_broken_line():
    lines = [
        json.dumps({"at": 1, "request": request(tools=[DIRECT])}),
        "",
        '{"at": 2, "request": {"model": ',
        json.dumps({"at": 3, "body": json.dumps(request(tools=[SEARCH]))}),
    ]
    outcome = check(write("log.jsonl", "\n".join(lines)))
    assert outcome.places == [(3, 32, "broken_file"), (4, 11, "dynamic_filtering")]
    assert outcome.status == 2


def test_a_file_of_batch_items_is_one_batch_whose_items_are_each_judged():
    items = [{"custom_id": "a", "params": request(tools=[tool])} for tool in (DIRECT, SEARCH)]
    outcome = check(write("batch.jsonl", "\n".join(map(json.dumps, items))))
    found = [(each["line"], each["code"], each["path"]) for each in outcome.reports]
    assert found == [(1, "batches", ""), (2, "dynamic_filtering", "params.tools.0.type")]


def test_yaml_is_read_with_its_anchors_merges_tags_and_documents():
    assert_as_marked(
        "agents.yaml",
        """
        direct: &direct {allowed_callers: [direct]}
        tools:
          - <<: *direct
            type: web_search_20260209
          - type: web_fetch_20260209  # => dynamic_filtering
          - type: web_fetch_20260209
            allowed_callers: !Ref Callers  # => unverified
          - type: advisor_20260301
            model: ${ADVISOR}  # => unverified
        ---
        name: researcher  # => managed_agents
        model: {id: claude-opus-4-8}
        multiagent:
          type: multiagent_20261001
          advisor: {type: enabled, model: claude-sonnet-4-6}  # => invalid_pair
        """,
    )


def test_yaml_that_explodes_or_nests_without_end_is_answered_at_once():
    levels = [f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(40)]
    bomb = "\n".join(["a0: &a0 [{type: web_search_20260209}]", *levels])
    assert check(write("bomb.yaml", bomb)).codes == ["broken_file"]
    assert check(write("deep.yaml", "[" * 5000)).codes == ["broken_file"]


@pytest.mark.parametrize(
    "value",
    [
        {"model": "gpt-5", "max_tokens": 9, "messages": [], "n": 2, "tools": [{"type": "mcp"}]},
        request(response_format={"type": "json_object"}, tools=[{"type": "function"}]),
        {"id": 1, "title": "A chat", "model": "claude-sonnet-4-6", "messages": [{"from": "me"}]},
        [{"model": "claude-fable-5", "input_tokens": 9}],
        {"name": "claude-app", "type": "module", "tools": ["eslint"], "model": {"type": []}},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text"}]},
        '// settings\n{"compilerOptions": {"strict": true,},}',
    ],
)
def test_files_that_only_look_like_requests_are_clean(value):
    assert check(write("a.json", value)).reports == []


def test_a_notebook_is_one_program_and_places_are_those_of_the_file():
    cells = (
        '%pip install anthropic\n% pip install rich\n!ls\nKIND = "web_search_20260209"',
        "%%bash\necho {",
        'print("é\\n"); tool = {"type": KIND}',
    )
    file = write("a.ipynb", notebook(*cells))
    ((line, column, code),) = check(file).places
    assert code == "dynamic_filtering"
    assert file.read_text().splitlines()[line - 1][column - 1 :].startswith('\\"type\\": KIND')


SAMPLES = {
    "a.json": json.dumps(request(tools=[SEARCH]), indent=2),
    "a.jsonl": (json.dumps(request(tools=[SEARCH])) + "\n") * 2,
    "a.yaml": yaml.safe_dump(request(tools=[SEARCH])),
    "a.py": f"import anthropic\ntools = [\n  {SEARCH},\n]\n",
    "a.ts": f"const a = 1;\nconst tools = [\n  {SEARCH},\n];\n",
    "a.ipynb": json.dumps(notebook(f"import anthropic\ntool = {SEARCH}"), indent=1),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_bom_crlf_blank_lines_and_a_non_ascii_path_change_nothing(name):
    clean = SAMPLES[name].encode()
    expected = check(write(name, clean)).places
    assert expected
    saved = codecs.BOM_UTF8 + (b"\n\n" + clean + b"\n\n").replace(b"\n", b"\r\n")
    file = write(f"資料 é/コピー {name}", saved)
    outcome = check(file.parent)
    assert outcome.places == [(line + 2, column, code) for line, column, code in expected]
    assert outcome.reports[0]["file"] == str(file)
    assert check(write(name, codecs.BOM_UTF8 + clean)).places == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_utf_16_is_named_once_and_is_never_clean(name):
    write(f"folder/{name}", SAMPLES[name].encode("utf-16"))
    (report,) = check("folder").reports
    assert "Save it as UTF-8" in report["reason"]


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        ([{**CALL, "caller": {"type": "direct"}}], ["route_direct"]),
        ([FROM_CODE], ["route_filtered", "breach"]),
        ([{**CALL, "name": "bash_code_execution"}], ["breach"]),
    ],
)
def test_a_reply_shows_its_route_however_it_was_saved(content, codes):
    packed = base64.b64encode(gzip.compress(json.dumps(reply(*content)).encode())).decode()
    events = re.findall("data: (.*)", events_of(*content))
    files = [
        write("a.json", reply(*content)),
        write("a.sse", events_of(*content)),
        write("a.jsonl", "\n".join(events)),
        write("a.har", {"entries": [{"response": {"content": {"text": events_of(*content)}}}]}),
        write("a.yaml", f"response: {{body: {{string: !!binary {packed}}}}}"),
    ]
    for file in files:
        outcome = check(file)
        assert (outcome.codes, outcome.status) == (codes, int("breach" in codes)), file
    assert check(files[0], "--retention", "standard").status == 0


def test_a_recorded_reply_that_cannot_be_decoded_is_unverified():
    exchange = {
        "request": {"uri": "https://api.anthropic.com/v1/messages"},
        "response": {"body": {"string": b"\x8b\xff"}},
    }
    assert check(write("a.yaml", yaml.safe_dump(exchange))).codes == ["unverified"]


def test_a_recorded_call_of_another_endpoint_is_judged():
    exchange = {"request": {"uri": "https://api.anthropic.com/v1/files?beta=true"}}
    assert check(write("a.json", exchange)).codes == ["files"]


def recordings():
    """Each file, and the route that the folder's own README gives it."""
    needs(RECORDINGS.is_dir(), "the recorded exchanges are not here")
    rows = re.findall(r"^\| `(.+?)` \| (.+) \|$", (RECORDINGS / "README.md").read_text(), re.M)
    assert {name for name, _ in rows} == {file.name for file in RECORDINGS.glob("*.yaml")}
    for name, shows in rows:
        if shows.startswith("Advisor"):
            yield name, set()
        else:
            filtered = re.search("[Ff]iltered|excluded|container", shows)
            yield name, {"route_filtered" if filtered else "route_direct"}


def test_every_recording_is_classified_as_its_readme_says():
    for name, routes in recordings():
        reports = check(RECORDINGS / name).reports
        sent = {each["code"] for each in reports if ".request." in each["path"]}
        received = {each["code"] for each in reports if ".response." in each["path"]}
        filtered = routes == {"route_filtered"}
        assert ("dynamic_filtering" in sent) == filtered, name
        assert received == routes | ({"breach"} if filtered else set()), name
        assert not {"unverified", "broken_file", "invalid_request"} & (sent | received), name


@pytest.mark.parametrize("inclusion", ["full", "excluded"])
def test_what_our_gateway_filtered_is_local_and_no_breach(
    inclusion, stream, gateways, fakes, fake_anthropic, model
):
    search = fakes(FakeSearxng)
    search.results = [Found("https://a.example/", "A", "Text.")]
    settings = {"upstreams": {"claude": fake_anthropic.settings()}, "search": search.settings()}
    program = call("code_execution", {"code": "print(await web_search({'query': 'a'}))"})
    model.queue(EXECUTOR, Reply(program), "Done.")
    tool = {**SEARCH, "type": "web_search_20260318", "response_inclusion": inclusion}
    saved = gateways(settings).http.post("/v1/messages", json=request(tools=[tool], stream=stream))

    assert "code_execution_tool_result" in saved.text
    outcome = check(write("reply.sse" if stream else "reply.json", saved.content))
    assert (outcome.codes, outcome.status) == (["route_local"], 0)
