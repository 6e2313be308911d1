"""What `Guard` adds to the official SDK's own CPU per call, against a mock on loopback."""

import json
import time
from functools import partial

import anthropic

from bench.rig.measure import interleaved
from bench.rig.process import Running
from bench.rig.subjects import Mock
from bench.rig.table import duration, print_table, verdict
from bench.rig.work import Work
from secondchair.guard import Guard

ROWS = {
    "2 KB": (Work(2_000), 2000),
    "50 KB": (Work(50_000), 1000),
    "400 KB": (Work(400_000), 300),
}


def pass_on(request, call_next):
    return call_next(request)


def cpu_of_one_call(client, work, body):
    began = time.process_time()
    message = client.messages.create(**body)
    spent = time.process_time() - began
    if message.content[-1].text != work.answer:
        raise SystemExit(f"A wrong reply to {work}")
    return spent


def against_target(added):
    return f"{added:+.1%} ({verdict('under 5%', added < 0.05)})"


def main():
    # Any middleware at all makes the SDK merge its headers again, so that cost is shown apart.
    stacks = {"none": [], "empty": [pass_on], "guard": [Guard(retention="zdr")]}
    table = []
    with Running(Mock()) as mock:
        clients = {
            name: anthropic.Anthropic(
                base_url=mock.url,
                api_key="made-up",
                http_client=anthropic.DefaultHttpxClient(trust_env=False),
                middleware=middleware,
            )
            for name, middleware in stacks.items()
        }
        for name, (work, calls) in ROWS.items():
            body = json.loads(work.body(work.model))
            probes = {key: partial(cpu_of_one_call, it, work, body) for key, it in clients.items()}
            cpu = interleaved(probes, calls)
            over_sdk, over_empty = (cpu["guard"] / cpu[base] - 1 for base in ("none", "empty"))
            table.append(
                {
                    "Request": name,
                    "SDK alone": duration(cpu["none"]),
                    "With empty middleware": duration(cpu["empty"]),
                    "With Guard": duration(cpu["guard"]),
                    "Over empty middleware": against_target(over_empty),
                    "Over the SDK alone": against_target(over_sdk),
                }
            )
    print_table(table)


if __name__ == "__main__":
    main()
