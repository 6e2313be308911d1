"""Converting a cloud's stream, whatever the network does to its bytes."""

import json
import struct
import zlib
from itertools import pairwise

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.upstreams.cloud.errors import Errors
from secondchair.upstreams.cloud.eventstream import EventStreamReply
from secondchair.upstreams.cloud.replies import SseReply
from secondchair.wire.errors import ApiError
from tests.clouds.fakes import ACCOUNT, aws_frame, chunk_frame
from tests.harness import read_sse

STOP = {"type": "message_stop"}

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
texts = st.lists(st.text(max_size=20) | st.sampled_from(["error", "\n\n", "\r"]), max_size=6)
cuts = st.lists(st.integers(0, 1200), max_size=30)


class Received:
    status = 200

    def __init__(self, data, cuts=()):
        self.headers = {}
        edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
        self._pieces = (data[start:end] for start, end in pairwise(edges))

    async def read(self):
        return next(self._pieces, b"")


def convert(kind, data, cuts=()):
    reply, pieces = kind(Received(data, cuts), Errors("cloud", ())), []
    while True:
        with pytest.raises(StopIteration) as returned:
            reply.read().send(None)
        if not returned.value.value:
            return read_sse(b"".join(pieces).decode())
        pieces.append(returned.value.value)
        assert pieces[-1].endswith(b"\n\n")


def deltas(texts):
    delta = {"type": "content_block_delta", "index": 0}
    return [{**delta, "delta": {"type": "text_delta", "text": text}} for text in texts]


def compact(event):
    return json.dumps(event, separators=(",", ":")).encode()


@quick
@given(texts, cuts, st.sampled_from([compact, lambda event: json.dumps(event, indent=1).encode()]))
def test_frames_give_the_same_events_however_they_are_split(texts, cuts, write):
    events = [*deltas(texts), STOP]
    data = b"".join(chunk_frame(write(event)) for event in events)
    assert convert(EventStreamReply, data, cuts) == events


def test_frames_can_arrive_a_byte_at_a_time():
    events = [*deltas(["a", "b"]), STOP]
    data = b"".join(chunk_frame(compact(event)) for event in events)
    assert convert(EventStreamReply, data, range(len(data))) == events


def test_headers_of_every_type_are_skipped_as_botocore_skips_them():
    values = {0: b"", 1: b"", 2: b"1", 3: b"12", 4: b"1234", 5: bytes(8), 6: b"\0\2\xff\xff"}
    values |= {8: bytes(8), 9: bytes(16)}
    others = b"".join(b"\2h%d%c%b" % (kind, kind, value) for kind, value in values.items())
    unusual = chunk_frame(compact(STOP), others)
    reference = EventStreamBuffer()
    reference.add_data(unusual)
    assert next(reference).headers[":event-type"] == "chunk"
    usual = chunk_frame(compact(STOP))
    assert convert(EventStreamReply, usual + unusual + usual) == [STOP] * 3


def test_a_frame_of_a_new_event_type_is_skipped():
    new = aws_frame({":event-type": "heartbeat", ":message-type": "event"}, b"")
    assert convert(EventStreamReply, new + chunk_frame(compact(STOP)) + new) == [STOP]


def test_a_change_to_any_byte_of_a_frame_is_noticed():
    frame = chunk_frame(compact(STOP))
    for at in range(len(frame)):
        damaged = frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]
        with pytest.raises(ApiError, match="damaged event stream"):
            convert(EventStreamReply, frame + damaged)


def test_a_frame_of_absurd_size_is_refused_before_it_is_read():
    prelude = struct.pack(">II", 2**31, 0)
    with pytest.raises(ApiError, match="damaged event stream"):
        convert(EventStreamReply, prelude + struct.pack(">I", zlib.crc32(prelude)))


def test_an_error_frame_with_no_payload_is_an_error_event():
    headers = {":message-type": "error", ":error-code": "ThrottlingException"}
    [event] = convert(EventStreamReply, aws_frame({**headers, ":error-message": ACCOUNT}, b""))
    assert event["error"]["type"] == "rate_limit_error"


@quick
@given(texts, cuts, st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_an_error_event_is_replaced_however_the_bytes_are_split(texts, cuts, newline):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": ACCOUNT}}
    data = b"".join(
        b"event: %b\ndata: %b\n\n" % (event["type"].encode(), compact(event))
        for event in [*deltas(texts), error]
    )
    *passed, last = convert(SseReply, data.replace(b"\n", newline), cuts)
    assert passed == deltas(texts)
    assert last["error"]["type"] == "overloaded_error"
    assert ACCOUNT not in json.dumps(last)


@pytest.mark.parametrize("wrap", [dict, lambda error: [error]], ids=["bare", "in a list"])
def test_googles_own_error_inside_a_stream_is_an_error_event(wrap):
    error = {"error": {"code": 429, "message": ACCOUNT, "status": "RESOURCE_EXHAUSTED"}}
    [event] = convert(SseReply, b"data: %b\n\n" % compact(wrap(error)))
    assert event["error"]["type"] == "rate_limit_error"
