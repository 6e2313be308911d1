"""The SSE parser, against httpx2's."""

from itertools import pairwise

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.wire import sse
from secondchair.wire.errors import ApiError

VALUES = st.lists(st.sampled_from([*" :{}aé\u2028\x0b\x85", "data", "data: "]), max_size=4)
LINES = st.one_of(
    st.just(""),
    st.builds(
        lambda name, colon, value: name + colon + "".join(value),
        st.sampled_from(["data", "data", "event", "id", "", " data", "metadata", "database"]),
        st.sampled_from([": ", ":", ":  ", ""]),
        VALUES,
    ),
)
STREAMS = st.lists(st.tuples(LINES, st.sampled_from(["\n", "\r\n", "\r"])), max_size=14).map(
    # The comment keeps a CR from coming last, where httpx2 takes it for a blank line as well.
    lambda lines: "".join(line + ending for line, ending in lines).encode() + b": end\n"
)


def parse(*chunks):
    parser = sse.SseParser()
    return [data for chunk in chunks for data in parser.feed(chunk)]


def split(data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def reference(data):
    response = httpx2.Response(
        200,
        content=data,
        headers={"content-type": "text/event-stream"},
        request=httpx2.Request("GET", "http://127.0.0.1/"),
    )
    return [event.data.encode() for event in httpx2.EventSource(response)]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(STREAMS, st.data())
def test_any_stream_split_anywhere_reads_as_httpx2_reads_it_whole(stream, draws):
    cuts = draws.draw(st.lists(st.integers(0, len(stream)), max_size=8))
    whole = parse(stream)
    assert parse(*split(stream, cuts)) == whole
    assert parse(*split(stream, range(len(stream)))) == whole
    # httpx2 also reports an event that has a name or an id but no data.
    assert [data for data in whole if data] == [data for data in reference(stream) if data]


@pytest.mark.parametrize("cut", range(5))
def test_a_byte_order_mark_is_skipped_once(cut):
    stream = b"\xef\xbb\xbfdata: 1\n\n\xef\xbb\xbfdata: 2\n\n"
    assert parse(stream[:cut], stream[cut:]) == [b"1"]


def test_an_unfinished_event_is_not_given_out():
    assert parse(b"data: 1\n\ndata: 2\n") == [b"1"]


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_FRAME", 100)
    with pytest.raises(ApiError, match="stream event of more than"):
        parse(b"data: ", *[b"x" * 10] * 11)
