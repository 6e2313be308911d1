"""Signs, in a reply, that the server ran code in one of its containers."""

from secondchair.wire.blocks import from_code, is_ours
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision


def breach(part: Json) -> Decision | None:
    """`part` is a content block, or the message or delta that may hold `container`."""
    container = part.get("container")
    if container and not is_ours(container.get("id") if isinstance(container, dict) else container):
        return Decision("code_execution", "breach", "The reply names a container.")
    kind = str(part.get("type"))
    if is_ours(part.get("tool_use_id") or part.get("id")):
        return None
    if from_code(part):
        return Decision("code_execution", "breach", "The reply has a call that was made by code.")
    calls_code = kind == "server_tool_use" and str(part.get("name")).endswith("code_execution")
    if calls_code or kind.endswith("code_execution_tool_result"):
        return Decision("code_execution", "breach", "The reply has a code execution block.")
    return None
