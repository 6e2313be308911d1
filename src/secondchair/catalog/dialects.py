"""How each cloud's Messages requests differ from the Claude API's. `dialects.toml` has the key."""

from msgspec import Struct


class Dialect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    request_bytes: int
    versions: dict[str, str] = {}
    betas: dict[str, bool | str] = {}
    drops: dict[str, tuple[str, ...]] = {}
    refuses: dict[str, bool] = {}
    sources: dict[str, bool] = {}
    inference_profiles: dict[str, str] = {}

    def spelling(self, flag: str) -> str | None:
        """What this platform calls a beta flag, if it has it."""
        taken = self.betas.get(flag, self.betas.get("*", False))
        return flag if taken is True else taken or None


class Dialects(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    as_of: str
    source: str
    common_fields: dict[str, bool]
    beta_fields: dict[str, tuple[str, ...]]
    platforms: dict[str, Dialect]
