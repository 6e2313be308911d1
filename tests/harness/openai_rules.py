"""What OpenAI's chat completions endpoint refuses."""

import re

from tests.harness.fake import require

FIELDS = {
    *("model", "messages", "max_completion_tokens", "stream", "stream_options", "stop", "tools"),
    *("tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "temperature"),
    *("top_p", "n", "seed", "store", "metadata", "user", "service_tier", "verbosity"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs"),
    *("prompt_cache_key", "safety_identifier"),
}
MESSAGE_FIELDS = {
    "system": {"content", "name"},
    "developer": {"content", "name"},
    "user": {"content", "name"},
    "assistant": {"content", "name", "refusal", "tool_calls"},
    "tool": {"content", "tool_call_id"},
}
PARTS = {"user": {"text", "image_url", "file", "input_audio"}}
NAME = r"[a-zA-Z0-9_-]{1,64}"


def check_fields(body, allowed):
    require(isinstance(body, dict), "We could not parse the JSON body of your request.")
    for name in body:
        require(name in allowed, f"Unrecognized request argument supplied: {name}")
    require(body.get("model"), "You must provide a model parameter.")
    require(body.get("messages"), "Invalid 'messages': empty array.")
    require(body.get("max_completion_tokens", 1) >= 1, "'max_completion_tokens' is below 1.")
    require(body.get("stream") or "stream_options" not in body, "'stream_options' needs 'stream'.")
    require(body.get("stop") != [], "Invalid 'stop': empty array.")
    if (wanted := body.get("response_format", {})).get("type") == "json_schema":
        require(
            re.fullmatch(NAME, wanted["json_schema"].get("name", "")), "The schema has no name."
        )


def check_limits(body):
    require(len(body.get("stop") or ()) <= 4, "Invalid 'stop': more than 4 sequences.")
    require(len(body.get("tools") or ()) <= 128, "Invalid 'tools': more than 128 tools.")


def check_tools(body):
    tools = body.get("tools")
    require(tools != [], "Invalid 'tools': empty array.")
    for name in ("tool_choice", "parallel_tool_calls"):
        require(tools or name not in body, f"'{name}' is only allowed when 'tools' are specified.")
    for index, tool in enumerate(tools or ()):
        require(tool.keys() == {"type", "function"}, f"Invalid 'tools[{index}]'.")
        require(tool["type"] == "function", f"Invalid 'tools[{index}].type'.")
        function = tool["function"]
        require(re.fullmatch(NAME, function["name"]), f"Invalid 'tools[{index}].function.name'.")
        require(isinstance(function.get("description", ""), str), "A description must be a string.")
        schema = function.get("parameters", {"type": "object", "properties": {}})
        complete = schema.get("type") == "object" and "properties" in schema
        require(complete, f"Invalid schema for '{function['name']}': an object needs properties.")
    choice = body.get("tool_choice", "auto")
    if isinstance(choice, dict):
        names = [tool["function"]["name"] for tool in tools]
        require(choice["function"]["name"] in names, "'tool_choice' names no tool in 'tools'.")
    else:
        require(choice in ("auto", "none", "required"), "Invalid value for 'tool_choice'.")


def check_messages(body, more_fields):
    waiting = set()
    for index, message in enumerate(body["messages"]):
        where, role, content = f"messages[{index}]", message["role"], message.get("content")
        require(role in MESSAGE_FIELDS, f"Invalid value for '{where}.role'.")
        unknown = message.keys() - {"role"} - MESSAGE_FIELDS[role] - more_fields
        require(not unknown, f"Unknown parameter in '{where}': {sorted(unknown)}.")
        calls = message.get("tool_calls")
        require(calls != [], f"Invalid '{where}.tool_calls': empty array.")
        require(calls or content is not None, f"Invalid '{where}.content': got null.")
        require(content != [], f"Invalid '{where}.content': empty array.")
        for part in content if isinstance(content, list) else ():
            allowed = part["type"] in PARTS.get(role, {"text"})
            require(allowed, f"Invalid '{where}': a {role} message cannot hold {part['type']}.")
            require(part.keys() == {"type", part["type"]}, f"Invalid part in '{where}.content'.")
        if role == "tool":
            require(message["tool_call_id"] in waiting, f"'{where}' answers no preceding call.")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, f"These tool_call_ids had no response before '{where}': {waiting}.")
        for call in calls or ():
            require(0 < len(call["id"]) <= 40, f"Invalid '{where}.tool_calls': id is too long.")
            require(re.fullmatch(NAME, call["function"]["name"]), f"Invalid name in '{where}'.")
            require(isinstance(call["function"]["arguments"], str), "Arguments must be a string.")
            waiting.add(call["id"])
    require(not waiting, f"These tool_call_ids had no response: {waiting}.")


def check_chat_template(body):
    """What open models' templates, and the servers that run them, add to the rules."""
    roles = " ".join(message["role"] for message in body["messages"])
    require(" system" not in roles, "System message must be at the beginning.")
    require("user user" not in roles, "Conversation roles must alternate.")
    require(isinstance(body.get("tool_choice", ""), str), "A named tool_choice would be ignored.")
    for message in body["messages"]:
        parts = message["content"] if isinstance(message.get("content"), list) else ()
        require(all(part["type"] != "file" for part in parts), "unsupported content[].type")
