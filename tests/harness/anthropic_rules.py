"""What the Claude API refuses. Written from its documents, and apart from the gateway's code."""

import hashlib
import json
import re
from itertools import groupby

from tests.harness.fake import require

COUNT_FIELDS = {
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "speed"),
    *("billing_policy", "cache_control", "compaction", "context_management", "mcp_servers"),
    "resumption",
}
SAMPLING = {"temperature", "top_p", "top_k"}
FIELDS = {
    *COUNT_FIELDS,
    *SAMPLING,
    *("max_tokens", "stream", "container", "diagnostics", "fallback_credit_token", "fallbacks"),
    *("inference_geo", "metadata", "server_timeout_minutes", "service_tier", "stop_sequences"),
    "thread",
}
SERVER_TOOLS = {
    "advisor": r"advisor_20260301",
    "web_search": r"web_search_(20250305|20260209|20260318)",
    "web_fetch": r"web_fetch_(20250910|20260209|20260309|20260318)",
    "code_execution": r"code_execution_(20250522|20250825|20260120|20260521)",
    "tool_search": r"tool_search_tool_(bm25|regex)(_20251119)?",
    "mcp": r"mcp_toolset",
}
CLIENT_TOOLS = r"(bash|text_editor|computer|memory|wait|(browser|computer)_toolset)_\d{8}"
CUSTOM_TOOL_FIELDS = {
    *("type", "name", "description", "input_schema", "allowed_callers", "cache_control"),
    *("defer_loading", "eager_input_streaming", "input_examples", "strict"),
}
BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "thinking": {"thinking", "signature"},
    "tool_use": {"id", "name", "input", "caller", "toolset_name"},
    "tool_result": {"tool_use_id", "content", "is_error", "status", "toolset_name"},
    "search_result": {"source", "title", "content", "citations"},
}
ROLES = {
    **dict.fromkeys(("thinking", "redacted_thinking", "tool_use", "server_tool_use"), "assistant"),
    **dict.fromkeys(("tool_result", "search_result", "image"), "user"),
    **dict.fromkeys(("tool_addition", "tool_removal"), "system"),
}
RESULT_CONTENT = {"text", "image", "search_result", "document", "tool_reference", "browser_state"}
NO_FORCING = r"(opus|sonnet)-5-[56]|(fable|mythos)-5-[12]|mythos-preview"
THINKING = ("thinking", "redacted_thinking")


def check_fields(body, allowed, version):
    require(isinstance(body, dict), "The request body is not a JSON object.")
    for name in body:
        require(name in allowed, f"{name}: Extra inputs are not permitted")
        if version == "2026-10-21":
            require(name not in SAMPLING, f"{name}: not supported in this API version")
    require(body.get("messages"), "messages: at least one message is required")


def check_tools(body, model, native, betas):
    added = [
        block["tool"]["definition"]
        for _, _, block in _walk(body)
        if block["type"] == "tool_addition" and "definition" in block["tool"]
    ]
    tools = body.get("tools") or []
    known = "|".join([CLIENT_TOOLS, *(SERVER_TOOLS[name] for name in native)])
    for index, tool in enumerate([*tools, *added]):
        kind, where = tool.get("type") or "custom", f"tools.{index}"
        if kind == "custom":
            _only(tool, CUSTOM_TOOL_FIELDS, where)
            require(re.fullmatch(r"[\w-]{1,128}", tool["name"], re.ASCII), f"{where}.name: invalid")
            schema = tool.get("input_schema") or {}
            require(schema.get("type") == "object", f"{where}.input_schema.type: must be 'object'")
        else:
            offered = kind != "advisor_20260301" or "advisor-tool-2026-03-01" in betas
            require(
                offered and re.fullmatch(known, kind),
                f"{where}: Input tag '{kind}' does not match any of the expected tags",
            )
    names = [tool["name"] for tool in tools if "name" in tool]
    require(len(names) == len(set(names)), "tools: Tool names must be unique.")
    choice = body.get("tool_choice") or {}
    if choice.get("type") in ("any", "tool"):
        require(tools or added, "tool_choice: may only force a tool while tools are provided")
        manual = (body.get("thinking") or {}).get("type") == "enabled"
        require(not manual, "Thinking may not be enabled when tool_choice forces tool use.")
        require(not re.search(NO_FORCING, model), "tool_choice: this model cannot be forced")
    if choice.get("type") == "tool":
        names += [tool.get("name") for tool in added]
        require(choice["name"] in names, f"Tool '{choice['name']}' not found in provided tools")


def check_blocks(body, native, version):
    for index, message in enumerate(body["messages"]):
        _only(message, {"role", "content", "clear_at", "output_config"}, f"messages.{index}")
        filled = message.get("content") or message.get("output_config")
        require(filled, f"messages.{index}: all messages must have non-empty content")
    for where, role, block in _walk(body):
        kind = block["type"]
        if kind in BLOCK_FIELDS:
            _only(block, {"type", "cache_control", *BLOCK_FIELDS[kind]}, where)
        require(ROLES.get(kind, role) == role, f"{where}: `{kind}` cannot be in a {role} message")
        if kind == "text":
            require(block["text"].strip(), f"{where}: text blocks must hold non-whitespace text")
        elif kind in THINKING:
            require(not block.get("cache_control"), f"{where}.cache_control: not permitted")
        elif kind == "tool_use":
            require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), f"{where}.id: invalid")
            require(isinstance(block["input"], dict), f"{where}.input: must be an object")
        elif kind == "server_tool_use":
            require(re.fullmatch(r"srvtoolu_\w+", block["id"], re.ASCII), f"{where}.id: invalid")
            offered = any(name in block["name"] for name in native)
            require(offered, f"{where}.name: '{block['name']}' is not a server tool here")
        elif kind == "tool_result":
            kinds = {inner["type"] for inner in _blocks(block.get("content"))}
            require(kinds <= RESULT_CONTENT, f"{where}.content: cannot hold {sorted(kinds)}")
            if block.get("is_error"):
                require(kinds == {"text"}, f"{where}.content: an error must be text, and not empty")
            mixed = "search_result" in kinds and len(kinds) > 1
            require(not mixed, f"{where}.content: search results cannot mix with other blocks")
        elif kind == "search_result":
            kinds = {inner["type"] for inner in block["content"]}
            require(kinds == {"text"}, f"{where}.content: must be one or more text blocks")
        if version == "2026-10-21":
            require((kind, role) != ("document", "assistant"), f"{where}: misplaced document")
            cited = kind == "text" and role == "user" and block.get("citations")
            require(not cited, f"{where}.citations: not permitted in a user message")


def check_citations(body):
    def settings(kind):
        blocks = (block for _, _, block in _walk(body) if block["type"] == kind)
        return {bool((block.get("citations") or {}).get("enabled")) for block in blocks}

    results = settings("search_result")
    require(len(results) < 2, "Citations must be enabled on all search results or on none.")
    if (body.get("output_config") or {}).get("format"):
        cited = True in results | settings("document")
        require(not cited, "Citations cannot be combined with structured output.")


def check_cache_markers(body):
    holders = [*(body.get("tools") or ()), *(block for _, _, block in _walk(body)), body]
    lives = [each["cache_control"].get("ttl") for each in holders if each.get("cache_control")]
    require(len(lives) <= 4, f"At most 4 blocks may have cache_control. Found {len(lives)}.")
    hours = [life == "1h" for life in lives]
    require(hours == sorted(hours, reverse=True), "A 1h cache marker cannot follow a 5m one.")


def check_order(body, model):
    turns = _turns(body["messages"])
    waiting, running, seen = [], set(), set()
    for number, (index, role, blocks) in enumerate(turns):
        where = f"messages.{index}"
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        for call_id in answered:
            require(call_id in waiting, f"{where}: tool_result {call_id} has no tool_use before it")
        leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        require(
            set(leading) == set(waiting) and len(answered) == len(waiting),
            f"{where}: each of the tool_use ids {waiting} needs one tool_result immediately after",
        )
        if role == "user" and running:
            only_results = answered and len(answered) == len(blocks)
            require(only_results, f"{where}: server tool calls {sorted(running)} have no result")
        if role == "system":
            require(not re.search(r"sonnet-5(?!-\d\b)", model), f"{where}: no system role here")
            _, before, content = turns[number - 1] if number else (0, None, [])
            placed = before == "user" or (before and _is_server_result(content[-1]))
            require(placed, f"{where}: a system message must follow a user turn or a tool result")
            after = turns[number + 1][1] if number + 1 < len(turns) else "assistant"
            require(after == "assistant", f"{where}: a system message must precede the assistant")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"].endswith("tool_use"):
                require(block["id"] not in seen, f"{where}: tool_use ids must be unique")
                seen.add(block["id"])
                running |= {block["id"]} - set(waiting)
            elif _is_server_result(block):
                call_id = block["tool_use_id"]
                require(call_id in running, f"{where}: {call_id} has no server_tool_use before it")
                running.remove(call_id)
    require(not waiting, f"messages: the tool_use ids {waiting} have no tool_result")
    _, role, blocks = turns[-1]
    if role == "assistant":
        paused = running or _is_server_result(blocks[-1]) or blocks[-1]["type"] == "compaction"
        require(paused, "This model does not support assistant message prefill.")


def check_thinking(body, also_valid):
    """`also_valid` holds the signatures that a test served as they were, as from a recording."""
    for index, _, blocks in _turns(body["messages"]):
        for block in (block for block in blocks if block["type"] == "thinking"):
            signature = block.get("signature")
            valid = signature and (
                also_valid is None
                or signature in also_valid
                or signature == _signature(body, body["messages"][:index], block["thinking"])
            )
            require(valid, f"messages.{index}: Invalid `signature` in `thinking` block")


def signed(body, text="Let me think."):
    """The thinking block that a reply to `body` would hold."""
    messages = list(body["messages"])
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    return {"type": "thinking", "thinking": text, "signature": _signature(body, messages, text)}


def prefix(body):
    """The prompt as a flat list, in a form that only a change that matters can alter."""
    tools = [tool for tool in body.get("tools") or () if not tool.get("defer_loading")]
    blocks = [
        [message["role"], block]
        for message in body["messages"]
        for block in _blocks(message.get("content"))
        if block["type"] not in THINKING
    ]
    return _normal([tools, _blocks(body.get("system")), *blocks])


def _signature(body, messages, text):
    signed_part = json.dumps([prefix({**body, "messages": messages}), text], sort_keys=True)
    return "fake" + hashlib.sha256(signed_part.encode()).hexdigest()


def _normal(value):
    if isinstance(value, list):
        return [_normal(each) for each in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, dict):
        return value
    if value.get("type") == "tool_result":
        value = {**value, "content": _blocks(value.get("content"))}
    defaults = {"citations": [], "caller": {"type": "direct"}, "is_error": False}
    return {
        key: _normal(each)
        for key, each in value.items()
        if key != "cache_control" and each is not None and each != defaults.get(key)
    }


def _only(value, allowed, where):
    for name in value:
        require(name in allowed, f"{where}.{name}: Extra inputs are not permitted")


def _is_server_result(block):
    return block["type"].endswith("_tool_result")


def _blocks(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def _turns(messages):
    """Consecutive messages of one role are one turn: its first index, its role and its blocks."""
    turns = []
    for role, group in groupby(enumerate(messages), key=lambda pair: pair[1]["role"]):
        require(role in ("user", "assistant", "system"), f"messages: unexpected role {role!r}")
        pairs = list(group)
        blocks = [block for _, message in pairs for block in _blocks(message.get("content"))]
        turns.append((pairs[0][0], role, blocks))
    return turns


def _walk(body):
    """The path, the role and the value of every block, nested ones too."""

    def inside(content, parent, role):
        for index, block in enumerate(_blocks(content)):
            yield f"{parent}.{index}", role, block
            if block["type"] in ("tool_result", "search_result"):
                yield from inside(block.get("content"), f"{parent}.{index}.content", role)

    yield from inside(body.get("system"), "system", "system")
    for index, message in enumerate(body["messages"]):
        yield from inside(message.get("content"), f"messages.{index}.content", message["role"])
