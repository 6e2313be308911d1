"""Claude Platform on AWS: the Claude API, behind AWS's sign-in."""

from secondchair.catalog import Catalog
from secondchair.config.clouds import AwsSettings
from secondchair.upstreams.base import Call
from secondchair.upstreams.cloud import amazon
from secondchair.upstreams.cloud.platform import MessagesCloud, Post, required
from secondchair.wire.codec import Json

SERVICE = "aws-external-anthropic"


class Aws(MessagesCloud):
    def __init__(self, name: str, settings: AwsSettings, catalog: Catalog) -> None:
        region = amazon.region_of(name, settings)
        self._workspace = required(
            settings.workspace_id, f"upstreams.{name}.workspace_id", "ANTHROPIC_AWS_WORKSPACE_ID"
        )
        super().__init__(
            name,
            settings,
            catalog,
            address=f"https://{SERVICE}.{region}.api.aws",
            sign_in=amazon.sign_in(name, settings, region, SERVICE),
        )

    def _post(self, call: Call, body: Json, betas: tuple[str, ...]) -> Post:
        post = super()._post(call, body, betas)
        post.headers["anthropic-workspace-id"] = self._workspace
        return post
