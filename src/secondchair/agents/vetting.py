"""The policy's word on an agent, before it is saved or run."""

import re

from secondchair.agents import prompt, roster, web_tools
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.policy.plan import Plan
from secondchair.wire.blocks import text
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, Path
from secondchair.wire.record import Record

_PROBE = [{"role": "user", "content": [text("?")]}]


class Vetting:
    """Refuses now, under the client's own field names, what a step would refuse later."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine = engine
        self._caller = caller

    def check(self, agent: Json, coordinator: Json, hosts: list[str] | None, path: Path) -> None:
        caller = self._caller
        self._engine.planner.check_pair(
            agent["model"]["id"],
            roster.advisor_of(agent),
            retention=caller.retention,
            models=caller.models,
            paths=((*path, "model"), (*path, "multiagent")),
        )
        self._try(agent, coordinator, hosts)

    def obstacle(self, agent: Json, config: Json) -> str | None:
        """Why the agent cannot have a web tool with these settings, if it cannot."""
        alone = {**agent, "multiagent": None, "tools": [{**config, "url_sources": None}]}
        try:
            self._try({**alone, "tools": []}, alone, None)
        except ApiError:
            return None  # It is the model that is refused, and `check` will say so.
        try:
            plan = self._try(alone, alone, None)
        except ApiError as error:
            return re.sub(r"\btools(\.0\.|\.0: |: )", "", error.message)
        removed = f"this gateway takes {config['name']} out of requests. Disable it."
        return None if config["name"] in plan.route else removed

    def _try(self, agent: Json, coordinator: Json, hosts: list[str] | None) -> Plan:
        engine, caller, record = self._engine, self._caller, Record("", "")
        plan = engine.plan(prompt.request(engine, agent, coordinator, _PROBE), caller, record)
        tools = web_tools.bounded(engine, plan, agent, coordinator, hosts)
        engine.start(plan, caller, record, tools=tools)
        return plan
