"""Microsoft Foundry. A model's id here is the name of its deployment."""

from collections.abc import Callable

from secondchair.catalog import Catalog
from secondchair.config.clouds import FoundrySettings
from secondchair.upstreams.cloud.credentials import Key, Network, Renewed, SignIn, Token, need
from secondchair.upstreams.cloud.platform import MessagesCloud, required

SCOPE = "https://ai.azure.com/.default"


class Foundry(MessagesCloud):
    def __init__(self, name: str, settings: FoundrySettings, catalog: Catalog) -> None:
        resource = settings.resource
        if not settings.base_url:
            resource = required(
                resource, f"upstreams.{name}.resource", "ANTHROPIC_FOUNDRY_RESOURCE"
            )
        super().__init__(
            name,
            settings,
            catalog,
            address=f"https://{resource}.services.ai.azure.com/anthropic",
            sign_in=_sign_in(name, settings),
            private=(resource,),
        )


def _sign_in(name: str, settings: FoundrySettings) -> SignIn:
    if settings.api_key_env:
        return Key(name, settings.api_key_env, "x-api-key")
    need(name, "azure", "azure.identity")
    token = Renewed(name, _Entra(Network(settings)).token, settings.connect_timeout)
    return Token("Azure's default credential", token)


class _Entra:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._provider: Callable[[], str] | None = None

    def token(self) -> str:
        self._provider = self._provider or self._find()
        return self._provider()

    def _find(self) -> Callable[[], str]:
        import certifi
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        network = self._network
        credential = DefaultAzureCredential(
            proxies=network.proxies,
            connection_verify=network.ca_bundle(certifi.where()) or True,
            connection_timeout=network.timeout,
            read_timeout=network.timeout,
        )
        return get_bearer_token_provider(credential, SCOPE)
