"""Signing in to AWS: botocore finds the credentials, and signs with them."""

from collections.abc import Mapping
from typing import Any

from secondchair.config.clouds import AmazonSettings
from secondchair.upstreams.cloud.credentials import Key, Network, Renewed, SignIn, need
from secondchair.upstreams.cloud.platform import required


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

    def current(self) -> Any:
        self._found = self._found or self._find()
        return self._found.get_frozen_credentials()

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

    def __init__(self, chain: Renewed[Any], region: str, service: str) -> None:
        self._chain = chain
        self._region, self._service = region, service

    async def headers(self, url: str, headers: Mapping[str, str], data: bytes) -> Mapping[str, str]:
        credentials = await self._chain.get()
        # The chain has imported these by now, on its thread.
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", url, headers, data)
        SigV4Auth(credentials, self._service, self._region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}
