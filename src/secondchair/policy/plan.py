"""What the gateway will do with a request that it accepts."""

from msgspec import Struct

from secondchair.catalog import Model
from secondchair.policy.finding import Finding
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError
from secondchair.wire.record import Decision
from secondchair.wire.request import Request


class Target(Struct, frozen=True, gc=False):
    """A model on an upstream, which has passed the policy."""

    model: str
    """The catalog's id where the model is known, else the name after aliases."""
    upstream: str
    upstream_id: str
    """What that upstream calls it. The name as the client wrote it, unless it needs mapping."""
    facts: Model | None


class Plan(Struct, frozen=True, gc=False):
    """Requests that are alike share its parts, so copy what you change."""

    request: Request
    """With the policy's edits made. If there are none it keeps `raw`."""
    retention: str
    executor: Target
    advisors: tuple[Target, ...]
    """The declared advisor, wherever it runs, and then the fallbacks of a local one."""
    route: dict[str, str]
    """`local` or `native`, for each declared tool that the gateway has."""
    local: dict[str, Json]
    """The definition of each tool that runs here. Local filtering adds `code_execution: {}`.

    A web tool's has its effective `allowed_callers` filled in.
    """
    opens: frozenset[str]
    """Tools whose Anthropic-made blocks may go to the executor's upstream as they are."""
    signs_thinking: bool
    """Whether the executor's upstream refuses thinking that has no signature."""
    takes_documents: bool
    """Whether it reads a PDF in a `document` block."""
    container_allowed: bool
    """If not, code execution in a native reply is a breach."""
    changes: tuple[str, ...]
    decisions: tuple[Decision, ...]


class Refusal(ApiError):
    """The policy's 4xx, with its findings for the ledger."""

    decisions: tuple[Decision, ...] = ()
    findings: tuple[Finding, ...] = ()
