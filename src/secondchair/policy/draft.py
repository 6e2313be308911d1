"""The plan for one request, while it is being made."""

from collections.abc import Collection

from msgspec import structs

from secondchair.catalog import family
from secondchair.policy import advisors, contract, placement, uses
from secondchair.policy.finding import Edit, Finding, JsonPath, edited
from secondchair.policy.placement import Declared
from secondchair.policy.plan import Plan, Target
from secondchair.policy.refusal import decisions, refusal, refuse
from secondchair.policy.terms import Terms
from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.blocks import (
    ADVISOR,
    CODE_EXECUTION,
    WEB_FETCH,
    WEB_SEARCH,
)
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision
from secondchair.wire.request import Located, Request

_MOVABLE = (ADVISOR, WEB_SEARCH, WEB_FETCH)
_SERVER_SIDE = {CODE_EXECUTION, "tool_search", "mcp_connector"}
_IN_CONTAINER = {CODE_EXECUTION, "dynamic_filtering", "programmatic_tool_calling"}


class Draft:
    def __init__(
        self,
        terms: Terms,
        request: Request,
        models: Collection[str] | None = None,
        metered: Collection[str] = (),
    ) -> None:
        self.terms = terms
        self.request = request
        self.models = models
        self.metered = metered
        self.executor, self.findings = terms.admit(("model",), request.model, models)
        self.policy = terms.policies[self.executor.upstream]
        self.executors = [self.executor]
        self.advisors: list[Target] = []
        self.route: dict[str, str] = {}
        self.local: dict[str, Json] = {}
        self.edits: list[Edit] = []
        self.changes: dict[str, None] = {}
        self.decisions: list[Decision] = []
        self.ran_here, self.ran_natively = uses.tools_in_history(request.notable)
        self._native_advisor_names: list[Edit] = []

    def finish(self) -> Plan:
        request, policy = self.request, self.policy
        tools = uses.special_tools(request.definitions())
        declared = _declared(tools, self.ran_here)
        in_history = ADVISOR in self.ran_here or ADVISOR in self.ran_natively
        contract.require_beta(request, declared.get(ADVISOR), in_history)

        self._note_alias("model", request.model)
        self.findings += policy.judge_body(request)
        self._admit_fallbacks()
        if ADVISOR in declared:
            self._admit_advisor(declared[ADVISOR])
        others = [each for each in tools if family(each[1].get("type") or "") not in declared]
        self.findings += policy.judge_tools(others)
        if self._standing():
            # Name all that is wrong at once, as `check` does, less what the gateway would mend.
            self._refuse_with(declared)
        if declared:
            self._place(declared, others)
        if standing := self._standing():
            raise refusal(standing, policy.retention)
        self._require_offered(others)
        contract.check_tools(self.terms.catalog, request, self.executor, declared, self.local)
        return self._plan()

    def _standing(self) -> list[Finding]:
        return [each for each in self.findings if not each.allowed and not each.edit]

    def _refuse_with(self, declared: dict[str, Declared]) -> None:
        for tool in declared.values():
            if not placement.can_run_here(self.terms, tool):
                self.findings += self.policy.judge_tools(tool.definitions)
        raise refusal(self._standing(), self.policy.retention)

    def _change(self, code: str, change: str, reason: str, *edits: Edit) -> None:
        self.edits += edits
        if f"{code}: {change}" not in self.changes:
            self.changes[f"{code}: {change}"] = None
            self.decisions.append(Decision(code, "edited", reason))

    def _note_alias(self, role: str, name: str) -> None:
        if name in self.terms.config.aliases:
            self.changes[f"{role}: alias resolved"] = None

    def _rename(self, role: str, edits: list[Edit]) -> None:
        self.edits += edits
        if edits and not any(change.startswith(role) for change in self.changes):
            self.changes[f"{role}: model id mapped"] = None

    def _admit_fallbacks(self) -> None:
        if any(each.edit == Edit(("fallbacks",)) and not each.allowed for each in self.findings):
            return
        for path, name in uses.fallback_models(self.request.body):
            if not name:
                if self.models is not None:
                    self.terms.authorise(path, None, self.models)
                self.findings += self.policy.judge_model(path, name, None)
                continue
            target, found = self.terms.admit(path, name, self.models)
            if target.upstream != self.executor.upstream:
                reason = "This fallback is on another upstream than the executor."
                raise refuse(400, "no_upstream", path, reason, "Name a model of the same one.")
            self.findings += found
            self.executors.append(target)
            self._note_alias("fallbacks", name)
            self._rename("fallbacks", _renamed(path, name, target))

    def _admit_advisor(self, tool: Declared) -> None:
        for path, definition in tool.definitions:
            where, (name, max_tokens) = (*path, "model"), contract.read_advisor(path, definition)
            target, found, upgraded = advisors.choose(
                self.terms, where, name, self.executors, self.models
            )
            contract.check_advisor_cap(path, target, max_tokens)
            self.findings += found
            self._note_alias(ADVISOR, name)
            if upgraded:
                reason = f"The pair was invalid, so {target.model} advises."
                self._change(ADVISOR, f"upgraded to {target.model}", reason)
            tool.elsewhere |= target.upstream != self.executor.upstream
            self._native_advisor_names += _renamed(where, name, target)
        spares = advisors.fallbacks(self.terms, target, max_tokens, self.executors, self.models)
        self.advisors = [target, *spares]
        metered = self.terms.targets.is_among(target, self.metered)
        tool.needs_gateway |= bool(spares or metered or self.terms.config.advisor.remind_at_turn)

    def _place(self, declared: dict[str, Declared], others: list[Located]) -> None:
        self.route = placement.place(self.terms, self.executor, list(declared.values()))
        runs_code = any(family(tool.get("type") or "") == CODE_EXECUTION for _, tool in others)
        for name, tool in declared.items():
            if self.route[name] == "native":
                self._keep_native(tool)
            elif name == ADVISOR:
                self.local[name] = tool.definitions[-1][1]
            else:
                self._run_here(tool, runs_code)

    def _keep_native(self, tool: Declared) -> None:
        found = self.policy.judge_tools(tool.definitions)
        self.findings += found
        if tool.name == ADVISOR:
            self._rename(ADVISOR, self._native_advisor_names)
            del self.advisors[1:]
            return
        for path, definition in tool.definitions:
            self._fit_to_platform(tool.name, path, definition)

    def _fit_to_platform(self, name: str, path: JsonPath, definition: Json) -> None:
        terms, executor = self.terms, self.executor
        filters = uses.callers(terms.catalog, definition) != uses.DIRECT
        if filters and not placement.gets_filtering(terms, executor, name):
            reason = "The upstream does not filter for this model."
            pin = Edit((*path, "allowed_callers"), uses.DIRECT)
            self._change("dynamic_filtering", "pinned to direct", reason, pin)
        if basic := placement.basic_version(terms, executor, name, definition["type"]):
            newer = [Edit((*path, field)) for field in ("response_inclusion", "use_cache")]
            reason = "The upstream has only the basic version."
            self._change(name, f"sent as {basic}", reason, Edit((*path, "type"), basic), *newer)

    def _run_here(self, tool: Declared, runs_code: bool) -> None:
        definition = tool.definitions[-1][1]
        callers = uses.callers(self.terms.catalog, definition)
        if any(family(caller) == CODE_EXECUTION for caller in callers):
            if runs_code:
                callers = uses.DIRECT
                reason = "The request's own code execution tool takes the filter's name."
                self._change("dynamic_filtering", "pinned to direct", reason)
            else:
                self.local[CODE_EXECUTION] = {}
        self.local[tool.name] = {**definition, "allowed_callers": list(callers)}

    def _require_offered(self, others: list[Located]) -> None:
        """Some servers accept a tool or a thread that they know nothing of, and say nothing."""
        offers, upstream = self.policy.platform.offers, self.executor.upstream
        if self.request.body.get("thread") is not None and (
            self.local or self.ran_here or "threads" not in offers
        ):
            reason = "A thread cannot be held for this upstream, or for tools that run here."
            raise refuse(400, "threads", ("thread",), reason, "Send the whole history.")
        for path, tool in others:
            feature = self.terms.catalog.tool_feature(tool.get("type") or "custom")
            if feature and feature.id in _SERVER_SIDE and feature.id not in offers:
                reason = f"{feature.title}: the upstream {upstream} does not offer it."
                raise refuse(400, "tool_unavailable", path, reason, "Remove the tool.")

    def _plan(self) -> Plan:
        request, opens = self.request, self.terms.opens[self.executor.upstream]
        dropped_betas = self._apply_findings()
        if uses.is_our_container(request.body.get("container")):
            self.edits.append(Edit(("container",)))
        if ADVISOR_BETA in request.betas and not self._sends_advisor(opens):
            dropped_betas.add(ADVISOR_BETA)
            if ADVISOR not in self.local and ADVISOR not in self.ran_here:
                self.changes["advisor: beta flag removed"] = None
        if dropped_betas:
            betas = tuple(flag for flag in request.betas if flag not in dropped_betas)
            request = structs.replace(request, betas=betas)
        if self.edits:
            body = edited(request.body, self.edits)
            request = Request.of(body, endpoint=request.endpoint, betas=request.betas)
        excepted = [each for each in self.findings if each.allowed]
        return Plan(
            request=request,
            retention=self.policy.retention,
            executor=self.executor,
            advisors=tuple(self.advisors),
            route=self.route,
            local=self.local,
            opens=opens,
            signs_thinking=self.policy.platform.signs_thinking,
            takes_documents=self.policy.platform.takes_documents,
            container_allowed=self._allows_container(excepted),
            changes=tuple(self.changes),
            decisions=(*self.decisions, *decisions(excepted, "allowed")),
        )

    def _apply_findings(self) -> set[str]:
        """Make the safe edits. Returns the beta flags that go with what was removed."""
        betas: set[str] = set()
        for each in self.findings:
            if each.edit and not each.allowed:
                self._change(each.code, each.change, each.reason, each.edit)
                betas.update(self.terms.catalog.features[each.code].betas)
        return betas

    def _sends_advisor(self, opens: frozenset[str]) -> bool:
        """Whether the upstream gets the advisor's flag. One that means nothing to us is relayed."""
        if ADVISOR not in opens:
            return self.route.get(ADVISOR) == "native"
        if self.route.get(ADVISOR) == "native" or ADVISOR in self.ran_natively:
            return True
        return ADVISOR not in self.local and ADVISOR not in self.ran_here

    def _allows_container(self, excepted: list[Finding]) -> bool:
        codes = {each.code for each in excepted}
        # A continued thread has its tools on the server, where we cannot see them.
        in_thread = "threads" in codes and any(map(self.policy.permits, _IN_CONTAINER))
        return self.policy.retention == "standard" or in_thread or bool(codes & _IN_CONTAINER)


def _declared(tools: list[Located], ran_here: set[str]) -> dict[str, Declared]:
    declared: dict[str, Declared] = {}
    for path, tool in tools:
        if (name := family(tool.get("type") or "")) in _MOVABLE:
            # With `excluded`, a filter run is all that a search leaves behind.
            before = name in ran_here or (name != ADVISOR and CODE_EXECUTION in ran_here)
            declared.setdefault(name, Declared(name, [], before)).definitions.append((path, tool))
    return declared


def _renamed(path: JsonPath, written: str, target: Target) -> list[Edit]:
    return [Edit(path, target.upstream_id)] if written != target.upstream_id else []
