"""What a worker keeps between requests."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

from msgspec.structs import replace

from secondchair.config import Config
from secondchair.engine.caller import Caller
from secondchair.engine.keyring import Keyring
from secondchair.engine.tool import ServerTool
from secondchair.engine.turn import Turn
from secondchair.policy.plan import Plan
from secondchair.policy.planner import Planner
from secondchair.upstreams import open_upstream
from secondchair.upstreams.base import MessagesUpstream, Upstream
from secondchair.wire.record import Record
from secondchair.wire.request import Request


class Resource(Protocol):
    async def aclose(self) -> None: ...


class Engine:
    """Use it as an async context manager."""

    def __init__(
        self, planner: Planner, keyring: Keyring, tools: Mapping[str, type[ServerTool]]
    ) -> None:
        self.planner = planner
        self.config = planner.config
        self.keyring = keyring
        self.tools = tools
        self.upstreams: dict[str, Upstream] = {}
        self._resources: dict[object, Any] = {}

    async def __aenter__(self) -> Engine:
        try:
            for name, settings in self.config.upstreams.items():
                self.upstreams[name] = open_upstream(name, settings, self.planner.catalog)
            for tool in self.tools.values():
                tool.prepare(self)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        for resource in (*reversed(self._resources.values()), *self.upstreams.values()):
            await resource.aclose()

    @cached_property
    def can_relay(self) -> bool:
        return any(isinstance(each, MessagesUpstream) for each in self.upstreams.values())

    def shared[R: Resource](self, factory: Callable[[Config], R]) -> R:
        """The worker's one `factory(config)`, such as a pool: made on first use, closed at exit."""
        if factory not in self._resources:
            self._resources[factory] = factory(self.config)
        resource: R = self._resources[factory]
        return resource

    def plan(self, request: Request, caller: Caller, record: Record) -> Plan:
        """Put a request to the policy on this caller's terms, and note the plan. Raises Refusal."""
        record.model, record.stream = request.model, request.stream
        plan = self.planner.plan(
            request, retention=caller.retention, models=caller.models, metered=caller.metered
        )
        record.model, record.upstream = plan.executor.model, plan.executor.upstream
        if plan.advisors:
            record.advisor = plan.advisors[0].model
            if request.raw and request.notable:
                last_advice = request.raw.rfind(b'"advisor_tool_result"')
                record.advised = max(last_advice, 0) / len(request.raw)
        record.retention, record.route = plan.retention, plan.route
        record.changes += plan.changes
        record.decisions += plan.decisions
        return plan

    def start(
        self,
        plan: Plan,
        caller: Caller,
        record: Record,
        *,
        max_rounds: int | None = None,
        tools: Mapping[str, Callable[..., ServerTool]] | None = None,
        query: str = "",
    ) -> Turn:
        """Read the history, or raise a 400. Nothing is sent until `loop.events(turn)` runs."""
        if (request := plan.request.opened()) is not plan.request:
            plan = replace(plan, request=request)
        return Turn(
            self,
            plan,
            caller,
            record,
            max_rounds=max_rounds or self.config.tools.max_rounds,
            tools={**self.tools, **tools} if tools else self.tools,
            query=query,
        )
