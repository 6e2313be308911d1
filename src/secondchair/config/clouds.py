"""`[upstreams.NAME]` for the clouds."""

from secondchair.config.upstreams import HttpSettings


class BedrockSettings(HttpSettings, frozen=True, kw_only=True, tag="bedrock"):
    pass


class VertexSettings(HttpSettings, frozen=True, kw_only=True, tag="vertex"):
    pass


class FoundrySettings(HttpSettings, frozen=True, kw_only=True, tag="foundry"):
    pass


class AwsSettings(HttpSettings, frozen=True, kw_only=True, tag="aws"):
    pass


CloudUpstream = BedrockSettings | VertexSettings | FoundrySettings | AwsSettings
