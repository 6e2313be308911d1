"""Strict chat completions servers. Both show their reasoning, as llama.cpp does."""

import json
import uuid

from aiohttp import web

from tests.harness import openai_rules as rules
from tests.harness.calls import ADVISOR, EXECUTOR
from tests.harness.fake import FakeUpstream, pieces, refuse_marks, require
from tests.harness.gateway import UPSTREAM_KEY, UPSTREAM_KEY_ENV

DONE = b"data: [DONE]\n\n"
FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def chunk(delta=None, finish_reason=None, **fields):
    """One chunk of a stream, for `Reply(events=...)`."""
    choice = {"index": 0, "delta": delta or {}, "logprobs": None, "finish_reason": finish_reason}
    return {"id": "chatcmpl-fake", "object": "chat.completion.chunk", "choices": [choice], **fields}


class FakeOpenAI(FakeUpstream):
    kind = "openai"

    def settings(self, **more):
        return {
            "kind": self.kind,
            "base_url": f"{self.url}/v1",
            "api_key_env": UPSTREAM_KEY_ENV,
            "covered_by": ["zdr"],
            "openai_api": True,
            **more,
        }

    async def route(self, request, seen):
        authorised = seen.headers.get("authorization") == f"Bearer {UPSTREAM_KEY}"
        require(authorised or not self.strict, "Incorrect API key provided.", 401)
        if (seen.method, seen.path) == ("GET", "/v1/models"):
            data = [{"id": name, "object": "model"} for name in (EXECUTOR, ADVISOR)]
            return web.json_response({"object": "list", "data": data})
        require((seen.method, seen.path) == ("POST", "/v1/chat/completions"), "Invalid URL.", 404)
        if self.strict:
            self.check(seen.body)
        return await self.answer(request, seen, seen.body.get("stream"))

    def check(self, body):
        rules.check_fields(body, rules.FIELDS)
        refuse_marks(body)
        rules.check_limits(body)
        rules.check_tools(body)
        rules.check_messages(body, set())

    def error(self, status, message):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        codes = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
        code = "context_length_exceeded" if "prompt is too long" in message else codes.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_frame(self, status, message):
        return self.frame({"error": {**self.error(status, message)["error"], "code": status}})

    def frame(self, event):
        return f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()

    def message(self, reply, seen):
        require(False, "This fake only streams, since the gateway always asks it to.")

    def events(self, reply, seen):
        yield chunk({"role": "assistant", "content": "", "refusal": None}, model=seen.model)
        yield "start"
        for delta in _deltas(reply.blocks):
            yield chunk(delta, model=seen.model)
            yield "block"
        yield "end"
        yield chunk({}, FINISH_REASONS.get(reply.stop_reason, "stop"), model=seen.model)
        if seen.body.get("stream_options", {}).get("include_usage"):
            yield chunk(choices=[], usage=_usage(seen.usage), model=seen.model)
        yield DONE


class FakeCompatible(FakeOpenAI):
    """What vLLM, Ollama and llama.cpp all honour: what one of them ignores is refused here."""

    def settings(self, **more):
        return super().settings(openai_api=None, **more)

    def check(self, body):
        rules.check_fields(body, rules.FIELDS - {"max_completion_tokens"} | {"max_tokens", "top_k"})
        refuse_marks(body)
        rules.check_tools(body)
        rules.check_messages(body, {"reasoning", "reasoning_content"})
        rules.check_chat_template(body)


def _deltas(blocks):
    calls = 0
    for block in blocks:
        if block["type"] == "tool_use":
            call_id = block["id"] or f"call_{uuid.uuid4().hex[:24]}"
            function = {"name": block["name"], "arguments": ""}
            opening = {"index": calls, "id": call_id, "type": "function", "function": function}
            yield {"tool_calls": [opening]}
            for piece in pieces(json.dumps(block["input"])):
                yield {"tool_calls": [{"index": calls, "function": {"arguments": piece}}]}
            calls += 1
        else:
            field = {"text": "content", "thinking": "reasoning_content"}[block["type"]]
            yield from ({field: piece} for piece in pieces(block[block["type"]]))


def _usage(usage):
    prompt = usage["input_tokens"] + usage["cache_read_input_tokens"]
    return {
        "prompt_tokens": prompt,
        "completion_tokens": usage["output_tokens"],
        "total_tokens": prompt + usage["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": usage["cache_read_input_tokens"]},
    }
