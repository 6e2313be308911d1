"""An agent's search and fetch, as the Messages API declares and the engine runs them."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

from yarl import URL

from secondchair.agents import toolset
from secondchair.engine.engine import Engine
from secondchair.engine.tool import ServerTool
from secondchair.policy.plan import Plan
from secondchair.web.domains import Domains, Rule, host_of
from secondchair.wire.blocks import WEB_FETCH, WEB_SEARCH
from secondchair.wire.codec import Json
from secondchair.wire.errors import invalid

_WEB_TYPES = {WEB_SEARCH: "web_search_20250305", WEB_FETCH: "web_fetch_20250910"}
_LISTS = ("allowed_domains", "blocked_domains")
_INHERITED = ("user_location", "max_content_tokens")


def definition(tool: Json, coordinator: Json) -> Json:
    outer = _web_settings(coordinator, tool["name"])
    lists = tool if any(tool[key] for key in _LISTS) else outer
    settings = {
        **{key: lists.get(key) for key in _LISTS},
        **{key: tool.get(key) or outer.get(key) for key in _INHERITED},
        "url_sources": tool.get("url_sources"),
    }
    return {"type": _WEB_TYPES[tool["name"]], "name": tool["name"], **_without_nulls(settings)}


def bounded(
    engine: Engine, plan: Plan, agent: Json, coordinator: Json, hosts: list[str] | None
) -> dict[str, Callable[..., ServerTool]]:
    """The web tools, held to the lists of the coordinator and the environment as well."""
    tools: dict[str, Callable[..., ServerTool]] = {}
    for tool in toolset.enabled(agent):
        name = tool["name"]
        if tool["type"] not in _WEB_TYPES:
            continue
        outer = _web_settings(coordinator, name)
        if name in plan.local:
            domains = Domains(*(map(Rule.parse, outer.get(key) or ()) for key in _LISTS))
            if hosts is not None or domains.allowed or domains.blocked:
                make: Callable[..., ServerTool] = engine.tools[name]
                tools[name] = partial(make, also=partial(_admits, domains, hosts))
            continue
        native = definition(tool, coordinator)
        differs = any(outer.get(key) not in (None, native.get(key)) for key in _LISTS)
        if hosts is not None or differs or toolset.permission(tool) != "always_allow":
            raise invalid(
                ["tools"],
                f"{name} would run on the model's platform, where the gateway cannot ask for"
                " confirmation, apply an environment's allowed_hosts or combine two agents' domain"
                f" lists. Drop that setting, or configure the gateway to run {name} itself.",
            )
    return tools


def _web_settings(agent: Json, name: str) -> Json:
    """A coordinator's lists bind its agents even where it has switched the tool off for itself."""
    configs = (config for tool in agent["tools"] for config in tool.get("configs", ()))
    return next((config for config in configs if config["name"] == name), {})


def _admits(domains: Domains, hosts: list[str] | None, url: URL) -> bool:
    host = host_of(url)
    in_environment = hosts is None or any(fnmatchcase(host, each.lower()) for each in hosts)
    return in_environment and domains.admits(url)


def _without_nulls(settings: Json) -> Json:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value is not None
    }
