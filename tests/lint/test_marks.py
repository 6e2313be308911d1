import pytest

from secondchair.lint.marks import WORDS, marked


@pytest.mark.parametrize("word", [*WORDS, b"wait_20261101", b"wait_20300101"])
def test_each_word_marks_a_text_wherever_it_stands(word):
    padding = b"a clause " * 50
    assert marked(word) and marked(padding + word) and marked(word + b" " + padding)


def test_a_text_that_only_resembles_one_is_not_marked():
    assert not marked(b"clause messages.append web_page tool_tip beta.x backup_2024 " * 50)
