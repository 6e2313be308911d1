"""Bodies arrive whole in both directions, and a connection does not go on holding them."""

import asyncio
import os
import socket
import threading
import zlib
from contextlib import contextmanager

import psutil
import pytest
from multidict import CIMultiDict

from secondchair.config.upstreams import HttpSettings
from secondchair.server.worker import run
from secondchair.upstreams.base import read_all
from secondchair.upstreams.http import Http, onward
from secondchair.wire.errors import ApiError
from tests.harness.tls import PrivateCa

FRAMINGS = {
    "chunked": lambda events: (
        b"Transfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n"
        % b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
    ),
    "sized": lambda events: (
        b"Content-Length: %d\r\n\r\n%b" % (sum(map(len, events)), b"".join(events))
    ),
    "until closed": lambda events: b"\r\n" + b"".join(events),
}


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("ca"))


@contextmanager
def answering_once(reply, tls):
    def answer():
        connection = listener.accept()[0]
        with tls.wrap_socket(connection, server_side=True) if tls else connection as connection:
            connection.recv(65536)
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http{'s' if tls else ''}://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("pause", [0, 0.02], ids=["quick reader", "slow reader"])
@pytest.mark.parametrize("count", [10, 500, 10_000])
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_burst_and_a_hang_up_lose_nothing(ca, framing, secure, count, pause):
    events = [b"data: %0100d\n\n" % number for number in range(count)]

    async def fetch(url):
        http = Http("test", HttpSettings(kind="openai", ca_file=ca.ca_file), url)
        try:
            reply, chunks = await http.request("GET", url, {}), []
            while chunk := await asyncio.sleep(pause) or await reply.read():
                chunks.append(chunk)
            return b"".join(chunks)
        finally:
            await http.aclose()

    reply = b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + FRAMINGS[framing](events)
    with answering_once(reply, secure and ca.tls) as url:
        assert run(fetch(url)) == b"".join(events)


async def test_a_slow_reader_is_not_taken_for_a_silent_upstream():
    release = asyncio.Event()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\na")
        await release.wait()
        writer.write(b"b")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        http = Http("test", HttpSettings(kind="openai", idle_timeout=0.3), url)
        reply = await http.request("GET", url, {})
        assert await reply.read() == b"a"
        await asyncio.sleep(0.7)
        release.set()
        assert await reply.read() == b"b"
        with pytest.raises(ApiError, match="idle timeout"):
            await reply.read()
        await http.aclose()


async def test_a_backlog_is_given_out_in_pieces():
    body = b"x" * 3_000_000
    with answering_once(b"HTTP/1.1 200 OK\r\n" + FRAMINGS["sized"]([body]), None) as url:
        http = Http("test", HttpSettings(kind="openai"), url)
        reply, chunks = await http.request("GET", url, {}), []
        while chunk := await asyncio.sleep(0.01) or await reply.read():
            chunks.append(chunk)
        await http.aclose()
    assert b"".join(chunks) == body
    assert max(map(len, chunks)) <= 256 * 1024


def posting_over_tls(ca, answer, use):
    async def main():
        async with await asyncio.start_server(answer, "127.0.0.1", ssl=ca.tls) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            http = Http("test", HttpSettings(kind="openai", ca_file=ca.ca_file), url)
            try:
                return await use(lambda body: http.request("POST", url, {}, body))
            finally:
                await http.aclose()

    return run(main())


def test_open_tls_connections_do_not_keep_the_room_of_their_requests(ca):
    body = os.urandom(10_000_000)

    async def answer(reader, writer):
        assert b"Content-Length: %d\r\n" % len(body) in await reader.readuntil(b"\r\n\r\n")
        checksum = 0
        for _ in range(100):
            checksum = zlib.crc32(await reader.readexactly(len(body) // 100), checksum)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nSum: %d\r\n\r\n" % checksum)
        await reader.read()
        writer.close()

    async def use(post):
        before = psutil.Process().memory_info().rss
        replies = [await post(body) for _ in range(20)]
        assert {reply.headers["sum"] for reply in replies} == {str(zlib.crc32(body))}
        return psutil.Process().memory_info().rss - before

    assert posting_over_tls(ca, answer, use) < 6 * len(body)


def test_a_refusal_is_heard_while_the_body_is_still_going_out(ca):
    heard = asyncio.Event()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nNo.")
        await heard.wait()
        writer.transport.abort()

    async def use(post):
        reply = await post(bytes(30_000_000))
        heard.set()
        return reply.status, await read_all(reply, 100)

    assert posting_over_tls(ca, answer, use) == (413, b"No.")


def test_a_header_is_withheld_however_it_is_written():
    headers = CIMultiDict([("TE", "a"), ("Via", "1"), ("te", "b"), ("hOsT", "c"), ("Via", "2")])
    assert list(onward(headers).items()) == [("Via", "1"), ("Via", "2")]
