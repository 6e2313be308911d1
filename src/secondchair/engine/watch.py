"""What the record must know of the tools that an upstream ran itself."""

from secondchair.policy.breach import breach
from secondchair.wire.advisor import ERROR_CODES
from secondchair.wire.blocks import ADVISOR, error_code
from secondchair.wire.codec import Json
from secondchair.wire.record import Record, ToolRun


def watch(record: Record, part: Json, *, container_allowed: bool) -> None:
    """`part` is a block of a reply, or the message or delta that could name a container."""
    if not container_allowed and (found := breach(part)):
        record.decided(found)
    # A consultation that succeeded is in the usage already.
    if part.get("type") == "advisor_tool_result" and (code := error_code(part)):
        outcome = code if code in ERROR_CODES else "unavailable"
        record.runs.append(ToolRun(ADVISOR, record.now(), record.now(), outcome, "ran natively"))
