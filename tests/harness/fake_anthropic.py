"""A strict Claude API."""

import json
import uuid

from aiohttp import web

from tests.harness import anthropic_rules as rules
from tests.harness.calls import ADVISOR, EXECUTOR
from tests.harness.fake import FakeUpstream, pieces, refuse_marks, require
from tests.harness.model import tokens

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
VERSIONS = ("2023-06-01", "2026-10-21")


class FakeAnthropic(FakeUpstream):
    kind = "anthropic"

    def reset(self):
        super().reset()
        self.native_tools = set(rules.SERVER_TOOLS)
        self.extra_fields = set()
        self.binds_thinking = True
        self._served_signatures = set()

    def settings(self, **more):
        """Each client's own key is passed on, unless `api_key_env=UPSTREAM_KEY_ENV` is given."""
        return {"kind": self.kind, "base_url": self.url, "claude_api": True, **more}

    async def route(self, request, seen):
        key = seen.headers.get("x-api-key") or seen.headers.get("authorization")
        require(key or not self.strict, "x-api-key header is required", 401)
        version = seen.headers.get("anthropic-version")
        require(version in VERSIONS or not self.strict, "anthropic-version: header is required")
        match seen.method, seen.path:
            case "POST", "/v1/messages":
                self.check(seen.body, seen.model, seen.betas, version)
                return await self.answer(request, seen, seen.body.get("stream"))
            case "POST", "/v1/messages/count_tokens":
                self.check(seen.body, seen.model, seen.betas, version, counting=True)
                found = {"input_tokens": self.input_tokens(seen.body)}
            case "GET", "/v1/models":
                data = [_model(EXECUTOR), _model(ADVISOR)]
                found = {"data": data, "has_more": False, "first_id": EXECUTOR, "last_id": ADVISOR}
            case _:
                found = {"method": seen.method, "path": seen.path, "query": seen.query}
                found["body"] = seen.raw.decode(errors="replace")
        return web.json_response(found, headers=self.reply_headers())

    def check(self, body, model, betas, version, counting=False):
        """Every rule on a body. `model`, `betas` and `version` are wherever the wire keeps them."""
        if not self.strict:
            return
        fields = rules.COUNT_FIELDS if counting else rules.FIELDS
        rules.check_fields(body, fields | self.extra_fields, version)
        require(model, "model: Field required")
        require(counting or "max_tokens" in body, "max_tokens: Field required")
        refuse_marks(body)
        rules.check_tools(body, model, self.native_tools, betas)
        rules.check_blocks(body, self.native_tools, version)
        rules.check_citations(body)
        rules.check_cache_markers(body)
        rules.check_order(body, model)
        binding = (body.get("thinking") or {}).get("block_binding") or {}
        bound = self.binds_thinking and binding.get("prefix_mismatch_behavior") != "drop_block"
        rules.check_thinking(body, self._served_signatures if bound else None)

    def input_tokens(self, body):
        return tokens(rules.prefix(body))

    def reply_headers(self):
        return {"request-id": f"req_{uuid.uuid4().hex}"}

    def error(self, status, message):
        kind = ERROR_TYPES.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()

    def message(self, reply, seen):
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": seen.model,
            "content": [self._block(block, seen) for block in reply.blocks],
            **_ending(reply),
            "usage": seen.usage,
        }

    def _block(self, block, seen):
        if block["type"] == "tool_use" and not block["id"]:
            return {**block, "id": f"toolu_{uuid.uuid4().hex[:24]}"}
        if block["type"] == "thinking" and "signature" not in block:
            return rules.signed(seen.body, block["thinking"])
        if block["type"] == "thinking":
            self._served_signatures.add(block["signature"])
        return block

    def events(self, reply, seen):
        message, ending = self.message(reply, seen), _ending(reply)
        usage = {**seen.usage, "output_tokens": 1}
        for late in ("iterations", "server_tool_use"):
            usage.pop(late, None)
        opening = {**message, **dict.fromkeys(ending), "content": [], "usage": usage}
        yield {"type": "message_start", "message": opening}
        yield "start"
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            start, deltas = _streamed(block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
                yield "block"
            yield {"type": "content_block_stop", "index": index}
        yield "end"
        yield {"type": "message_delta", "delta": ending, "usage": seen.usage}
        yield {"type": "message_stop"}


def _ending(reply):
    return {"stop_reason": reply.stop_reason, "stop_sequence": None, **reply.delta}


def _streamed(block):
    """How a block starts, and the deltas that complete it."""
    kind = block["type"]
    if kind == "text":
        cited = block.get("citations") or []
        deltas = [{"type": "citations_delta", "citation": each} for each in cited]
        deltas += [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        return {**block, "text": "", **({"citations": []} if cited else {})}, deltas
    if kind == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": each} for each in pieces(block[kind])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {**block, "thinking": "", "signature": ""}, deltas
    if kind.endswith("tool_use") and (block.get("caller") or {}).get("type", "direct") == "direct":
        written = ["", *pieces(json.dumps(block["input"]) if block["input"] else "")]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in written]
        return {**block, "input": {}}, deltas
    return block, []


def _model(name):
    return {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": "2026-01-01T00:00:00Z",
        "lifecycle": "active",
    }
