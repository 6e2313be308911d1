"""An agent's `tools`: custom tools, and the two web tools of the built-in set."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from secondchair.agents.fields import Params, not_offered
from secondchair.wire.blocks import ADVISOR, WEB_FETCH, WEB_SEARCH
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import Path, invalid
from secondchair.wire.shapes import Positive, Typed

TOOLSET = "agent_toolset_20260401"
LIST_AGENTS = "list_agents"
SEND_TO_AGENT = "send_to_agent"
DELEGATION = {LIST_AGENTS, SEND_TO_AGENT}

Tools = Annotated[list[Json], Meta(max_length=256)]
Obstacle = Callable[[Json], str | None]
"""Why this gateway cannot run a web tool with these settings, if it cannot."""

_SANDBOX_TOOLS = ("bash", "read", "write", "edit", "glob", "grep")
_ALLOW = {"type": "always_allow"}
_Domains = Annotated[list[Annotated[str, Meta(max_length=255)]], Meta(min_length=1, max_length=64)]
# The last label starts with a letter, which rules out addresses.
_HOSTNAME = re.compile(r"([a-z0-9_-]+\.)+[a-z][a-z0-9-]*")
_NOT_IN_PATH = re.compile(r"[\s?#$,|^!*]|://")
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".localdomain", ".invalid")


class _Policy(Params):
    type: Literal["always_allow", "always_ask", "auto"]


class _Schema(msgspec.Struct):
    type: Literal["object"]
    properties: Json | None = None
    required: list[str] | None = None


class _Custom(Params, tag="custom"):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,128}\Z")]
    description: str
    input_schema: _Schema
    permission_policy: _Policy | None = None


class _Defaults(Params):
    enabled: bool | None = None
    permission_policy: _Policy | None = None


class _Config(_Defaults):
    type: str | None = None


class _Web(_Config, tag_field="name"):
    allowed_domains: _Domains | None = None
    blocked_domains: _Domains | None = None


class _Location(Params, tag="approximate"):
    city: str | None = None
    country: Annotated[str, Meta(pattern=r"^[A-Z]{2}\Z")] | None = None
    region: str | None = None
    timezone: str | None = None


class _Search(_Web, tag=WEB_SEARCH):
    user_location: _Location | None = None


class _Named(Params, tag="tool_reference"):
    name: str


class _Source(Params, omit_defaults=True):
    type: Literal["all", "none", "only", "except"]
    tools: Annotated[list[_Named], Meta(min_length=1, max_length=128)] | None = None


class _Sources(Params):
    user_input: Literal["all", "none"] | _Source | None = None
    client_tool_results: Literal["all", "none"] | _Source | None = None
    server_tool_results: Literal["all", "none"] | _Source | None = None


class _Fetch(_Web, tag=WEB_FETCH):
    max_content_tokens: Positive | None = None
    url_sources: _Sources | None = None


class _Toolset(Params, tag=TOOLSET):
    configs: list[Json] | None = None
    default_config: _Defaults | None = None


def resolve(tools: list[Json], obstacle: Obstacle, path: Path) -> list[Json]:
    """The tools as a response shows them, with every default spelt out."""
    custom = {each.get("name") for each in tools if isinstance(each.get("name"), str)}
    resolved = []
    for index, tool in enumerate(tools):
        here = (*path, index)
        if convert(tool, Typed, here).type == "mcp_toolset":
            raise not_offered(here, "MCP servers", "Declare their tools as custom tools.")
        shape: Any = _Custom | _Toolset
        params = convert(tool, shape, here)
        is_custom = isinstance(params, _Custom)
        resolved.append(tool if is_custom else _toolset(params, custom, obstacle, here))
    if sum(tool["type"] == TOOLSET for tool in resolved) > 1:
        raise invalid(path, f"{TOOLSET} is listed twice. Merge the two entries.")
    return resolved


def enabled(agent: Json) -> Iterator[Json]:
    """Each custom tool, and the settings of each built-in tool that is switched on."""
    for tool in agent["tools"]:
        if tool["type"] == TOOLSET:
            yield from (config for config in tool["configs"] if config["enabled"])
        else:
            yield tool


def permission(tool: Json) -> str:
    policy: str = (tool.get("permission_policy") or _ALLOW)["type"]
    return policy


def check_names(agent: Json, *, advised: bool, delegates: bool) -> None:
    taken = {ADVISOR} if advised else set()
    taken |= DELEGATION if delegates else set()
    for tool in enabled(agent):
        if tool["name"] in taken:
            raise invalid(["tools"], f"the agent has two tools named {tool['name']!r}. Rename one.")
        taken.add(tool["name"])


def _toolset(params: _Toolset, custom: set[Any], obstacle: Obstacle, path: Path) -> Json:
    given = msgspec.to_builtins(params.default_config or _Defaults())
    defaults = {
        "enabled": given["enabled"] is not False,
        "permission_policy": given["permission_policy"] or _ALLOW,
    }
    configs: dict[str, Json] = {}
    for index, sent in enumerate(params.configs or ()):
        here = (*path, "configs", index)
        config = _config(sent, defaults, custom, here)
        name = config["name"]
        if name in configs:
            raise invalid(here, f"{name} is configured twice. Merge the two entries.")
        if config["enabled"] and name in _SANDBOX_TOOLS:
            fix = "Set enabled to false, or declare a custom tool that your application runs."
            raise not_offered(here, f"shell and file tools such as {name}", fix)
        if config["enabled"] and (reason := obstacle(config)):
            raise invalid(here, reason)
        configs[name] = config
    for name in (WEB_SEARCH, WEB_FETCH, *_SANDBOX_TOOLS):
        if name not in configs:
            config = configs[name] = _config({"name": name}, defaults, custom, path)
            if config["enabled"] and (name in _SANDBOX_TOOLS or obstacle(config)):
                config["enabled"] = False
    return {"type": TOOLSET, "default_config": defaults, "configs": list(configs.values())}


def _config(sent: Json, defaults: Json, custom: set[Any], path: Path) -> Json:
    name = sent.get("name")
    if name in _SANDBOX_TOOLS:
        rest = {key: value for key, value in sent.items() if key != "name"}
        config: Json = {**msgspec.to_builtins(convert(rest, _Config, path)), "name": name}
    else:
        shape: Any = _Search | _Fetch
        config = msgspec.to_builtins(convert(sent, shape, path))
        _check_domains(config, path)
        if sources := config.get("url_sources"):
            config["url_sources"] = _url_sources(sources, custom, (*path, "url_sources"))
    if config["type"] not in (None, name):
        raise invalid([*path, "type"], f"must be {name!r}, like the name, or be left out.")
    inherited = {key: value for key, value in defaults.items() if config[key] is None}
    return {**config, **inherited, "type": name}


def _check_domains(config: Json, path: Path) -> None:
    if config["allowed_domains"] and config["blocked_domains"]:
        raise invalid(path, "set allowed_domains or blocked_domains, not both.")
    key = "allowed_domains" if config["allowed_domains"] else "blocked_domains"
    seen = set()
    for index, entry in enumerate(config[key] or ()):
        host, _, rest = entry.partition("/")
        host = host.lower()
        if (
            not _HOSTNAME.fullmatch(host)
            or host.endswith(_LOCAL_ENDINGS)
            or _NOT_IN_PATH.search(rest)
        ):
            problem = "is not a public hostname. Leave out schemes, ports, wildcards and addresses"
        elif rest and config["name"] == WEB_FETCH:
            problem = "has a path, which only web_search takes. Give the hostname alone"
        elif (host, rest) in seen:
            problem = "is listed twice. Remove one"
        else:
            seen.add((host, rest))
            continue
        raise invalid([*path, key, index], f"{entry!r} {problem}.")


def _url_sources(sent: Json, custom: set[Any], path: Path) -> Json:
    known = {"client_tool_results": custom, "server_tool_results": {WEB_SEARCH, WEB_FETCH}}
    sources: Json = {
        key: {"type": each} if isinstance(each, str) else each for key, each in sent.items()
    }
    for key, source in sources.items():
        if source is None:
            continue
        names = [tool["name"] for tool in source.get("tools", ())]
        if bool(names) != (source["type"] in ("only", "except")):
            raise invalid(
                [*path, key], "only and except need a list of tools, all and none no list."
            )
        if unknown := set(names) - known.get(key, set()):
            raise invalid(
                [*path, key], f"{min(unknown)!r} is not a tool of this source. Remove it."
            )
    if all(source == {"type": "none"} for source in sources.values()):
        raise invalid(path, "no URL could be fetched. Allow one source, or disable web_fetch.")
    return sources
