"""Environments. Nothing runs in one, so it is a record. Its `allowed_hosts` bind web tools."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from secondchair.agents.fields import Description, Label, MetadataPatch, Params, patched
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import invalid

_Host = Annotated[str, Meta(pattern=r"^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\Z")]
_PACKAGE_KINDS = ("apt", "cargo", "gem", "go", "npm", "pip")


class _Unrestricted(Params, tag="unrestricted"):
    pass


class _Limited(Params, tag="limited"):
    allow_mcp_servers: bool | None = None
    allow_package_managers: bool | None = None
    allowed_hosts: list[_Host] | None = None


class _Packages(Params, tag="packages"):
    apt: list[str] | None = None
    cargo: list[str] | None = None
    gem: list[str] | None = None
    go: list[str] | None = None
    npm: list[str] | None = None
    pip: list[str] | None = None


class _Cloud(Params, tag="cloud"):
    networking: _Unrestricted | _Limited | None = None
    packages: _Packages | None = None


class _SelfHosted(Params, tag="self_hosted"):
    pass


class _Environment(Params):
    name: Label | None = None
    config: _Cloud | _SelfHosted | None = None
    description: Description | UnsetType | None = UNSET
    metadata: MetadataPatch | None = None
    scope: Literal["organization"] | None = None


_DEFAULTS: dict[str, Json] = {
    "cloud": {
        "networking": {"type": "unrestricted"},
        "packages": {"type": "packages", **{kind: [] for kind in _PACKAGE_KINDS}},
    },
    "limited": {"allow_mcp_servers": False, "allow_package_managers": False, "allowed_hosts": []},
}
BLANK: Json = {
    "name": None,
    "description": None,
    "metadata": {},
    "config": {"type": "cloud", **_DEFAULTS["cloud"]},
    "scope": "organization",
}


def revise(stored: Json, body: Json) -> Json:
    """The environment after a request. Creating one revises `BLANK`."""
    params = convert(body, _Environment)
    if not (name := params.name or stored["name"]):
        raise invalid(["name"], "Field required")
    patch = {key: value or None for key, value in (params.metadata or {}).items()}
    return {
        **stored,
        "name": name,
        "description": body.get("description", stored["description"]),
        "metadata": patched(stored["metadata"], patch),
        "config": _merged(stored["config"], msgspec.to_builtins(params.config)),
    }


def allowed_hosts(environment: Json) -> list[str] | None:
    """None where every host is allowed."""
    hosts: list[str] | None = environment["config"].get("networking", {}).get("allowed_hosts")
    return hosts


def _merged(stored: Any, sent: Any) -> Any:
    """What is left out stays as it was, unless the object around it changes its type."""
    if not isinstance(sent, dict):
        return stored if sent is None else sent
    if stored["type"] != sent["type"]:
        stored = _DEFAULTS.get(sent["type"], {})
    return {key: _merged(stored.get(key), value) for key, value in sent.items()}
