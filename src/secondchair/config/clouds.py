"""`[upstreams.NAME]` for the clouds. With no `api_key_env`, each uses its vendor's credentials."""

from typing import Annotated, Literal

from msgspec import Meta

from secondchair.config.upstreams import HttpSettings

# These become part of a host name or a path.
LABEL = r"^[A-Za-z0-9][\w.:-]*\Z"
Label = Annotated[str, Meta(pattern=LABEL)]


class AmazonSettings(HttpSettings, frozen=True, kw_only=True):
    region: Label | None = None
    profile: str | None = None
    """A profile of the shared AWS files."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.profile and self.api_key_env:
            raise ValueError("profile and api_key_env are two ways to sign in. Keep one")


class BedrockSettings(AmazonSettings, frozen=True, kw_only=True):
    api: Literal["invoke", "messages"] = "invoke"
    inference_profile: Label | None = None
    """The prefix of model ids, which says where inference may run. Default: the region's own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inference_profile and self.api == "messages":
            raise ValueError('inference_profile applies only to api = "invoke". Remove one')

    @property
    def platform(self) -> str:
        return "bedrock" if self.api == "invoke" else "bedrock-messages"


class AwsSettings(AmazonSettings, frozen=True, kw_only=True):
    workspace_id: Label | None = None


class VertexSettings(HttpSettings, frozen=True, kw_only=True):
    project: Label | None = None
    region: Label | None = None


class FoundrySettings(HttpSettings, frozen=True, kw_only=True):
    resource: Label | None = None
    hosted_on: Literal["azure", "anthropic"] = "azure"
    """As chosen for the deployments. Azure is also the portal's default."""

    @property
    def platform(self) -> str:
        return "foundry" if self.hosted_on == "anthropic" else "foundry-azure"
