"""What the SDKs and frameworks send for the calls that people write."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from msgspec import Struct

from secondchair.lint.values import ABSENT, Either, Spot, Table, Unknown, either, options
from secondchair.policy.checks import BATCHES
from secondchair.wire.request import COUNT_TOKENS, MESSAGES

_WRAPPERS = ("with_raw_response", "with_streaming_response")
_RUNNERS = ("tool_runner", "thread")
_SENDERS = ("create", "stream", "parse", *_RUNNERS)
_WRITERS = ("create", "update", "upload")
_BETA_WRITERS = (*_WRITERS, "send", "add", "run")
# No other vendor's SDK has these under `beta`.
_ONLY_CLAUDES = {"files", "skills", "sessions", "environments", "memory_stores", "vaults"}
_OUT_OF_BETA = ("files", "skills", "user_profiles")
# These have resources of their own, as in `sessions.events`.
_PARENTS = {*_ONLY_CLAUDES, "user_profiles", "tunnels"} - {"files"}
_ADDRESS = re.compile(r"https://api\.anthropic\.com(/v1/[\w/]+)(?:\?.*)?")
# Arguments that steer the SDK, and are no part of the body.
_LOCAL = {
    *("betas", "extra_headers", "extra_query", "timeout", "user_profile_id", "workspace_id"),
    *("max_iterations", "run_tools_eagerly", "runToolsEagerly", "unsupported_request_behavior"),
    *("compaction_control", "compactionControl"),
}
_CLIENT_TOOL = re.compile(
    r"beta_(async_)?tool|(async_)?mcp_tool|beta\w*Tool|mcpTools?|tool|dynamicTool"
)
_IMPORT = re.compile(r"(?:import|from) anthropic|@anthropic-ai/")
_RENAMED = re.compile(
    r"""Anthropic\w{0,20} +as +(\w+)|\b(?:import|const) (\w+)(?:, *\{[^{}]*\})?"""
    r""" *(?:from *|= *require\()["']@anthropic-ai/"""
)
_TYPED_DICT = re.compile(r"[A-Z]\w*(Params?|Streaming)")
# The Vercel AI SDK names a factory for each type: webSearch_20260209.
_FACTORY = re.compile(r"[a-z][A-Za-z0-9]*_20\d{6}")
# pydantic-ai takes the newest version that the model has.
_PYDANTIC_AI = {
    "WebSearch": "web_search_20260209",
    "WebSearchTool": "web_search_20260209",
    "WebFetch": "web_fetch_20260209",
    "WebFetchTool": "web_fetch_20260209",
    "CodeExecutionTool": "code_execution_20260120",
    "MCPServerTool": "mcp_toolset",
    "AdvisorTool": "advisor_20260301",
}
_PYDANTIC_AI_DIRECT = re.compile(
    r"""anthropic_web_tools_allowed_callers\W+\[\s*["']direct["']\s*]"""
)


class Route(Struct, frozen=True):
    endpoint: str
    method: str
    depth: int
    """How many names stand between the client and the parenthesis."""
    only_claudes: bool = False


@cache
def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def route(written: list[str]) -> Route | None:
    """Where `client.beta.messages.create` and its kin would lead, if the client were Claude's."""
    if len(written) < 3:
        return None
    *written, method = map(_snake, written[1:])
    names = [name for name in written if name not in _WRAPPERS]
    if names[-2:] == ["messages", "batches"] and method == "create":
        endpoint, first = BATCHES, "messages"
    elif names[-1:] == ["messages"] and method in (*_SENDERS, "count_tokens"):
        endpoint, first = COUNT_TOKENS if method == "count_tokens" else MESSAGES, "messages"
    elif method in (_BETA_WRITERS if "beta" in names else _WRITERS) and (first := _resource(names)):
        endpoint = f"/v1/{first}"
    else:
        return None
    start = written.index("beta" if "beta" in names else first)
    only_claudes = first in _ONLY_CLAUDES and ("beta", first) in pairwise(names)
    return Route(endpoint, method, len(written) + 1 - start, only_claudes)


def aliases(callee: Any) -> Iterator[tuple[Route, str]]:
    """The route, and the client's maker, of `api.create` after `api = client.messages`."""
    for each in options(callee):
        if isinstance(each, Unknown) and (found := route(["", *(name for _, name in each.trail)])):
            yield found, each.trail[-found.depth][0]


def _resource(names: list[str]) -> str:
    """The first part of the path that a write goes to."""
    for index, name in enumerate(names):
        at_top = name in _OUT_OF_BETA or names[index - 1 : index] == ["beta"]
        if at_top and (name in _PARENTS or index == len(names) - 1):
            return name
    return ""


def posted_to(name: str, address: Any) -> str | None:
    """The endpoint of a call with no SDK. A message's body is found where it is written."""
    found = name in ("post", "fetch") and isinstance(address, str) and _ADDRESS.fullmatch(address)
    return found[1] if found and found[1] not in (MESSAGES, COUNT_TOKENS) else None


def is_claude(route: Route, client: Any, body: Table, text: str) -> bool:
    """Twilio has `messages.create` too, Google `files.upload`, and Mistral `beta.agents`."""
    makers = [each.maker for each in options(client) if isinstance(each, Unknown)]
    if route.only_claudes or any("Anthropic" in each or each in _renamed(text) for each in makers):
        return True
    if route.endpoint == BATCHES or body.keys() & {"messages", "max_tokens"}:
        return route.endpoint.startswith(MESSAGES)
    if route.endpoint == MESSAGES and body and "model" not in body and not body.rest:
        return False
    return not any(maker[:1].isupper() for maker in makers) and bool(_IMPORT.search(text))


@lru_cache(maxsize=1)
def _renamed(text: str) -> frozenset[str]:
    """The names under which a file imports the SDK's client."""
    return frozenset(map("".join, _RENAMED.findall(text)))


def wire_body(route: Route, arguments: Table) -> Table:
    body = arguments.copy()
    for name in _LOCAL & body.keys():
        del body[name]
    if route.method in _RUNNERS:
        # Unless told `False`, a runner keeps its conversation on the server.
        told = options(body.get("thread"))
        sent: list[Any] = [
            ABSENT if each is False else each if isinstance(each, Unknown) else {} for each in told
        ]
        body.put("thread", either(body.at, sent), body.spots.get("thread", Spot(body.at)))
    return body


def is_factory(name: str) -> bool:
    return bool(_FACTORY.fullmatch(name))


def make(name: str, settings: Table, arguments: list[Any], text: str) -> tuple[Table, Any] | None:
    """For a known constructor: what there is to judge, and the value of the call."""
    at, spot = settings.at, Spot(settings.at)
    if _TYPED_DICT.fullmatch(name) or (name == "Request" and "custom_id" in settings):
        return settings, settings
    made = Table(at)
    if _CLIENT_TOOL.fullmatch(name):
        _carry(settings, made, "allowed_callers")
        made.put("type", "custom", spot)
        return made, [made] if name == "mcpTools" else made
    if is_factory(name):
        made.rest = settings.rest
        made.put("type", _snake(name).replace("tool_search", "tool_search_tool"), spot)
        _carry(settings, made, "allowedCallers", "model")
        return made, made
    if name in _PYDANTIC_AI and "pydantic_ai" in text and re.search("[Aa]nthropic|claude", text):
        made.put("type", _PYDANTIC_AI[name], spot)
        _carry(settings, made, "model")
        if name.startswith("Web"):
            callers = ["direct"] if _PYDANTIC_AI_DIRECT.search(text) else Unknown(at)
            made.put("allowed_callers", callers, spot)
        return made, made
    model = next((settings[key] for key in ("model", "model_name") if key in settings), None)
    models = options(arguments[0] if model is None and arguments else model)
    names = [each for each in models if isinstance(each, str)]
    chat = name in ("ChatAnthropic", "ChatAnthropicVertex", "AnthropicModel", "anthropic")
    if chat or any(each.startswith("anthropic:") for each in names):
        models = [each.removeprefix("anthropic:") if each in names else each for each in models]
        made.put("model", Either(at, *models), settings.spots.get("model", spot))
        made.put("anthropic_version", "", spot)
        _carry(settings, made, "mcp_servers", "context_management", "container")
        return made, made["model"] if name in ("anthropic", "AnthropicModel") else Unknown(at)
    return None


def _carry(source: Table, target: Table, *keys: str) -> None:
    for key in keys:
        if key in source:
            target.put(_snake(key), source[key], source.spots[key])
