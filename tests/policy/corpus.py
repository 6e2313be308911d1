"""A request for each feature, with what each arrangement must find in it."""

from typing import NamedTuple

from secondchair.catalog import load_catalog
from secondchair.config import parse
from secondchair.policy.planner import Planner
from secondchair.wire.codec import encode
from secondchair.wire.request import COUNT_TOKENS, MESSAGES, Request
from tests.harness import ADVISOR_BETA, EXECUTOR, advisor_tool, assistant, client_tool, user

ARRANGEMENTS = ("standard", "efs", "zdr", "hipaa")
CODE = ["code_execution_20260120"]
FILE = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}


def body(**fields):
    return {"model": EXECUTOR, "max_tokens": 64, "messages": [user("Hello.")], **fields}


def tool(kind, name=None, **fields):
    return {"type": kind, "name": name or kind.rpartition("_")[0], **fields}


def added(definition):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def said(*blocks):
    return body(messages=[user(*blocks)])


def answered(*blocks):
    return body(messages=[user("Hello."), assistant(*blocks), user("Go on.")])


def with_tools(*tools):
    return body(tools=list(tools))


def context(*kinds):
    return body(context_management={"edits": [{"type": kind} for kind in kinds]})


def batch(*bodies):
    return {"requests": [{"custom_id": f"r{i}", "params": each} for i, each in enumerate(bodies)]}


def planner(**settings):
    config = parse(settings)
    return Planner(config, load_catalog(config.catalog))


def request(sent, betas=(ADVISOR_BETA,)):
    return Request.read(encode(sent), betas=tuple(betas))


class Case(NamedTuple):
    """`zdr` and `hipaa` are the codes found, with spaces between. `hipaa` adds to `zdr`."""

    body: dict | None
    zdr: str = ""
    hipaa: str = ""
    endpoint: str = MESSAGES

    def codes(self, retention):
        codes = {*self.zdr.split(), *(self.hipaa.split() if retention == "hipaa" else ())}
        if retention == "standard":
            return codes & {"invalid_pair"}
        return codes - {"model_retention", "unmapped_model"} if retention == "efs" else codes


def route(endpoint, zdr="", hipaa=""):
    return Case(None, zdr, hipaa, endpoint)


FETCH_CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}}
FETCHED_FILE = {
    "type": "web_fetch_tool_result",
    "tool_use_id": "srvtoolu_1",
    "content": {"type": "web_fetch_result", "url": "https://example.com", "content": FILE},
}
TEXT = {"type": "text", "text": "A page."}
INLINE = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}

# Keyed by the catalog's ids.
FEATURES = {
    "messages": Case(body(tools=[client_tool()], temperature=1, metadata={"user_id": "u"})),
    "token_counting": Case({"model": EXECUTOR, "messages": [user("Hi")]}, endpoint=COUNT_TOKENS),
    "advisor": Case(with_tools(advisor_tool()), hipaa="advisor"),
    "web_search": Case(with_tools(tool("web_search_20250305"))),
    "web_fetch": Case(with_tools(tool("web_fetch_20250910")), hipaa="web_fetch"),
    "dynamic_filtering": Case(with_tools(tool("web_search_20260209")), "dynamic_filtering"),
    "code_execution": Case(with_tools(tool("code_execution_20260521")), "code_execution"),
    "programmatic_tool_calling": Case(
        with_tools(client_tool(allowed_callers=CODE)), "programmatic_tool_calling"
    ),
    "skills": Case(body(container={"skills": [{"skill_id": "pdf"}]}), "skills code_execution"),
    "batches": Case(batch(body()), "batches", "", "/v1/messages/batches"),
    "files": Case(said(FILE), "files"),
    "mcp_connector": Case(body(mcp_servers=[{"type": "url", "name": "a"}]), "mcp_connector"),
    "mcp_tunnels": route("/v1/tunnels", "mcp_tunnels"),
    "threads": Case(body(thread={"type": "create"}), "threads"),
    "managed_agents": route("/v1/sessions/sesn_1/events", "managed_agents"),
    "user_profiles": route("/v1/user_profiles", "user_profiles"),
    "telemetry_export": route("/v1/organizations/telemetry_destinations", "", "telemetry_export"),
    "browser_use": Case(with_tools({"type": "browser_toolset_20260801"}), hipaa="browser_use"),
    "computer_use": Case(with_tools(tool("computer_20251124"))),
    "bash": Case(with_tools(tool("bash_20250124"))),
    "text_editor": Case(with_tools(tool("text_editor_20250728"))),
    "memory": Case(with_tools(tool("memory_20250818"))),
    "tool_search": Case(with_tools(tool("tool_search_tool_regex")), hipaa="tool_search"),
    "context_editing": Case(context("clear_thinking_20251015"), hipaa="context_editing"),
    "threshold_compaction": Case(context("compact_20260112"), hipaa="threshold_compaction"),
    "prompt_caching": Case(body(cache_control={"type": "ephemeral"})),
    "cache_diagnostics": Case(body(diagnostics={}), hipaa="cache_diagnostics"),
    "structured_outputs": Case(body(output_config={"format": {"type": "json_schema"}})),
    "citations": Case(said({"type": "document", "source": INLINE, "citations": {"enabled": True}})),
    "search_results": Case(
        said({"type": "search_result", "source": "s", "title": "t", "content": [TEXT]})
    ),
    "pdf": Case(said({"type": "document", "source": INLINE})),
    "data_residency": Case(body(inference_geo="us")),
    "effort": Case(body(output_config={"effort": "low"})),
    "fast_mode": Case(body(speed="fast")),
    "thinking": Case(body(thinking={"type": "enabled", "budget_tokens": 1024})),
    "adaptive_thinking": Case(body(thinking={"type": "adaptive"})),
    "system_messages": Case(
        body(messages=[user("Hi"), {"role": "system", "content": "Be brief."}])
    ),
    "tool_streaming": Case(with_tools(client_tool(eager_input_streaming=True))),
    "long_context": Case(body(model=f"{EXECUTOR}[1m]")),
    "server_side_fallback": Case(
        body(fallbacks=[{"model": "claude-opus-4-8"}]), "server_side_fallback"
    ),
    "fallback_credit": Case(body(fallback_credit_token="t"), "fallback_credit"),
    "model_list": route("/v1/models/claude-opus-5"),
    "wait": Case(with_tools(tool("wait_20261101")), "wait"),
    "billing_policy": Case(body(billing_policy={"bill_to": "self"}), "billing_policy"),
    "compaction": Case(body(compaction={"type": "summarize"}), "compaction"),
    "resumption": Case(body(resumption={"type": "enabled"}), "resumption"),
    "server_timeout": Case(body(server_timeout_minutes=15), "server_timeout"),
    "task_budget": Case(body(output_config={"task_budget": {"total": 9000}}), "task_budget"),
}

HIDING_PLACES = {
    "a code caller on the basic search": Case(
        with_tools(tool("web_search_20250305", allowed_callers=CODE)), "dynamic_filtering"
    ),
    "a code caller beside direct": Case(
        with_tools(tool("web_search_20260318", allowed_callers=["direct", *CODE])),
        "dynamic_filtering",
    ),
    "no callers": Case(
        with_tools(tool("web_search_20260318", allowed_callers=[])), "dynamic_filtering"
    ),
    "null callers": Case(
        with_tools(tool("web_fetch_20260309", allowed_callers=None)),
        "dynamic_filtering",
        "web_fetch",
    ),
    "direct callers": Case(with_tools(tool("web_search_20260318", allowed_callers=["direct"]))),
    "a tool added in a message": Case(
        body(
            messages=[
                user("Hi"),
                {"role": "system", "content": [added(tool("web_search_20260209"))]},
            ]
        ),
        "dynamic_filtering",
    ),
    "a tool added by compaction": Case(
        answered({"type": "compaction", "tool_changes": [added(tool("code_execution_20250825"))]}),
        "code_execution",
    ),
    "a container": Case(body(container="container_01"), "code_execution"),
    "the gateway's own container": Case(body(container="container_sc_01")),
    "skills in the gateway's container": Case(
        body(container={"id": "container_sc_01", "skills": [{}]}), "skills code_execution"
    ),
    "an upload": Case(said({"type": "container_upload", "file_id": "f"}), "code_execution"),
    "a file in a tool result": Case(
        said({"type": "tool_result", "tool_use_id": "t", "content": [FILE]}), "files"
    ),
    "a file in a document": Case(
        said({"type": "document", "source": {"type": "content", "content": [FILE]}}), "files"
    ),
    "a file in a fetch result": Case(answered(FETCH_CALL, FETCHED_FILE), "files"),
    "a file in a newer block": Case(said({"type": "folder", "content": [FILE]}), "files"),
    "a tool's input that looks like a file": Case(
        answered({"type": "tool_use", "id": "t.1", "name": "n", "input": FILE})
    ),
    "an MCP toolset": Case(with_tools({"type": "mcp_toolset"}), "mcp_connector"),
    "Claude Code's default request": Case(
        body(
            model="claude-sonnet-5-6",
            messages=[user("Hi"), {"role": "system", "content": [TEXT]}],
            system=[TEXT | {"cache_control": {"type": "ephemeral"}}],
            tools=[client_tool(defer_loading=True), client_tool("ToolSearch")],
            thinking={"type": "adaptive", "display": "omitted"},
            output_config={"effort": "medium"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            metadata={"user_id": "device"},
        ),
        hipaa="context_editing",
    ),
    "unused fields": Case(body(thread=None, container=None, mcp_servers=[], fallbacks=None)),
    "an executor that needs retention": Case(body(model="claude-opus-5-6"), "model_retention"),
    "its Bedrock id": Case(body(model="us.anthropic.claude-fable-5-2"), "model_retention"),
    "an advisor that needs retention": Case(
        with_tools(advisor_tool("claude-fable-5")), "model_retention", "advisor"
    ),
    "a fallback that needs retention": Case(
        body(fallbacks=[{"model": "claude-fable-5"}]), "server_side_fallback model_retention"
    ),
    "fallbacks chosen by the server": Case(
        body(fallbacks="default"), "server_side_fallback unmapped_model"
    ),
    "a bad pair": Case(with_tools(advisor_tool("claude-haiku-4-5")), "invalid_pair", "advisor"),
    "a fallback that outranks the advisor": Case(
        body(tools=[advisor_tool()], fallbacks=[{"model": "claude-opus-5"}]),
        "invalid_pair server_side_fallback",
        "advisor",
    ),
    "a batch item": Case(
        batch(body(), body(model="claude-fable-5", thread={})),
        "batches model_retention threads",
        endpoint="/v1/messages/batches",
    ),
    "an unknown model": Case(body(model="claude-opus-9")),
    "an unknown tool": Case(with_tools(tool("teleport_20270101")), "unknown_tool"),
    "a newer search": Case(
        with_tools(tool("web_search_20990101")), "unknown_tool dynamic_filtering"
    ),
    "an unknown field": Case(body(remember=True), "unknown_field"),
    "an unknown context edit": Case(context("archive_20270101"), "unknown_field"),
    "an unknown endpoint": route("/v1/complete", "unknown_endpoint"),
    "an unknown endpoint below messages": route("/v1/messages/stored", "unknown_endpoint"),
    "the files endpoint": route("/v1/files/file_1/content", "files"),
    "the skills endpoint": route("/v1/skills", "skills"),
}

CASES = FEATURES | HIDING_PLACES
