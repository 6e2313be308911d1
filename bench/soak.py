"""Mixed requests with faults: each gets its own answer or a clear error, and nothing leaks."""

import argparse
import asyncio
import json
import random
import re
import sys
from collections import Counter

import aiohttp
import uvloop

from bench.rig.process import Running
from bench.rig.subjects import Secondchair, Unruly
from bench.rig.table import megabytes, print_table
from bench.rig.unruly import FAULTS, FILTER, order
from bench.rig.work import ADVISOR, CONSULT, EXECUTOR, OPEN_MODEL, SHORT, Work

CLIENTS = 32
STAGES = 10
KINDS = {"relay": 50, "translated": 20, "advisor": 20, "filter": 1, "refused": 4, "malformed": 5}
TOOLS = {
    "advisor": {"type": "advisor_20260301", "name": "advisor", "model": ADVISOR},
    "filter": {"type": "web_fetch_20260318", "name": "web_fetch"},
    "refused": {"type": "code_execution_20260120", "name": "code_execution"},
}
LOOKUP = {"name": "lookup", "input_schema": {"type": "object"}}


class Impatient(Secondchair):
    def config(self, upstream):
        return super().config(upstream).replace("kind =", "idle_timeout = 2\nkind =")


async def one(session, number):
    """What became of request `number`. Raises AssertionError if that was not right."""
    chance, tag = random.Random(number), f"tag{number}"
    (kind,) = chance.choices(list(KINDS), KINDS.values())
    (fault,) = chance.choices(["none", "abandoned", *FAULTS], [880, 20, 20, 20, 20, 20, 18, 2])
    target = chance.choice(["executor", "advisor"]) if kind == "advisor" else "executor"
    stream = chance.random() < 0.5
    asked = order(tag, "stall" if fault == "abandoned" else fault, target, chance.randrange(4))
    cue = {"advisor": CONSULT, "filter": FILTER}.get(kind, SHORT)
    padding = "x" * chance.choices([1000, 100_000, 2_000_000], [980, 19, 1])[0]
    body = {
        "model": OPEN_MODEL if kind == "translated" else EXECUTOR,
        "max_tokens": "many" if kind == "malformed" else 99,
        "stream": stream,
        "tools": [TOOLS.get(kind, LOOKUP)],
        "messages": [{"role": "user", "content": f"{asked} {cue} {padding}"}],
    }
    try:
        async with (
            asyncio.timeout(0.03 if fault == "abandoned" else 60),
            session.post("/v1/messages", data=json.dumps(body, separators=(",", ":"))) as response,
        ):
            reply = await response.read()
    except TimeoutError:
        assert fault == "abandoned", "no answer"
        return "abandoned by the client"

    assert set(re.findall(rb"tag\d+", reply)) <= {tag.encode()}, "another request's answer"
    streamed = response.content_type == "text/event-stream"
    last = json.loads(reply.rstrip().rpartition(b"\ndata: ")[2] if streamed else reply)
    if kind in ("refused", "malformed"):
        assert (response.status, last["type"]) == (400, "error")
        return "refused"
    if fault != "none" and target == "executor":
        assert last["type"] == "error" and "gateway failed" not in last["error"]["message"]
        return "a clear error"
    assert last["type"] == ("message_stop" if stream else "message"), last
    assert tag.encode() in reply and b"end_turn" in reply
    if kind == "filter":
        assert b'"stdout":"%d\\n"' % number in reply, reply
    if kind == "advisor":
        assert (b'"advisor_result"' in reply) == (fault == "none")
    return "answered" if fault == "none" else "answered without advice"


async def stage(url, numbers, outcomes):
    async def client(session):
        for number in numbers:
            try:
                outcomes[await one(session, number)] += 1
            except (AssertionError, ValueError, aiohttp.ClientError) as error:
                outcomes["WRONG"] += 1
                print(f"Request {number}: {error!r}"[:400], file=sys.stderr)

    async with aiohttp.ClientSession(url, headers=Work(advisor=True).headers) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    await asyncio.sleep(1)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    size = parser.parse_args().requests // STAGES
    outcomes, table = Counter(), []
    with Running(Unruly()) as upstream, Running(Impatient(), upstream) as gateway:
        for done in range(size, size * STAGES + 1, size):
            uvloop.run(stage(gateway.url, iter(range(done - size, done)), outcomes))
            memory, descriptors = megabytes(gateway.resident_bytes()), gateway.process.num_fds()
            table.append({"Requests": str(done), "Memory": memory, "Descriptors": str(descriptors)})
        crashes = (gateway.folder / "log").read_text().count("crashed")
    print_table(table)
    print(*(f"{count} {outcome}" for outcome, count in outcomes.most_common()), sep=", ")
    if outcomes["WRONG"] or crashes:
        sys.exit(f"{outcomes['WRONG']} wrong answers and {crashes} crashes")


if __name__ == "__main__":
    main()
