"""One call to a cloud. A subclass says where it goes and who is asking."""

import os
import re
from abc import abstractmethod
from collections.abc import Mapping

from msgspec import Struct

from secondchair.catalog import Catalog
from secondchair.config.clouds import LABEL
from secondchair.config.upstreams import HttpSettings
from secondchair.upstreams.anthropic import DEFAULT_VERSION
from secondchair.upstreams.base import MAX_ERROR_BYTES, Call, MessagesUpstream, Reply, read_all
from secondchair.upstreams.cloud.credentials import SignIn
from secondchair.upstreams.cloud.dialect import Fitter
from secondchair.upstreams.cloud.errors import Errors
from secondchair.upstreams.cloud.replies import CloudReply, SseReply
from secondchair.upstreams.http import Http, HttpReply
from secondchair.wire.codec import Json
from secondchair.wire.errors import SetupError, invalid
from secondchair.wire.request import MESSAGES

BETA_QUERY = "beta=true"


class Post(Struct, gc=False):
    path: str
    """Below the base URL, and percent-encoded."""
    headers: dict[str, str]
    data: bytes


class Cloud(MessagesUpstream):
    def __init__(
        self,
        name: str,
        settings: HttpSettings,
        catalog: Catalog,
        *,
        address: str,
        sign_in: SignIn,
        private: tuple[str | None, ...] = (),
    ) -> None:
        """`private` holds the names of the operator's that no error may show to a client."""
        self.sign_in = sign_in
        self._fitter = Fitter(name, settings.platform, catalog.dialects)
        self._errors = Errors(name, filter(None, private))
        self._http = Http(name, settings, settings.base_url or address)
        self.base_url = self._http.base_url

    @abstractmethod
    def _post(self, call: Call, body: Json, betas: tuple[str, ...]) -> Post:
        """The request in this platform's layout. `body` is a copy, free to change."""

    def _reply(self, call: Call, reply: HttpReply) -> Reply:
        return SseReply(reply, self._errors) if streams(call) else CloudReply(reply)

    async def send(self, call: Call) -> Reply:
        post = self._post(call, *self._fitter.fit(call))
        url = self.base_url + post.path
        post.headers["content-type"] = "application/json"
        post.headers |= await self.sign_in.headers(url, post.headers, post.data)
        reply = await self._http.request("POST", url, post.headers, post.data)
        if reply.status != 200:
            data = await read_all(reply, MAX_ERROR_BYTES)
            raise self._errors.of_reply(reply.status, reply.headers, data)
        return self._reply(call, reply)

    def _encode(self, call: Call, body: Json) -> bytes:
        data = call.encode(body)
        self._fitter.check(body, data)
        return data

    def _version(self, call: Call) -> str:
        version = call.headers.get("anthropic-version", DEFAULT_VERSION)
        if not version.isascii():
            raise invalid(["anthropic-version"], f"this is no version. Use {DEFAULT_VERSION}.")
        return self._fitter.dialect.versions.get(version, version)

    async def aclose(self) -> None:
        await self._http.aclose()


class MessagesCloud(Cloud):
    """A cloud with the Claude API's own paths, headers and body."""

    def _post(self, call: Call, body: Json, betas: tuple[str, ...]) -> Post:
        body["model"] = call.target.upstream_id
        headers = {"anthropic-version": self._version(call), **beta_header(betas)}
        return Post(call.endpoint + beta_query(call), headers, self._encode(call, body))


def streams(call: Call) -> bool:
    return call.endpoint == MESSAGES and bool(call.body.get("stream"))


def beta_header(betas: tuple[str, ...]) -> Mapping[str, str]:
    return {"anthropic-beta": ",".join(betas)} if betas else {}


def beta_query(call: Call) -> str:
    return f"?{BETA_QUERY}" if call.query == BETA_QUERY else ""


def required(value: str | None, key: str, *variables: str) -> str:
    """A setting, or else the environment variable that the vendor's SDK reads for it."""
    if value:
        return value
    for variable in variables:
        if found := os.environ.get(variable, "").strip():
            if not re.match(LABEL, found):
                raise SetupError(f"{key}: {variable} must hold a bare name. Correct it.")
            return found
    raise SetupError(f"{key}: Field required. Add it, or export {variables[0]}.")
