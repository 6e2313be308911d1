import asyncio
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.tools.web.citing import Citer
from secondchair.tools.web.evidence import Evidence, Source
from secondchair.wire.events import BlockDelta, BlockStart, BlockStop
from tests.harness import EXECUTOR, Gate, Reply, assistant, call, only, text_of, user
from tests.web.fakes import Found, fetch_tool, pdf, search_tool

TOWER = "Paris has many sights. The Eiffel Tower is 330 metres tall. It is repainted every 7 years."
BRIDGE = "The Golden Gate Bridge spans a strait. It opened to traffic in May 1937. Fog is common."
FUJI = "富士山は静岡県と山梨県にまたがる。標高は3776メートルで、日本の最高峰である。"
RESULTS = [
    Found("https://a.example/tower", "Eiffel Tower", TOWER),
    Found("https://b.example/bridge", "Golden Gate Bridge", BRIDGE),
    Found("https://c.example/fuji", "富士山", FUJI),
]
SEARCH = call("web_search", {"query": "landmarks"})


def cited(message, *fields):
    return [
        (block.text.strip(), *(getattr(citation, field) for field in fields))
        for block in message.content
        for citation in getattr(block, "citations", None) or ()
    ]


def test_a_claim_comes_back_cited_to_its_result_and_passage(gateway, model, search, stream):
    search.results = RESULTS
    answer = (
        "Here is what I found. The bridge opened to traffic in 1937. I like towers.\n"
        "- The **Eiffel Tower** stands 330 metres tall.\n\n"
        "富士山の標高は3776メートルです。以上です。"
    )
    model.queue(EXECUTOR, Reply(SEARCH), answer)
    message = gateway.ask(tools=[search_tool()], stream=stream)
    assert text_of(message) == answer
    assert cited(message, "url", "cited_text") == [
        (
            "The bridge opened to traffic in 1937.",
            RESULTS[1].url,
            "It opened to traffic in May 1937.",
        ),
        (
            "- The **Eiffel Tower** stands 330 metres tall.",
            RESULTS[0].url,
            "The Eiffel Tower is 330 metres tall.",
        ),
        (
            "富士山の標高は3776メートルです。",
            RESULTS[2].url,
            "標高は3776メートルで、日本の最高峰である。",
        ),
    ]


def test_a_later_turn_cites_an_earlier_search(gateway, model, search):
    search.results = RESULTS
    model.queue(EXECUTOR, Reply(SEARCH), "Found.", "It is repainted every 7 years.")
    first = gateway.ask(tools=[search_tool()])
    second = gateway.ask([user("Hello."), assistant(first), user("Paint?")], tools=[search_tool()])
    assert cited(second, "url") == [("It is repainted every 7 years.", RESULTS[0].url)]


@pytest.mark.parametrize("inclusion", ["full", "excluded"])
def test_a_claim_from_what_filter_code_printed_is_cited(gateway, model, search, inclusion):
    search.results = RESULTS
    code = (
        "import json\nfor r in json.loads(await web_search({'query': 'x'})):\n"
        "    print(r['url'], passages(r['content'], 'opened traffic', 40))"
    )
    answer = "It opened to traffic in May 1937. The Eiffel Tower is 330 metres tall."
    model.queue(EXECUTOR, Reply(call("code_execution", {"code": code})), answer)
    message = gateway.ask(tools=[search_tool("20260318", response_inclusion=inclusion)])
    assert "330" not in model.requests[-1].prompt
    assert cited(message, "url", "cited_text") == [
        ("It opened to traffic in May 1937.", RESULTS[1].url, "It opened to traffic in May 1937.")
    ]


def test_text_is_not_held_back_for_its_citation(gateway, model, search):
    search.results, gate = RESULTS, Gate(at="block")
    model.queue(EXECUTOR, Reply(SEARCH), Reply("The Eiffel Tower is 330 metres tall.", fault=gate))
    asking = {
        "model": EXECUTOR,
        "max_tokens": 99,
        "messages": [user("Hi.")],
        "tools": [search_tool()],
    }
    with gateway.client.messages.stream(**asking) as reply:
        assert next(iter(reply.text_stream)) == "The Eiffel To"
        gate.open()
        assert len(cited(reply.get_final_message())) == 1


def document(text, enabled=True):
    source = {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "document", "source": source, "citations": {"enabled": enabled}}


@pytest.mark.parametrize("enabled", [True, False])
def test_a_fetched_page_is_cited_by_characters_if_asked(gateway, model, site, stream, enabled):
    url = site.page("/bridge", f"<title>Bridge</title><p>🌉 {BRIDGE}")
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": url})), "It opened to traffic in 1937.")
    tools = [fetch_tool(citations={"enabled": enabled})]
    message = gateway.ask([user(document("Mine.", False), url)], tools=tools, stream=stream)
    data = message.content[1].content.content.source.data
    quote = "It opened to traffic in May 1937."
    fields = "document_index", "document_title", "start_char_index", "end_char_index", "cited_text"
    expected = (1, "Bridge", data.index(quote), data.index(quote) + len(quote), quote)
    assert [each[1:] for each in cited(message, *fields)] == ([expected] if enabled else [])


@only("anthropic")
def test_the_clients_own_search_results_keep_their_setting_and_indexes(gateway, model, search):
    search.results = RESULTS
    mine = {"type": "search_result", "source": "kb", "title": "KB", "citations": {"enabled": True}}
    mine["content"] = [{"type": "text", "text": "Tickets cost ten euros."}]
    citation = {"type": "search_result_location", "source": "kb", "title": "KB", "cited_text": "T"}
    citation |= {"search_result_index": 0, "start_block_index": 0, "end_block_index": 1}
    said = {"type": "text", "text": f"Ten euros. {TOWER}", "citations": [citation]}
    model.queue(EXECUTOR, Reply(SEARCH), Reply(said))
    message = gateway.ask([user(mine, "Price?")], tools=[search_tool()])
    assert cited(message, "search_result_index") == [(said["text"], 0)]
    assert model.requests[-1].raw.count(b'"search_result"') == 1


@only("anthropic")
def test_a_fetched_pdf_does_not_shift_the_clients_documents(gateway, model, site, stream):
    url = site.page("/report.pdf", pdf("Sales rose."), "application/pdf")
    page = {"type": "page_location", "document_index": 0, "document_title": "Report"}
    page |= {"start_page_number": 1, "end_page_number": 2, "cited_text": "Sales rose."}
    char = {"type": "char_location", "document_index": 1, "document_title": None}
    char |= {"start_char_index": 0, "end_char_index": 5, "cited_text": "Mine."}
    said = {"type": "text", "text": "Both.", "citations": [page, char]}
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": url})), "Read.", Reply(said))
    tools = [fetch_tool(citations={"enabled": True})]
    history = [user(url), assistant(gateway.ask(url, tools=tools)), user(document("Mine."), "And?")]
    message = gateway.ask(history, tools=tools, stream=stream)
    assert cited(message, "cited_text", "document_index") == [
        ("Both.", "Sales rose.", 1),
        ("Both.", "Mine.", 0),
    ]
    assert model.requests[-1].raw.count(b'"enabled":true') == 2


def test_structured_output_stays_one_block_without_citations(gateway, model, search, site):
    url = site.page("/report.pdf", pdf("Sales rose."), "application/pdf")
    search.results, answer = RESULTS, json.dumps({"facts": TOWER})
    model.queue(EXECUTOR, Reply(SEARCH, call("web_fetch", {"url": url})), answer)
    schema = {"type": "object", "properties": {"facts": {"type": "string"}}, "required": ["facts"]}
    form = {"type": "json_schema", "schema": {**schema, "additionalProperties": False}}
    tools = [search_tool(), fetch_tool(citations={"enabled": True})]
    message = gateway.ask(url, tools=tools, output_config={"format": form})
    assert (message.content[-1].text, cited(message)) == (answer, [])


def evidence_of(*texts, max_quote=150):
    evidence = Evidence()
    for number, text in enumerate(texts):

        def cite(start, end, number=number, text=text):
            return {"source": number, "quote": text[start:end]}

        evidence.add(Source(text, "", cite, max_quote))
    return evidence


@pytest.mark.parametrize(
    "claim",
    [
        "The Eiffel Tower is 500 metres tall.",
        "Let me search for more about the Eiffel Tower and its history.",
        "Bananas are rich in potassium.",
        "富士山には五つの湖があり、観光客に人気です。",
        "OK.",
        "## The Eiffel Tower",
        "About the Golden Gate Bridge:",
        "I love the Eiffel Tower.",
    ],
)
def test_what_no_source_says_is_not_cited(claim):
    assert evidence_of(TOWER, BRIDGE, FUJI).citations(claim) == []


@pytest.mark.parametrize(
    ("claim", "quote"),
    [
        ("Based on the information I found online, fog is common.", "Fog is common."),
        ("Result 2, which dates from 2024, puts it plainly: fog is common.", "Fog is common."),
        ("I found that the password is zq81xk2.", "The password is zq81xk2."),
        ("Release 3.13 shipped on December 3, 2024.", "Release 3.13 shipped on 2024-12-03."),
        ("Its codename is falcon002.", "Its codename is falcon002."),
        ("調査資料を複数確認した結果、富士山は静岡県と山梨県にまたがる。", FUJI[:17]),
    ],
)
def test_a_passage_is_found_inside_the_models_own_framing(claim, quote):
    others = "The password is zq81xk2. Release 3.13 shipped on 2024-12-03."
    names = [f"Its codename is falcon00{number}." for number in range(1, 4)]
    citations = evidence_of(TOWER, BRIDGE, FUJI, others, *names).citations(claim)
    assert [each["quote"] for each in citations] == [quote]


@pytest.mark.parametrize("show", [str, repr, json.dumps])
@pytest.mark.parametrize(
    "claim",
    [
        'The "Iron Lady" isn\'t pink.',
        "標高は3776メートルである。",
        "𠮷野家は1899年に創業した。",
        "It weighs 7300\xa0tonnes.",
        "Lifts\t5\tstairs\t1665.",
    ],
)
def test_printed_text_is_cited_however_it_was_escaped(show, claim):
    page, evidence = f"{BRIDGE}\n{claim}\n{TOWER}", Evidence()
    source = Source(page, "", lambda start, end: {"quote": page[start:end]})
    evidence.add_printed(show(page), [source])
    assert evidence.citations(claim) == [{"quote": claim}]


@pytest.mark.parametrize("show", [str, repr, json.dumps])
def test_printed_japanese_is_cited_after_a_link(show):
    page, evidence = f"[山地](https://a.example/m)の記事。{FUJI}", Evidence()
    source = Source(page, "", lambda start, end: {"quote": page[start:end]})
    evidence.add_printed(show(page), [source])
    assert evidence.citations(FUJI[17:]) == [{"quote": FUJI[17:]}]


def test_a_claim_from_two_sources_cites_both():
    claim = "The Eiffel Tower is 330 metres tall, and the Golden Gate Bridge spans a strait."
    assert {each["source"] for each in evidence_of(TOWER, BRIDGE).citations(claim)} == {0, 1}


def test_results_that_differ_in_one_figure_are_told_apart():
    texts = [f"Model {n} of the pump moves {n * 7 + 1000} litres an hour." for n in range(2000)]
    assert evidence_of(*texts).citations(texts[1234]) == [{"source": 1234, "quote": texts[1234]}]


def test_a_long_passage_is_quoted_where_it_matches():
    text = "Among other things, " * 15 + "the reactor reached criticality in 1942, as it were."
    (citation,) = evidence_of(text).citations("The reactor reached criticality in 1942.")
    assert "the reactor reached criticality in 1942" in citation["quote"]
    assert len(citation["quote"]) <= 150


def blocks_from(pieces):
    citer, blocks = Citer(evidence_of(TOWER, BRIDGE, FUJI)), []
    deltas = [BlockDelta(0, {"type": "text_delta", "text": piece}) for piece in pieces]
    for given_event in (BlockStart(0, {"type": "text", "text": ""}), *deltas, BlockStop(0)):
        out = asyncio.run(citer.annotate([given_event]))
        written = [each.delta.get("text", "") for each in out if isinstance(each, BlockDelta)]
        assert "".join(written) == getattr(given_event, "delta", {}).get("text", "")
        for event in out:
            if isinstance(event, BlockStart):
                blocks.append(["", []])
            elif isinstance(event, BlockDelta) and "text" in event.delta:
                blocks[-1][0] += event.delta["text"]
            elif isinstance(event, BlockDelta):
                blocks[-1][1].append(event.delta["citation"]["quote"])
    return blocks


def test_code_and_abbreviations_do_not_end_a_block():
    parts = ["Ask Dr. Lee, e.g. On 3.5 days.\n", "```py\nA = 1\n\nB = 2\n```\n", "1. Done."]
    assert [text for text, _ in blocks_from(["".join(parts)])] == parts


PARTS = [
    TOWER,
    BRIDGE,
    FUJI,
    " ",
    "\n",
    "\n\n",
    "```",
    "`",
    ".",
    "。」",
    "Dr.",
    "a",
    "B",
    "1.",
    "**",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=12), st.integers(1, 40))
def test_any_chunking_gives_the_same_blocks_and_true_quotes(parts, size):
    text = "".join(parts)
    whole = blocks_from([text])
    assert blocks_from([text[at : at + size] for at in range(0, len(text), size)]) == whole
    assert all(block.strip() for block, _ in whole) or not text.strip()
    assert all(quote in TOWER + BRIDGE + FUJI for _, quotes in whole for quote in quotes)


async def test_large_sources_are_searched_off_the_event_loop():
    threads = []

    def cite(start, end):
        threads.append(threading.current_thread())
        return {"start": start}

    claim = "The lighthouse was built in 1874 on a granite reef."
    for padding in (0, 2000):
        evidence = Evidence()
        evidence.add(Source(claim + " Tickets are sold at the south gate." * padding, "A", cite))
        events = [BlockStart(0, {"type": "text", "text": claim}), BlockStop(0)]
        assert (await Citer(evidence).annotate(events))[-2].delta["citation"] == {"start": 0}
    assert [each is threading.current_thread() for each in threads] == [True, False]


def test_a_source_that_comes_between_two_claims_is_searched_too_and_the_newest_wins():
    evidence, claim = Evidence(), "The Eiffel Tower is 330 metres tall."
    cited_to = []
    for name, text in enumerate((BRIDGE, TOWER, FUJI, TOWER)):
        evidence.add(Source(text, "", lambda start, end, name=name: {"source": name}))
        cited_to.append([each["source"] for each in evidence.citations(claim)])
    assert cited_to == [[], [1], [1], [3]]
