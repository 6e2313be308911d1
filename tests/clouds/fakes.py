"""Strict fakes of the clouds: the Claude API's rules, behind each platform's wire and sign-in.

    fake = fakes(FakeBedrock)
    gateways({"upstreams": {"bedrock": fake.settings()}}, env=ENV)

`seen.model` is the Claude API's name for the model, and `seen.body` the Messages body.
"""

import base64
import binascii
import json
import re
import struct
import uuid
from urllib.parse import unquote

import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.harness import CLIENT_KEY, UPSTREAM_KEY, UPSTREAM_KEY_ENV, FakeAnthropic
from tests.harness.anthropic_rules import SERVER_TOOLS
from tests.harness.fake import require
from tests.harness.fake_anthropic import VERSIONS

REGION = "us-west-2"
ACCOUNT = "111122223333"
WORKSPACE = "wrkspc_01MadeUp"
PROJECT = "made-up-project"
AWS_KEYS = Credentials("AKIDMADEUP", "made-up-secret", "made-up-session")

# With keys in the environment, botocore's chain ends at its first link.
ENV = {
    "AWS_ACCESS_KEY_ID": AWS_KEYS.access_key,
    "AWS_SECRET_ACCESS_KEY": AWS_KEYS.secret_key,
    "AWS_SESSION_TOKEN": AWS_KEYS.token,
    "AWS_EC2_METADATA_DISABLED": "true",
}

_SIGNATURE = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(.+), SignedHeaders=([a-z0-9;-]+), Signature=([0-9a-f]{64})"
)
_PARTNER_BETAS = {
    *("compact-2026-01-12", "computer-use-2025-01-24", "computer-use-2025-11-24"),
    *("context-1m-2025-08-07", "context-management-2025-06-27", "fallback-credit-2026-06-01"),
    *("interleaved-thinking-2025-05-14", "mid-conversation-tool-changes-2026-07-01"),
    *("thinking-binding-controls-2026-08-01", "thinking-display-updates-2026-08-18"),
    *("token-counting-2024-11-01", "tool-search-tool-2025-10-19"),
}
_BEDROCK_BETAS = {
    *_PARTNER_BETAS,
    *("effort-2025-11-24", "fine-grained-tool-streaming-2025-05-14", "tool-examples-2025-10-29"),
}
_CLAUDE_API_ONLY = {"container", "diagnostics", "fallbacks", "inference_geo", "mcp_servers"}
_CLAUDE_API_ONLY |= {"resumption", "speed", "thread"}


class FakeCloud(FakeAnthropic):
    """The Claude API's own paths, headers and body."""

    base_path = ""
    offers = ()
    filters = True
    betas = None
    """The flags that it takes, if it refuses others."""
    lacks = frozenset()
    unread_sources = ()
    limit = 32 * 2**20

    def reset(self):
        super().reset()
        self.native_tools = set(self.offers)
        self.deployments = {}
        """From an id of the operator's to the model behind it."""

    def settings(self, **more):
        base_url = self.url + self.base_path
        return {"kind": self.kind, "base_url": base_url, "covered_by": ["zdr"], **more}

    def authorise(self, seen):
        key = seen.headers.get("authorization")
        require(key == f"Bearer {UPSTREAM_KEY}", "The credentials are not valid.", 401)

    def named(self, model_id):
        return model_id

    def admit(self, seen):
        require(CLIENT_KEY not in str(seen.headers.items()), "A client's key reached a cloud.")
        require(seen.method == "POST", "Method not allowed.", 405)
        require(seen.headers.get("content-type") == "application/json", "Bad content type.", 415)
        require(len(seen.raw) <= self.limit, "Request too large.", 413)
        self.authorise(seen)

    async def route(self, request, seen):
        self.admit(seen)
        path = re.fullmatch(rf"{self.base_path}/v1/messages(/count_tokens)?", seen.path)
        require(path, "Not found.", 404)
        version = seen.headers.get("anthropic-version")
        require(version in VERSIONS, "anthropic-version: header is required")
        call = {"betas": seen.betas, "version": version, "counting": bool(path[1])}
        return await self.serve(request, seen, seen.model, seen.body.get("stream"), **call)

    async def serve(self, request, seen, model_id, stream, *, betas, version, counting):
        seen.model = self.deployments.get(model_id) or self.named(model_id)
        body = {key: value for key, value in seen.body.items() if not key.startswith("anthropic_")}
        if self.strict:
            self.check_platform(body, betas)
        self.check(body, seen.model, betas, version, counting)
        if counting:
            return web.json_response(self.count(self.input_tokens(body)))
        return await self.answer(request, seen, stream)

    def check_platform(self, body, betas):
        require(self.betas is None or set(betas) <= self.betas, "invalid beta flag")
        for name in self.lacks & body.keys():
            require(False, f"{name}: Extra inputs are not permitted")
        for tool in body.get("tools") or ():
            filtering = re.match(r"web_(search|fetch)_2026", tool.get("type") or "")
            require(self.filters or not filtering, "tools: only the basic web tools are offered")
        for kind in self.unread_sources:
            found = re.search(rf'"source": {{[^{{}}]*"type": "{kind}"', json.dumps(body))
            require(not found, f"{kind} sources are not supported")
        if self.betas is not None:
            edits = any(flag.startswith(("context-management", "compact")) for flag in betas)
            require(edits or "context_management" not in body, "context_management: Extra inputs")
            require('"scope":' not in json.dumps(body), "cache_control.scope: Extra inputs")

    def count(self, tokens):
        return {"input_tokens": tokens}

    def reply_headers(self):
        return {**super().reply_headers(), "anthropic-organization-id": ACCOUNT}


class FakeAmazon(FakeCloud):
    """Checks Signature Version 4 with botocore's own arithmetic."""

    service: str

    def settings(self, **more):
        return super().settings(**{"region": REGION, **more})

    def authorise(self, seen):
        headers = seen.headers
        if headers.get("authorization", "").startswith("Bearer "):
            return super().authorise(seen)
        given = _SIGNATURE.fullmatch(headers.get("authorization", ""))
        require(given, "Missing Authentication Token", 403)
        names = given[2].split(";")
        needed = {"host", *(name for name in map(str.lower, headers) if name.startswith("x-amz-"))}
        require(needed <= set(names), f"These headers must be signed: {sorted(needed)}", 403)
        valid = headers.get("x-amz-security-token") == AWS_KEYS.token
        require(valid, "The security token included in the request is invalid.", 403)
        url = f"http://{headers['host']}{seen.path}?{seen.query}"
        signed = AWSRequest("POST", url, {name: headers[name] for name in names}, seen.raw)
        signed.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(AWS_KEYS, self.service, REGION)
        statement = signer.string_to_sign(signed, signer.canonical_request(signed))
        expected = signer.scope(signed), signer.signature(statement, signed)
        require((given[1], given[3]) == expected, "The request signature does not match.", 403)
        return None


class FakeAws(FakeAmazon):
    kind = "aws"
    service = "aws-external-anthropic"
    offers = SERVER_TOOLS

    def settings(self, **more):
        return super().settings(workspace_id=WORKSPACE, **more)

    def admit(self, seen):
        super().admit(seen)
        workspace = seen.headers.get("anthropic-workspace-id")
        require(workspace == WORKSPACE, "anthropic-workspace-id: header is required")


class FakeBedrockMessages(FakeAmazon):
    kind = "bedrock"
    service = "bedrock-mantle"
    base_path = "/anthropic"
    offers = ("tool_search",)
    betas = frozenset({*_BEDROCK_BETAS, "claude-code-20250219", "per-turn-control-2026-07-01"})
    lacks = _CLAUDE_API_ONLY
    unread_sources = ("url", "file")
    limit = 20 * 2**20

    def settings(self, **more):
        return super().settings(api="messages", **more)

    def named(self, model_id):
        require(model_id.startswith("anthropic."), f"The model '{model_id}' does not exist", 404)
        return model_id.removeprefix("anthropic.")


class FakeBedrock(FakeAmazon):
    """InvokeModel, InvokeModelWithResponseStream and CountTokens."""

    kind = "bedrock"
    service = "bedrock"
    stream_type = "application/vnd.amazon.eventstream"
    offers = ("tool_search",)
    betas = frozenset({*_BEDROCK_BETAS, "mid-conversation-output-config-2026-07-01"})
    lacks = frozenset({*_CLAUDE_API_ONLY, "model", "service_tier", "stream"})
    unread_sources = ("url", "file")
    limit = 20 * 2**20

    async def route(self, request, seen):
        self.admit(seen)
        actions = "invoke|invoke-with-response-stream|count-tokens"
        path = re.fullmatch(rf"/model/([^/]+)/({actions})", seen.path)
        require(path, "Unknown operation.", 404)
        model_id, counting = unquote(path[1]), path[2] == "count-tokens"
        is_base = model_id.startswith("anthropic.")
        if counting:
            require(is_base, "The provided model doesn't support counting tokens.")
            seen.body = json.loads(base64.b64decode(seen.body["input"]["invokeModel"]["body"]))
        else:
            require(not is_base, f"Invocation of {model_id} with on-demand throughput is refused.")
        body = seen.body
        version = body.get("anthropic_version")
        require(version in ("bedrock-2023-05-31", "2026-10-21"), "Invalid API version")
        budget = (body.get("thinking") or {}).get("budget_tokens", -1)
        require(body.get("max_tokens", -1) > budget, "max_tokens: must exceed the thinking budget")
        call = {"betas": body.get("anthropic_beta", []), "version": version, "counting": counting}
        return await self.serve(request, seen, model_id, path[2].endswith("stream"), **call)

    def check(self, body, model, betas, version, counting=False):
        super().check(body, model, betas, version)

    def named(self, model_id):
        name = r"(?:(?:global|us)\.)?anthropic\.(claude-[a-z0-9-]+?)(?:-\d{8})?(?:-v1(?::0)?)?"
        found = re.fullmatch(name, model_id)
        require(found, "The provided model identifier is invalid.")
        return found[1]

    def count(self, tokens):
        return {"inputTokens": tokens}

    def reply_headers(self):
        return {"x-amzn-requestid": str(uuid.uuid4())}

    def error(self, status, message):
        return {"message": message}

    def fail(self, error):
        response = super().fail(error)
        name = _exception(error.status)
        response.headers.setdefault("x-amzn-errortype", f"{name}:http://internal.amazon.com/")
        return response

    def error_frame(self, status, message):
        name = _exception(status)
        headers = {":exception-type": name[0].lower() + name[1:], ":message-type": "exception"}
        return aws_frame(headers, json.dumps({"message": message}).encode())

    def events(self, reply, seen):
        return (event for event in super().events(reply, seen) if event != {"type": "ping"})

    def frame(self, event):
        return chunk_frame(json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode())


def _exception(status):
    names = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound", 408: "ModelTimeout"}
    names |= {424: "ModelError", 429: "Throttling", 503: "ServiceUnavailable"}
    return names.get(503 if status == 529 else status, "InternalServer") + "Exception"


def aws_frame(headers, payload, other_headers=b""):
    block = other_headers + b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
        for name, value in ((name.encode(), value.encode()) for name, value in headers.items())
    )
    frame = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    frame += struct.pack(">I", binascii.crc32(frame)) + block + payload
    return frame + struct.pack(">I", binascii.crc32(frame))


def chunk_frame(event, other_headers=b""):
    """Bedrock pads each payload with a field `p`, so that sizes do not give the tokens away."""
    headers = {
        ":event-type": "chunk",
        ":content-type": "application/json",
        ":message-type": "event",
    }
    padding = b"abcdefghijklmnopqrstuvwxyz"[: len(event) * 7 % 26]
    payload = b'{"bytes":"%b","p":"%b"}' % (base64.b64encode(event), padding)
    return aws_frame(headers, payload, other_headers)


class FakeVertex(FakeCloud):
    kind = "vertex"
    base_path = "/v1"
    offers = ("web_search", "tool_search")
    filters = False
    betas = frozenset(
        {*_PARTNER_BETAS, "compact-2026-09-04", "per-turn-control-2026-07-01"}
        | {"web-search-2025-03-05"}
    )
    lacks = _CLAUDE_API_ONLY
    unread_sources = ("url", "file")
    limit = 30 * 2**20

    def settings(self, **more):
        ours = {"project": PROJECT, "region": "global", "api_key_env": UPSTREAM_KEY_ENV}
        return super().settings(**{**ours, **more})

    async def route(self, request, seen):
        self.admit(seen)
        models = f"/v1/projects/{PROJECT}/locations/global/publishers/anthropic/models"
        path = re.fullmatch(rf"{models}/([\w@-]+):(rawPredict|streamRawPredict)", seen.path)
        require(path, f"Publisher Model `{seen.path}` was not found.", 404)
        body, counting = seen.body, path[1] == "count-tokens"
        require(counting == ("model" in body), "model: Extra inputs are not permitted")
        version = body.get("anthropic_version")
        require(version in ("vertex-2023-10-16", "2026-10-21"), "anthropic_version: Field required")
        stream = bool(body.get("stream"))
        require(stream == (path[2] == "streamRawPredict"), "stream: does not match the method")
        call = {"betas": seen.betas, "version": version, "counting": counting}
        return await self.serve(request, seen, body.get("model", path[1]), stream, **call)

    def named(self, model_id):
        return model_id.partition("@")[0]

    def error(self, status, message):
        codes = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
        if code := {**codes, 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}.get(status):
            return [{"error": {"code": status, "message": message, "status": code}}]
        return super().error(status, message)

    def error_frame(self, status, message):
        return self.frame(super().error(status, message))


class FakeFoundry(FakeCloud):
    """Hosted on Anthropic."""

    kind = "foundry"
    base_path = "/anthropic"
    hosted_on = "anthropic"
    offers = SERVER_TOOLS.keys() - {"advisor"}
    lacks = frozenset({"fallbacks", "inference_geo", "speed"})

    def settings(self, **more):
        ours = {"hosted_on": self.hosted_on, "api_key_env": UPSTREAM_KEY_ENV}
        return super().settings(**{**ours, **more})

    def authorise(self, seen):
        if UPSTREAM_KEY not in (seen.headers.get("x-api-key"), seen.headers.get("api-key")):
            super().authorise(seen)

    def error(self, status, message):
        if code := {401: "401", 404: "DeploymentNotFound", 429: "RateLimitReached"}.get(status):
            return {"error": {"code": code, "message": message}}
        return super().error(status, message)

    def error_frame(self, status, message):
        return self.frame(super().error(status, message))


class FakeFoundryAzure(FakeFoundry):
    hosted_on = "azure"
    offers = ("web_search", "web_fetch")
    filters = False
    lacks = _CLAUDE_API_ONLY
    unread_sources = ("file",)


CLOUDS = {
    "aws": FakeAws,
    "bedrock": FakeBedrock,
    "bedrock-messages": FakeBedrockMessages,
    "foundry": FakeFoundry,
    "foundry-azure": FakeFoundryAzure,
    "vertex": FakeVertex,
}


def on(*platforms):
    """Run a test that uses `cloud` on these platforms alone."""
    return pytest.mark.parametrize("cloud", platforms, indirect=True)
