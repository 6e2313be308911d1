"""Claude on Google Cloud's Vertex AI."""

from typing import Any
from urllib.parse import quote

from secondchair.catalog import Catalog
from secondchair.config.clouds import VertexSettings
from secondchair.upstreams.base import Call
from secondchair.upstreams.cloud.credentials import Key, Network, Renewed, SignIn, Token, need
from secondchair.upstreams.cloud.platform import Cloud, Post, beta_header, required, streams
from secondchair.wire.codec import Json
from secondchair.wire.request import COUNT_TOKENS

SCOPE = "https://www.googleapis.com/auth/cloud-platform"

_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Vertex(Cloud):
    def __init__(self, name: str, settings: VertexSettings, catalog: Catalog) -> None:
        region = required(settings.region, f"upstreams.{name}.region", "CLOUD_ML_REGION")
        project = required(
            settings.project, f"upstreams.{name}.project", "ANTHROPIC_VERTEX_PROJECT_ID"
        )
        host = _HOSTS.get(region, f"{region}-aiplatform.googleapis.com")
        self._models = f"/projects/{project}/locations/{region}/publishers/anthropic/models"
        super().__init__(
            name,
            settings,
            catalog,
            address=f"https://{host}/v1",
            sign_in=_sign_in(name, settings),
            private=(project,),
        )

    def _post(self, call: Call, body: Json, betas: tuple[str, ...]) -> Post:
        body["anthropic_version"] = self._version(call)
        if call.endpoint == COUNT_TOKENS:
            body["model"] = call.target.upstream_id
            action = "count-tokens:rawPredict"
        else:
            del body["model"]
            method = "streamRawPredict" if streams(call) else "rawPredict"
            action = f"{quote(call.target.upstream_id, safe='@')}:{method}"
        return Post(f"{self._models}/{action}", {**beta_header(betas)}, self._encode(call, body))


def _sign_in(name: str, settings: VertexSettings) -> SignIn:
    if settings.api_key_env:
        return Key(name, settings.api_key_env, "authorization", "Bearer ")
    need(name, "google", "google.auth", "requests")
    token = Renewed(name, _DefaultCredentials(Network(settings)).token, settings.connect_timeout)
    return Token("Google's application default credentials", token)


class _DefaultCredentials:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._found: Any = None

    def token(self) -> str:
        if self._found is None:
            self._find()
        if not self._found.valid:
            self._found.refresh(self._request)
        return str(self._found.token)

    def _find(self) -> None:
        import certifi
        import google.auth
        from google.auth.transport.requests import Request

        network = self._network
        bundle = network.ca_bundle(certifi.where())

        class Routed(Request):
            # Given for each call: on a session, the environment would take precedence over them.
            def __call__(self, *args: Any, **options: Any) -> Any:
                options.setdefault("timeout", network.timeout)
                if "metadata-flavor" not in map(str.lower, options.get("headers") or ()):
                    options.update(proxies=network.proxies, verify=bundle)
                return super().__call__(*args, **options)  # type: ignore[no-untyped-call]

        self._request = Routed()
        self._found, _ = google.auth.default([SCOPE], self._request)
