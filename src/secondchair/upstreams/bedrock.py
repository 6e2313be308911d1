"""Amazon Bedrock, through InvokeModel or through its Messages endpoint."""

import re
from fnmatch import fnmatchcase
from urllib.parse import quote

import msgspec

from secondchair.catalog import Catalog
from secondchair.config.clouds import BedrockSettings
from secondchair.upstreams.base import MAX_ERROR_BYTES, Call, Reply, read_all
from secondchair.upstreams.cloud import amazon
from secondchair.upstreams.cloud.eventstream import EventStreamReply
from secondchair.upstreams.cloud.platform import Cloud, MessagesCloud, Post, streams
from secondchair.upstreams.cloud.replies import CloudReply
from secondchair.upstreams.http import HttpReply
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.errors import SetupError, bad_upstream, invalid
from secondchair.wire.request import COUNT_TOKENS

_MODEL_ID = re.compile(r"[A-Za-z0-9][\w.:/-]*", re.ASCII)
_FOUNDATION_MODEL = re.compile(r"\banthropic\.[^/]+\Z")


def Bedrock(name: str, settings: BedrockSettings, catalog: Catalog) -> Cloud:
    kind = InvokeModel if settings.api == "invoke" else MessagesEndpoint
    return kind(name, settings, catalog)


class MessagesEndpoint(MessagesCloud):
    def __init__(self, name: str, settings: BedrockSettings, catalog: Catalog) -> None:
        region = amazon.region_of(name, settings)
        super().__init__(
            name,
            settings,
            catalog,
            address=f"https://bedrock-mantle.{region}.api.aws/anthropic",
            sign_in=amazon.sign_in(name, settings, region, "bedrock-mantle"),
        )


class InvokeModel(Cloud):
    def __init__(self, name: str, settings: BedrockSettings, catalog: Catalog) -> None:
        region = amazon.region_of(name, settings)
        self._profile = settings.inference_profile or _home_profile(name, region, catalog)
        self._named_ids = frozenset(settings.model_ids.values())
        super().__init__(
            name,
            settings,
            catalog,
            address=f"https://bedrock-runtime.{region}.amazonaws.com",
            sign_in=amazon.sign_in(name, settings, region, "bedrock"),
        )

    def _post(self, call: Call, body: Json, betas: tuple[str, ...]) -> Post:
        model = call.target.upstream_id
        if not _MODEL_ID.fullmatch(model):
            raise invalid(["model"], "this is not a Bedrock model id or ARN. Check the name.")
        del body["model"]
        body.pop("stream", None)
        # Flags that a client put here itself would be ones that the policy has not seen.
        if body.pop("anthropic_beta", None):
            call.record.changed("removed anthropic_beta")
        body["anthropic_version"] = self._version(call)
        if betas:
            body["anthropic_beta"] = betas
        if call.endpoint == COUNT_TOKENS:
            return self._count(call, model, body)
        if model.startswith("anthropic.") and model not in self._named_ids:
            model = f"{self._profile}.{model}"
        action = "invoke-with-response-stream" if streams(call) else "invoke"
        return Post(_path(model, action), {}, self._encode(call, body))

    def _count(self, call: Call, model: str, body: Json) -> Post:
        """CountTokens takes a body that could be answered, and no inference profile."""
        budget = (body.get("thinking") or {}).get("budget_tokens")
        body.setdefault("max_tokens", max(1024, budget + 1 if isinstance(budget, int) else 0))
        if foundation := _FOUNDATION_MODEL.search(model):
            model = foundation[0]
        data = encode({"input": {"invokeModel": {"body": self._encode(call, body)}}})
        return Post(_path(model, "count-tokens"), {}, data)

    def _reply(self, call: Call, reply: HttpReply) -> Reply:
        if call.endpoint == COUNT_TOKENS:
            return _CountReply(reply)
        return EventStreamReply(reply, self._errors) if streams(call) else CloudReply(reply)


class _Count(msgspec.Struct, rename="camel"):
    input_tokens: int


class _CountReply(CloudReply):
    _done = False

    async def read(self) -> bytes:
        if self._done:
            return b""
        self._done = True
        data = await read_all(self._reply, MAX_ERROR_BYTES)
        try:
            count = decode(data, msgspec.json.Decoder(_Count))
        except ValueError:
            raise bad_upstream("sent a token count that is not valid") from None
        return encode({"input_tokens": count.input_tokens})


def _path(model: str, action: str) -> str:
    return f"/model/{quote(model, safe=':')}/{action}"


def _home_profile(name: str, region: str, catalog: Catalog) -> str:
    """Never `global` by default: that would move prompts abroad unasked."""
    for regions, profile in catalog.dialects.platforms["bedrock"].inference_profiles.items():
        if fnmatchcase(region, regions):
            return profile
    raise SetupError(
        f"upstreams.{name}.inference_profile: {region} has no profile that keeps inference in its"
        ' geography. Set it to "global" to allow any region, or to another profile\'s prefix.'
    )
