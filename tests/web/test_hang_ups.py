"""A large page or reply arrives whole, although its server hangs up straight after sending it."""

import gzip
import json
import random
import socketserver
import threading

import pytest

from tests.harness import EXECUTOR, Reply, call
from tests.harness.tls import PrivateCa
from tests.web.fakes import fetch_tool, search_tool

END = "The last words."
# It shrinks to a third, as prose does. One that shrinks much more arrives in a single read.
PADDING = " ".join(random.Random(1).choices([str(number) for number in range(50)], k=1_000_000))


def framed(body, *, sized, compressed):
    body = gzip.compress(body.encode(), 1) if compressed else body.encode()
    length = b"Content-Length: %d\r\n" % len(body) if sized else b""
    return length + (b"Content-Encoding: gzip\r\n" if compressed else b"") + b"\r\n" + body


pytestmark = [
    pytest.mark.parametrize("sized", [False, True], ids=["until closed", "sized"]),
    pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"]),
]


class HangingUp(socketserver.BaseRequestHandler):
    def handle(self):
        with self.server.tls.wrap_socket(self.request, server_side=True) as connection:
            request = connection.recv(65536)
            while request.startswith(b"POST") and b"format=json" not in request:
                request += connection.recv(65536)
            rest = b"\r\n" if b"robots.txt" in request else self.server.rest
            connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + rest)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ca = PrivateCa(tmp_path_factory.mktemp("ca"))
    with socketserver.TCPServer(("127.0.0.1", 0), HangingUp) as server:
        server.tls, server.ca_file = ca.tls, ca.ca_file
        server.url = f"https://127.0.0.1:{server.server_address[1]}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def gateway(gateways, fake_openai, site, server):
    search = {"provider": "searxng", "base_url": server.url, "covered_by": ["zdr"]}
    config = {"upstreams": {"fake": fake_openai.settings()}, "search": search}
    return gateways({**config, "fetch": site.settings()}, env={"SSL_CERT_FILE": server.ca_file})


def test_a_page_arrives_whole(gateway, model, server, sized, compressed):
    server.rest = framed(f"<!--{PADDING}--><p>{END}", sized=sized, compressed=compressed)
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": server.url})))
    result = gateway.ask(server.url, tools=[fetch_tool()]).content[1].content
    assert result.content.source.data == END


def test_search_results_arrive_whole(gateway, model, server, sized, compressed):
    reply = {"padding": PADDING, "results": [{"url": "https://a.example", "title": END}]}
    server.rest = framed(json.dumps(reply), sized=sized, compressed=compressed)
    model.queue(EXECUTOR, Reply(call("web_search", {"query": "words"})))
    assert [hit.title for hit in gateway.ask(tools=[search_tool()]).content[1].content] == [END]
