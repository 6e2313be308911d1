"""Signing in to AWS: botocore finds the credentials, and Signature Version 4 is computed here.

botocore's signer builds a request object and derives the day's key anew for every call, which
costs as much as relaying a small request.
"""

import hashlib
import hmac
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import quote

from yarl import URL

from secondchair.config.clouds import AmazonSettings
from secondchair.upstreams.cloud.credentials import Key, Network, Renewed, SignIn, need
from secondchair.upstreams.cloud.platform import required

ALGORITHM = "AWS4-HMAC-SHA256"


class Credentials(Protocol):
    access_key: str
    secret_key: str
    token: str | None


def region_of(upstream: str, settings: AmazonSettings) -> str:
    key = f"upstreams.{upstream}.region"
    return required(settings.region, key, "AWS_REGION", "AWS_DEFAULT_REGION")


def sign_in(upstream: str, settings: AmazonSettings, region: str, service: str) -> SignIn:
    if settings.api_key_env:
        return Key(upstream, settings.api_key_env, "authorization", "Bearer ")
    need(upstream, "aws", "botocore")
    chain = Renewed(upstream, _Chain(settings, region).current, settings.connect_timeout)
    return SigV4(chain, region, service)


class _Chain:
    def __init__(self, settings: AmazonSettings, region: str) -> None:
        self._profile = settings.profile
        self._region = region
        self._network = Network(settings)
        self._found: Any = None

    def current(self) -> Credentials:
        self._found = self._found or self._find()
        credentials: Credentials = self._found.get_frozen_credentials()
        return credentials

    def _find(self) -> Any:
        from botocore.config import Config
        from botocore.exceptions import NoCredentialsError
        from botocore.httpsession import where
        from botocore.session import Session

        network = self._network
        session = Session(profile=self._profile)
        session.set_config_variable("region", self._region)
        session.set_default_client_config(
            Config(
                proxies=network.proxies,
                connect_timeout=network.timeout,
                read_timeout=network.timeout,
            )
        )
        if bundle := network.ca_bundle(where()):
            session.set_config_variable("ca_bundle", bundle)
        if (found := session.get_credentials()) is None:
            raise NoCredentialsError
        return found


class SigV4:
    method = "the AWS credential chain"

    def __init__(self, chain: Renewed[Credentials], region: str, service: str) -> None:
        self._chain = chain
        self._scope = f"{region}/{service}/aws4_request"

    async def headers(self, url: str, headers: Mapping[str, str], data: bytes) -> Mapping[str, str]:
        """`headers` has lower-case names, and the query of `url` is in canonical form."""
        credentials = await self._chain.get()
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        host, target = _canonical(url)
        added = {"host": host, "x-amz-date": moment}
        if credentials.token:
            added["x-amz-security-token"] = credentials.token
        signed = sorted({**headers, **added}.items())
        names = ";".join([name for name, _ in signed])
        lines = "".join([f"{name}:{' '.join(value.split())}\n" for name, value in signed])
        request = f"POST\n{target}\n{lines}\n{names}\n{hashlib.sha256(data).hexdigest()}"
        scope = f"{moment[:8]}/{self._scope}"
        digest = hashlib.sha256(request.encode(errors="surrogateescape")).hexdigest()
        statement = f"{ALGORITHM}\n{moment}\n{scope}\n{digest}".encode()
        signature = hmac.digest(_day_key(credentials.secret_key, scope), statement, "sha256").hex()
        added["authorization"] = (
            f"{ALGORITHM} Credential={credentials.access_key}/{scope},"
            f" SignedHeaders={names}, Signature={signature}"
        )
        return added


@lru_cache(256)
def _canonical(url: str) -> tuple[str, str]:
    """The host, and the lines for the path and the query. AWS encodes the path a second time."""
    parts = URL(url, encoded=True)
    return parts.host_port_subcomponent or "", f"{quote(parts.raw_path)}\n{parts.raw_query_string}"


@lru_cache(16)
def _day_key(secret_key: str, scope: str) -> bytes:
    key = f"AWS4{secret_key}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key
