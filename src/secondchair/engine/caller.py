"""Who is asking."""

from collections.abc import Awaitable, Callable, Mapping

from msgspec import Struct, field

from secondchair.config.section import Arrangement
from secondchair.policy.plan import Plan, Target
from secondchair.wire.blocks import ADVISOR
from secondchair.wire.record import DEFAULT_TENANT


async def _unlimited(target: Target) -> None:
    return None


class Caller(Struct, frozen=True):
    headers: Mapping[str, str] = field(default_factory=dict)
    """The request's headers, less any gateway key. They may go upstream."""
    tenant: str = DEFAULT_TENANT
    key: str = ""
    """The gateway key's name."""
    retention: Arrangement | None = None
    models: tuple[str, ...] | None = None
    """Patterns of the models allowed; None allows all."""
    metered: tuple[str, ...] = ()
    """Patterns of the models with a rate limit, which only a local advisor can obey."""
    limited: bool = False
    """Whether it has a budget or a rate limit, which only metered routes can keep to."""
    anonymous: bool = False
    """Whether it showed no gateway key, and sent a history that it may have made up."""
    admit: Callable[[Target], Awaitable[None]] = _unlimited
    """Counts one use of a model. Raises ApiError when over a limit."""

    async def admit_plan(self, plan: Plan) -> None:
        """A native advisor cannot be asked about at each consultation, and so is at the start."""
        await self.admit(plan.executor)
        if plan.route.get(ADVISOR) == "native":
            await self.admit(plan.advisors[0])
