import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.web.passages import passages
from tests.harness import SHARED, needs
from tests.sandbox.qa import documents, share_kept

FILLER = "Nothing of note is said in this line. " * 60
awkward = st.text('ab AB.!?\n\r\t"。」語のก\u0301İß\0', max_size=300) | st.text(max_size=300)


@pytest.mark.parametrize("name", ["covidqa", "jaquad"])
def test_a_quarter_of_the_characters_keeps_95_percent_of_the_answers(name):
    path = SHARED / "data" / "qa" / f"{name}.json"
    needs(path.is_file(), "the question-answering sets")
    assert share_kept(documents(path), passages) >= 0.95


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward, awkward, st.integers(-1, 200))
def test_passages_are_verbatim_in_order_and_within_the_budget(text, query, max_chars):
    found = passages(text, query, max_chars)
    assert sum(map(len, found)) <= max(max_chars, 0)
    assert all(found)
    start = 0
    for passage in found:
        start = text.index(passage, start) + len(passage)


@pytest.mark.parametrize(
    ("sentence", "query"),
    [
        ("The bridges were inspected in 1998.", "bridge inspection"),
        ("Le café ferme à minuit.", "CAFE"),
        ("Die Erdwärmepumpe läuft leise.", "Wärmepumpen"),
        ("Столицей государства стал Киев.", "столица"),
        ("İstanbul büyüktür.", "istanbul"),
        ("وُلِدَ الكاتِبُ في القاهرة.", "الكاتب"),
        ("भारत की राजधानी दिल्ली है।", "राजधानी क्या है"),
        ("กรุงเทพเป็นเมืองหลวงของไทย", "เมืองหลวงคือที่ไหน"),
        ("当時の首都は奈良でした。", "首都はどこですか"),
        ("新しいＧＰＵのﾒﾓﾘは大きい。", "gpu メモリ"),
        ("长江是中国最长的河流。", "哪条河最长"),
        ("대한민국의 수도는 서울이다.", "수도가 어디"),
    ],
)
def test_a_sentence_is_found_in_any_script_and_inflection(sentence, query):
    assert sentence in "".join(passages(f"{FILLER}\n{sentence}\n{FILLER}", query, 60))


def test_a_short_word_does_not_match_inside_longer_ones():
    text = "The main trail is plain. " * 40 + "Then AI arrived. " + FILLER
    assert passages(text, "AI", 20) == ["Then AI arrived."]


def test_the_sentence_after_a_match_comes_along():
    text = f"{FILLER}Who designed the dome? It was Wren. {FILLER}"
    assert passages(text, "dome", 40) == ["Who designed the dome? It was Wren."]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_wrapped_sentence_stays_whole(newline):
    lines = textwrap.wrap("The dome, at 3.5 km from the river, was finished only much later.", 20)
    sentence = newline.join(lines)
    assert passages(f"{FILLER}{sentence} {FILLER}", "dome", 75) == [sentence]


def test_text_without_any_stops_is_still_searched():
    assert "needle" in "".join(passages("hay " * 5000 + "needle " + "hay " * 5000, "needle", 200))
    assert "針" in "".join(passages("藁" * 5000 + "針" + "藁" * 5000, "針", 200))


def test_without_a_match_the_opening_is_given():
    assert passages("First. Second. " + FILLER, "zebra", 16) == ["First. Second."]
    assert passages("Short.", "zebra") == ["Short."]
    assert passages("", "zebra") == []


def test_a_result_object_in_place_of_its_text_is_named():
    with pytest.raises(TypeError, match="text must be a str, not dict"):
        passages({"content": "text"}, "query")
