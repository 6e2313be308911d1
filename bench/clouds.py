"""CPU per request on Bedrock and Vertex, beside the Claude API and LiteLLM's Bedrock route."""

import argparse
import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from bench.rig import mock
from bench.rig.measure import cpu_per_request, interleaved
from bench.rig.process import Running, leave_the_network
from bench.rig.subjects import LiteLLM, Mock, Secondchair
from bench.rig.table import duration, print_table, verdict
from bench.rig.work import ADVISOR, CONSULT, EXECUTOR, GAP, LONG, PACED, Work
from tests.clouds.fakes import ENV, REGION, chunk_frame

OVER_ANTHROPIC, UNDER_LITELLM = 2, 10
STREAM, ADVICE = Work(cue=LONG, stream=True), Work(cue=CONSULT, advisor=True)
ROWS = {
    "500 events, one at a time": replace(STREAM, cue=PACED),
    "500 events in one burst": STREAM,
    "20 events in one burst": Work(stream=True),
    "Advisor round, 2 KB": ADVICE,
    "Advisor round, 400 KB": replace(ADVICE, size=400_000),
}


def bedrock(cue, stream):
    events = (json.dumps(event, separators=(",", ":")).encode() for event in mock.events(cue))
    return "application/vnd.amazon.eventstream", list(map(chunk_frame, events))


WIRES = {
    "/messages": mock.anthropic,
    "/invoke": mock.anthropic,
    "/invoke-with-response-stream": bedrock,
    ":rawPredict": mock.anthropic,
    ":streamRawPredict": mock.anthropic,
}


class CloudMock(Mock):
    def command(self, port, upstream, folder):
        return [sys.executable, "-m", "bench.clouds", "--mock", port]


class OnCloud(Secondchair):
    def __init__(self, name, table):
        self.name, self.table = name, table

    def config(self, upstream):
        head = 'state_dir = "state"\n[upstreams.cloud]\ncovered_by = ["zdr"]\n'
        return f'{head}base_url = "{upstream}"\n{self.table}'

    def environment(self):
        return {**super().environment(), **ENV, "TOKEN": "made-up"}


class LiteLLMOnBedrock(LiteLLM):
    name = "LiteLLM on Bedrock"

    def models(self, upstream):
        where = {"api_key": None, "aws_region_name": REGION, "api_base": upstream}
        names = {EXECUTOR: EXECUTOR, "advised": EXECUTOR, ADVISOR: ADVISOR}
        return {
            name: {"model": f"bedrock/invoke/us.anthropic.{model}", **where}
            for name, model in names.items()
        }

    def environment(self):
        return {**super().environment(), **ENV}


BASELINE, PEER = Secondchair(), LiteLLMOnBedrock()
CLOUDS = [
    OnCloud("Bedrock", f'kind = "bedrock"\nregion = "{REGION}"'),
    OnCloud("Vertex", 'kind = "vertex"\nregion = "global"\nproject = "p"\napi_key_env = "TOKEN"'),
]


def report(title, figures):
    for cloud in CLOUDS:
        ours, ratio = figures[cloud], figures[cloud] / figures[BASELINE]
        cells = {"Work": title, "On": cloud.name, "CPU": duration(ours)}
        cells |= {"On anthropic": duration(figures[BASELINE]), "Ratio": f"{ratio:.2f}"}
        cells["Target"] = verdict(f"at most {OVER_ANTHROPIC}", ratio <= OVER_ANTHROPIC)
        if PEER in figures:
            lead = figures[PEER] / ours
            cells |= {PEER.name: duration(figures[PEER]), "LiteLLM / ours": f"{lead:.1f}"}
            cells["Its target"] = verdict(f"at least {UNDER_LITELLM}", lead >= UNDER_LITELLM)
        yield cells


def compare(options):
    subjects = [BASELINE, *CLOUDS]
    if not options.no_peers:
        PEER.install()
        leave_the_network()
        subjects.append(PEER)
    table = []
    with Running(CloudMock()) as upstream, ExitStack() as stack:
        running = {each: stack.enter_context(Running(each, upstream)) for each in subjects}
        for title, work in ROWS.items():
            print(f"Measuring {title}", file=sys.stderr)
            probes = {
                subject: partial(cpu_per_request, process, work, options.seconds)
                for subject, process in running.items()
            }
            table += report(title, interleaved(probes, options.repeats))
    print_table(table)
    print(
        f"\nCPU is per request. One at a time is an event every {duration(GAP)}. Bedrock's requests"
        " are signed.\nLiteLLM is measured on Bedrock only."
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.clouds", description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="leave out LiteLLM")
    parser.add_argument("--seconds", type=float, default=1.5, help="of load for each sample")
    parser.add_argument("--repeats", type=int, default=3, help="samples; the median is shown")
    parser.add_argument("--mock", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.mock:
        mock.serve(options.mock, WIRES)
    else:
        compare(options)


if __name__ == "__main__":
    main()
