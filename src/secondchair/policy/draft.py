"""Deciding what to do with one request."""

from collections.abc import Collection

from msgspec import Struct, structs

from secondchair.catalog import family
from secondchair.policy import advisors, contract, placement, uses
from secondchair.policy.changes import Changes
from secondchair.policy.finding import Edit, Finding, JsonPath, edited, unexcused, unmendable
from secondchair.policy.models import fallback_models
from secondchair.policy.placement import Declared
from secondchair.policy.plan import Plan, Target
from secondchair.policy.refusal import decisions, refusal, refuse
from secondchair.policy.terms import Terms
from secondchair.policy.uses import Earlier
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.blocks import ADVISOR, CODE_EXECUTION, is_ours
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision
from secondchair.wire.request import Located, Request

_IN_CONTAINER = {CODE_EXECUTION, "dynamic_filtering", "programmatic_tool_calling"}


class Ruling(Struct, frozen=True, gc=False):
    """A plan whose request has yet to be edited."""

    plan: Plan
    edits: list[Edit]
    dropped_betas: set[str]

    def applied_to(self, request: Request) -> Plan:
        if not self.dropped_betas.isdisjoint(request.betas):
            betas = tuple([flag for flag in request.betas if flag not in self.dropped_betas])
            request = structs.replace(request, betas=betas)
        if self.edits:
            body = edited(request.body, self.edits)
            request = Request.of(body, endpoint=request.endpoint, betas=request.betas)
        return structs.replace(self.plan, request=request)


class Draft:
    """`models` are those that the caller's key may use, and `metered` those with a rate limit."""

    def __init__(
        self,
        terms: Terms,
        request: Request,
        earlier: Earlier,
        models: Collection[str] | None = None,
        metered: Collection[str] = (),
    ) -> None:
        self.terms = terms
        self.request = request
        self.earlier = earlier
        self.models = models
        self.metered = metered
        self.executor, self.findings = terms.admit(("model",), request.model, models)
        self.policy = terms.policies[self.executor.upstream]
        self.executors = [self.executor]
        self.advisors: list[Target] = []
        self.route: dict[str, str] = {}
        self.local: dict[str, Json] = {}
        self.changes = Changes()
        self._native_advisor_names: list[Edit] = []

    def decide(self) -> Ruling:
        """Raises Refusal, or the 400 that the Claude API would give."""
        request, policy = self.request, self.policy
        tools = uses.special_tools(request.definitions())
        declared = placement.declared_among(tools, self.earlier)
        others = [each for each in tools if family(each[1].get("type") or "") not in declared]
        contract.require_beta(request, declared.get(ADVISOR), self.earlier.has(ADVISOR))

        self._note_alias("model", request.model)
        self.findings += policy.judge_body(request)
        self._admit_fallbacks()
        if ADVISOR in declared:
            self._admit_advisor(declared[ADVISOR])
        self.findings += policy.judge_tools(others)
        if unmendable(self.findings):
            # Name all that is wrong at once, as `check` does, less what the gateway would mend.
            for tool in declared.values():
                if not placement.can_run_here(self.terms, tool):
                    self.findings += policy.judge_tools(tool.definitions)
        else:
            self._place(declared, others)
        if standing := unmendable(self.findings):
            raise refusal(standing, policy.retention)

        runs_here = bool(self.local or self.earlier.ran_here)
        contract.require_offered(policy, request, self.executor, others, runs_here=runs_here)
        contract.check_tools(self.terms.catalog, request, self.executor, declared, self.local)
        self._make_edits()
        return Ruling(self._plan(), self.changes.edits, self.changes.dropped_betas)

    def _note_alias(self, role: str, name: str) -> None:
        if name in self.terms.config.aliases:
            self.changes.note(f"{role}: alias resolved")

    def _admit_fallbacks(self) -> None:
        if any(each.edit == Edit(("fallbacks",)) for each in unexcused(self.findings)):
            return
        for path, name in fallback_models(self.request.body):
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
            # Each advisor is judged against each of these, and only by their facts.
            if all(each.facts is not target.facts for each in self.executors):
                self.executors.append(target)
            self._note_alias("fallbacks", name)
            self.changes.rename_models("fallbacks", _renamed(path, name, target))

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
                self.changes.make(ADVISOR, f"upgraded to {target.model}", reason)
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
            else:
                self._run_here(tool, runs_code)

    def _keep_native(self, tool: Declared) -> None:
        self.findings += self.policy.judge_tools(tool.definitions)
        placement.fit_to_platform(self.terms, self.executor, tool, self.changes)
        if tool.name == ADVISOR:
            self.changes.rename_models(ADVISOR, self._native_advisor_names)
            del self.advisors[1:]

    def _run_here(self, tool: Declared, runs_code: bool) -> None:
        name, (path, definition) = tool.name, tool.definitions[-1]
        callers = uses.callers(self.terms.catalog, definition)
        if SERVER_TOOLS[name].needs_allow and self.terms.retention != "standard":
            reason = f"{name} may send data to a place that the policy does not check."
            self.changes.decisions.append(Decision(name, "allowed", reason))
        if not self.terms.catalog.features[name].filters:
            contract.require_direct(path, name, callers)
            if callers != uses.DIRECT:
                self.changes.note(f"{name} callers limited to direct")
            self.local[name] = definition
            return
        if any(family(caller) == CODE_EXECUTION for caller in callers):
            if runs_code:
                callers = uses.DIRECT
                reason = "The request's own code execution tool takes the filter's name."
                self.changes.make("dynamic_filtering", "pinned to direct", reason)
            else:
                self.local[CODE_EXECUTION] = {}
        self.local[name] = {**definition, "allowed_callers": list(callers)}

    def _make_edits(self) -> None:
        changes = self.changes
        for each in unexcused(self.findings):
            if each.edit:
                changes.make(each.code, each.change, each.reason, each.edit)
                changes.dropped_betas.update(self.terms.catalog.features[each.code].betas)
        container = self.request.body.get("container")
        if uses.is_our_container(container):
            changes.edits.append(Edit(("container",)))
        elif isinstance(container, dict) and is_ours(container.get("id")):
            changes.edits.append(Edit(("container", "id")))
        advised_here = ADVISOR in self.local or ADVISOR in self.earlier.ran_here
        if ADVISOR_BETA in self.request.betas and not self._sends_advisor_flag(advised_here):
            changes.dropped_betas.add(ADVISOR_BETA)
            if not advised_here:
                changes.note("advisor: beta flag removed")

    def _sends_advisor_flag(self, advised_here: bool) -> bool:
        """An upstream that has the tool also gets a flag that means nothing to the gateway."""
        if self.route.get(ADVISOR) == "native":
            return True
        has_tool = ADVISOR in self.terms.opens[self.executor.upstream]
        return has_tool and (ADVISOR in self.earlier.ran_natively or not advised_here)

    def _plan(self) -> Plan:
        excepted = [each for each in self.findings if each.allowed]
        return Plan(
            request=self.request,
            retention=self.policy.retention,
            executor=self.executor,
            advisors=tuple(self.advisors),
            route=self.route,
            local=self.local,
            opens=self.terms.opens[self.executor.upstream],
            signs_thinking=self.policy.platform.signs_thinking,
            takes_documents=self.policy.platform.takes_documents,
            container_allowed=self._allows_container(excepted),
            changes=tuple(self.changes.names),
            decisions=(*self.changes.decisions, *decisions(excepted, "allowed")),
        )

    def _allows_container(self, excepted: list[Finding]) -> bool:
        codes = {each.code for each in excepted}
        # A continued thread has its tools on the server, where we cannot see them.
        in_thread = "threads" in codes and any(map(self.policy.permits, _IN_CONTAINER))
        return self.policy.retention == "standard" or in_thread or bool(codes & _IN_CONTAINER)


def _renamed(path: JsonPath, written: str, target: Target) -> list[Edit]:
    return [Edit(path, target.upstream_id)] if written != target.upstream_id else []
