import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.tools.web.provenance import as_seen
from secondchair.tools.web.secrets import secrets_in
from secondchair.web.domains import Domains, Rule, parse_url


@pytest.mark.parametrize(
    ("entry", "covered", "not_covered"),
    [
        (
            "example.com",
            "example.com a.b.EXAMPLE.com.:8080/x",
            "notexample.com example.com.evil.net",
        ),
        ("example.com", "ｅxample。com", "exаmple.com evil.net/example.com example.com@evil.net"),
        ("docs.example.com", "v2.docs.example.com", "example.com api.example.com"),
        ("日本語.jp", "xn--wgv71a119e.jp 日本語.jp", "日本.jp"),
        ("a.com/blog", "a.com/blog a.com/blog/1 a.com//BLOG a.com/%62log", "a.com/ a.com/x/blog"),
        ("a.com/blog/", "a.com/x/%2e%2e/blog/1 a.com/x\\..\\blog/", "a.com/blog/../x a.com/blogs"),
        ("a.com/*/articles", "a.com/en/articles/1 a.com/a/b/articles", "a.com/articles"),
        ("a.com/", "a.com a.com/x", "b.com"),
    ],
)
def test_an_entry_covers_every_spelling_of_its_place_and_no_other(entry, covered, not_covered):
    domains = Domains((Rule.parse(entry),))
    urls = covered.split() + not_covered.split()
    assert [url for url in urls if domains.admits(parse_url(f"https://{url}"))] == covered.split()


@pytest.mark.parametrize(
    "entry", ["", ".", "/blog", "a..com", "a b.com", "a.com:8080", "me@a.com", "a.com?x", "ex*.com"]
)
def test_a_malformed_entry_is_refused(entry):
    with pytest.raises(ValueError, match=r"example\.com"):
        Rule.parse(entry)


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(["a", "0", "07", "255", "0x7f", "xn--", "-", "_", "."]), min_size=1)
)
def test_an_entry_means_the_same_in_capitals_and_with_a_slash(parts):
    def parsed(entry):
        with suppress(ValueError):
            return Rule.parse(entry)

    entry = "".join(parts)
    assert parsed(entry) == parsed(f"{entry.upper()}/")


def test_an_allowed_entry_with_a_path_opens_nothing_to_a_fetch():
    domains = Domains((Rule.parse("a.com/blog"), Rule.parse("b.com")))
    assert not domains.admits_fetch(parse_url("https://a.com/blog/1"))
    assert domains.admits_fetch(parse_url("https://b.com/blog/1"))


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("See https://a.com/x.", "https://a.com/x"),
        ("[a](https://a.com/x), [b](https://a.com/y)", "https://a.com/y"),
        ("(see https://a.com/Lisp_(language))", "https://a.com/Lisp_(language)"),
        ("[a](https://a.com/x)[b](https://a.com/y)", "https://a.com/x"),
        ("https://a.com/xを読んで", "https://a.com/x"),
        ("「https://a.com/資料」を読んで", "https://a.com/%E8%B3%87%E6%96%99"),
        ("https://a.com/wiki/東京を要約して", "https://a.com/wiki/東京"),
        ('{"u":"https:\\/\\/a.com\\/x?a=1\\u0026b=2"}', "https://a.com/x?a=1&b=2"),
        ('<a href="https://a.com/x?a=1&amp;b=2">', "https://a.com/x?a=1&b=2"),
        ("Summarise A.com/x#part", "https://a.com/x"),
        ("İ http://a.com/x", "https://a.com/x"),
        ("What is on a.com?", "https://a.com"),
        ("**https://a.com:8443/x**", "https://a.com:8443/x"),
        ("https://a.com:443/x", "https://a.com/x"),
        ("https://a.com/x;https://a.com/y", "https://a.com/x"),
        ("https://a.com/wiki/東京から引用して", "https://a.com/wiki/東京"),
        ("【https://a.com/wiki/東京】", "https://a.com/wiki/東京"),
        ("https://a.com/wiki/東京（公式）", "https://a.com/wiki/東京"),
        ("“https://a.com/wiki/Café”", "https://a.com/wiki/Café"),
        (json.dumps({"u": "https://a.com/wiki/東京𠮷"}), "https://a.com/wiki/東京𠮷"),
        (json.dumps({"u": "See\na.com/x\nfor more."}), "https://a.com/x"),
        ('{"u":"https:\\u002F\\u002Fa.com\\u002Fx?a\\u003d1"}', "https://a.com/x?a=1"),
    ],
)
def test_a_url_is_found_as_people_and_programs_write_it(text, url):
    assert as_seen(parse_url(url), ["Nothing.", text]) == parse_url(url)


def test_a_link_may_be_copied_with_its_entities():
    link = "https://a.com/x?a=1&amp;b=2"
    assert as_seen(parse_url(link), [f'<a href="{link}">']) == parse_url("https://a.com/x?a=1&b=2")


@pytest.mark.parametrize(
    "url",
    [
        "https://a.com.au/docs/x.html?secret=1",
        "https://a.com.au/docs/x.html/more",
        "https://a.com.au/docs/x",
        "https://a.com.au/docs",
        "https://a.com.au/",
        "https://a.com/",
        "https://com.au/docs/x.html",
        "https://secret.a.com.au/docs/x.html",
        "https://a.com.au:8443/docs/x.html",
        "https://a.com.au/DOCS/x.html",
        "http://a.com.au/docs/x.html",
        "https://mail.example/",
    ],
)
def test_a_url_that_the_model_altered_is_not_found(url):
    assert as_seen(parse_url(url), ["See https://a.com.au/docs/x.html or me@mail.example."]) is None


@pytest.mark.parametrize(
    ("tail", "secrets"),
    [
        ("?apiKey=abc&q=token", ["abc"]),
        ("?access_token=abc&password=def", ["abc", "def"]),
        ("/hook/ghp_" + "a" * 36, ["ghp_" + "a" * 36]),
        ("/sk-learn-is-a-library-for-machine-learning?pageToken=abc&key=colour", []),
        ("?max_tokens=100&tokenizer=bpe&secretary=lee", []),
    ],
)
def test_keys_and_passwords_are_told_from_ordinary_parameters(tail, secrets):
    assert secrets_in(parse_url(f"https://a.com{tail}")) == secrets
