"""The requests, and the replies that count as correct."""

import json
import random
from dataclasses import dataclass
from functools import cached_property

EXECUTOR = "claude-sonnet-4-6"
ADVISOR = "claude-opus-4-8"
OPEN_MODEL = "open-model"

# The last user message tells the mock how to answer.
SHORT = "Answer briefly!"
LONG = "Answer at length!"
PACED = "Answer word by word!"
SLOW = "Take your time!"
CONSULT = "Get advice!"
ADVICE = "Check the empty list first, since the loop reads one item too many."
PAUSE = 0.05
"""Seconds between the first token of a SLOW answer and the rest."""
GAP = 0.002
"""Seconds between the events of a PACED answer, which is the LONG one as a model gives it."""

_WORDS = [
    "value",
    "index",
    "result",
    "config",
    "request",
    "buffer",
    "parse",
    "token",
    "cache",
    "error",
    "retry",
    "total",
    "naïve",
]


def tokens(cue):
    """The answer's pieces. They all differ, since LiteLLM takes repeats for a fault."""
    return [f"{_WORDS[n % len(_WORDS)]}{n} " for n in range(500 if cue in (LONG, PACED) else 20)]


@dataclass(frozen=True)
class Work:
    size: int = 2_000
    cue: str = SHORT
    model: str = EXECUTOR
    stream: bool = False
    advisor: bool = False

    @property
    def model_calls(self):
        return 1 + 2 * self.cue.count(CONSULT)

    @cached_property
    def answer(self):
        return "".join(tokens(self.cue))

    @property
    def headers(self):
        headers = {
            "content-type": "application/json",
            "anthropic-version": "2023-06-01",
            "x-api-key": "sk-made-up-key",
        }
        return headers | ({"anthropic-beta": "advisor-tool-2026-03-01"} if self.advisor else {})

    def body(self, model):
        """A coding agent's conversation of about `size` bytes, for a subject's name of `model`."""
        chance = random.Random(0)
        tools = [_tool(name, chance) for name in ("read_file", "run_tests")]
        if self.advisor:
            tools.append({"type": "advisor_20260301", "name": "advisor", "model": ADVISOR})
        system = {
            "type": "text",
            "text": _prose(chance, 60),
            "cache_control": {"type": "ephemeral"},
        }
        messages = [{"role": "user", "content": _prose(chance, 60)}]
        body = {"model": model, "max_tokens": 4096, "system": [system], "tools": tools}
        size = len(_encode([body, messages]))
        while size + 4_000 < self.size:
            messages += (pair := _round(chance, len(messages)))
            size += len(_encode(pair))
        messages += [
            {"role": "assistant", "content": [{"type": "text", "text": _prose(chance, 30)}]},
            {"role": "user", "content": self.cue},
        ]
        return _encode({**body, "messages": messages, "stream": self.stream})

    def check(self, status, reply):
        if status != 200 or (_streamed_text if self.stream else _text)(reply) != self.answer:
            raise SystemExit(f"A wrong reply to {self}: {status} {reply[:600]!r}")


def _encode(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _prose(chance, words):
    return " ".join(chance.choices(_WORDS, k=words)) + "."


def _tool(name, chance):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    return {"name": name, "description": _prose(chance, 20), "input_schema": schema}


def _round(chance, number):
    call = {"type": "tool_use", "id": f"toolu_{number:024}", "name": "read_file"}
    call["input"] = {"path": f"src/module_{number}.py"}
    lines = ('    {} = {}("{}", {})'.format(*chance.choices(_WORDS, k=4)) for _ in range(75))
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "\n".join(lines)}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": _prose(chance, 25)}, call]},
        {"role": "user", "content": [result]},
    ]


def _text(reply):
    message = json.loads(reply)
    return message["stop_reason"] == "end_turn" and message["content"][-1]["text"]


def _streamed_text(reply):
    events = [json.loads(line[5:]) for line in reply.splitlines() if line.startswith(b"data: {")]
    whole = events and events[-1]["type"] == "message_stop"
    return whole and "".join(event.get("delta", {}).get("text", "") for event in events)
