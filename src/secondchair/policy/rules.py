"""The policy. The gateway, `secondchair check` and the SDK guard all get their findings here.

`check*` give what stands in a request's way. `judge*` also give what `allow` lets through, marked
so, because the gateway records that too.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from secondchair.catalog import Catalog, Feature, Model, load_catalog
from secondchair.policy import uses
from secondchair.policy.finding import Edit, Finding, JsonPath
from secondchair.policy.uses import Named, Use
from secondchair.wire import shapes
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import ApiError, SetupError, dotted
from secondchair.wire.request import COUNT_TOKENS, MESSAGES, Located, Request, notable_blocks

# Each refuses all that the one before it does.
ARRANGEMENTS = ("standard", "efs", "zdr", "hipaa")
BATCHES = "/v1/messages/batches"
AGENTS = "/v1/agents"
_READ_BY_CODE = ("container", "context_management", "fallbacks", "thread")


class _Partial(Struct, gc=False):
    model: shapes.Name | None = None
    messages: list[Any] | None = None
    tools: list[shapes.Tool] | None = None


class _BatchItem(Struct):
    params: Json


class _Batch(Struct):
    requests: list[_BatchItem] = []


class Policy:
    """One arrangement on one platform, with the operator's exceptions."""

    def __init__(
        self,
        retention: str = "zdr",
        *,
        platform: str = "anthropic",
        allow: Collection[str] = (),
        remove: Collection[str] = (),
        catalog: Catalog | None = None,
    ) -> None:
        self.catalog = catalog = catalog or load_catalog()
        removable = [each.id for each in catalog.features.values() if each.removable]
        _choose("retention", [retention], ARRANGEMENTS)
        _choose("platform", [platform], catalog.platforms)
        _choose("remove", remove, removable)
        _check_exceptions(allow)
        self.retention = retention
        self.platform = catalog.platforms[platform]
        self._allow = {*allow, *(model.id for name in allow if (model := catalog.find(name)))}
        self._remove = frozenset(remove)
        self._eligible = {
            each.id
            for each in catalog.features.values()
            if retention == "standard" or self._verdict(each) in ("yes", "qualified")
        }
        # Fields that need no look, whatever they hold. Most requests have no others.
        marked = {name for name, each in catalog.fields.items() if each.id not in self._eligible}
        closer = {*_READ_BY_CODE, *(name.partition(".")[0] for name in marked)}
        self.routine_fields = {name for name in catalog.fields if name not in closer}

    def permits(self, feature: str) -> bool:
        return feature in self._eligible or feature in self._allow

    def check(self, body: Json | None, endpoint: str = MESSAGES) -> list[Finding]:
        """Any request, whole or in part. A value of the wrong type raises ApiError."""
        return _standing(self.judge(body, endpoint))

    def check_tool(self, definition: Json, executor: str | None = None) -> list[Finding]:
        convert(definition, shapes.Tool)
        tools: list[Located] = [((), definition)]
        advisors = uses.advisor_models(tools)
        pairs = self._judge_pairs([((), executor)] if executor else [], advisors)
        return _standing([*self._judge_names(advisors), *pairs, *self.judge_tools(tools)])

    def check_agent(self, definition: Json) -> list[Finding]:
        """An agent's models, wherever it is hosted."""
        return _standing(self._judge_models(*uses.agent_models(definition)))

    def judge(self, body: Json | None, endpoint: str) -> list[Finding]:
        found = self.judge_platform()
        if endpoint != MESSAGES:
            if not (plain := uses.plain_path(endpoint)):
                return found + self.judge_uses([Use((), endpoint, None, "endpoint")])
            endpoint = plain
            found += self.judge_uses([uses.in_endpoint(self.catalog, endpoint)])
        if body is None:
            return found
        if endpoint in (MESSAGES, COUNT_TOKENS):
            return found + self._judge_request(body)
        if endpoint == BATCHES:
            return found + list(self._judge_batch(body))
        return found + self._judge_models(*uses.agent_models(body))

    def _judge_request(self, body: Json) -> list[Finding]:
        request = partial_request(body)
        tools = uses.special_tools(request.definitions())
        found = self._judge_models(*request_models(body, tools)) + self.judge_body(request)
        return found + self.judge_tools(tools) if tools else found

    def _judge_batch(self, body: Json) -> Iterator[Finding]:
        for path, params in batch_items(body):
            try:
                found = self._judge_request(params)
            except ApiError as error:
                raise ApiError(400, f"{dotted(path)}.{error.message}") from None
            for each in found:
                edit = each.edit and Edit((*path, *each.edit.path), each.edit.value)
                yield structs.replace(each, path=(*path, *each.path), edit=edit)

    def _judge_models(self, executors: list[Named], advisors: list[Named]) -> list[Finding]:
        found = list(self._judge_names(executors + advisors))
        return [*found, *self._judge_pairs(executors, advisors)] if advisors else found

    def _judge_names(self, names: list[Named]) -> Iterator[Finding]:
        for path, name in names:
            yield from self.judge_model(path, name, self.catalog.find(name))

    def _judge_pairs(self, executors: list[Named], advisors: list[Named]) -> Iterator[Finding]:
        find = self.catalog.find
        for path, advisor in advisors:
            for _, executor in executors:
                yield from self.judge_pair(path, find(executor), find(advisor))

    def judge_body(self, request: Request) -> list[Finding]:
        """A request's fields and blocks."""
        if self.retention == "standard":
            return []
        found: list[Finding] = []
        if not self.routine_fields.issuperset(request.body):
            for name, value in request.body.items():
                if name not in self.routine_fields:
                    found += self.judge_uses(uses.in_field(self.catalog, name, value))
        if request.notable:
            found += self.judge_uses(uses.in_blocks(self.catalog, request.notable))
        return found

    def judge_tools(self, tools: Iterable[Located]) -> list[Finding]:
        return self.judge_uses(
            use for path, tool in tools for use in uses.in_tool(self.catalog, path, tool)
        )

    def judge_uses(self, used: Iterable[Use]) -> list[Finding]:
        if self.retention == "standard":
            return []
        return [
            self._ineligible(use, use.feature) if use.feature else self._unknown(use)
            for use in used
            if use.feature is None or use.feature.id not in self._eligible
        ]

    def judge_platform(self) -> list[Finding]:
        if self.retention not in self.platform.excludes:
            return []
        name = f"{self.retention}_on_{self.platform.id}"
        reason = f"{self.platform.title} does not offer {self.retention}."
        fix = f"Use another platform or, if your contract says otherwise, {_allow_line(name)}."
        source = self.catalog.cite(self.platform.source)
        return [Finding("platform", (), reason, source, fix, allowed=name in self._allow)]

    def judge_model(
        self, path: JsonPath, name: str, model: Model | None, *, mapped: bool = False
    ) -> list[Finding]:
        """`mapped` says that the operator has stated which model the name stands for."""
        if self.retention in ("standard", "efs"):
            return []
        if model and model.needs_retention:
            code, exception, source = "model_retention", model.id, model.source
            reason = f"{model.id} needs 30-day retention, and retention is {self.retention}."
            fix = f"Use a model that does not, such as {self._best_without_retention(model)},"
        elif not name:
            code, exception, source = "unmapped_model", "default_fallbacks", "retention"
            reason = "The server would choose the model, which may need 30-day retention."
            fix = "Name the fallback models,"
        elif model is None and not mapped and self.platform.hides_model(name):
            code, exception, source = "unmapped_model", name, "retention"
            reason = "This name could stand for a model that needs 30-day retention."
            fix = "Say which model it is in the upstream's model_ids,"
        else:
            return []
        fix = f"{fix} or {_allow_line(exception)}."
        allowed = exception in self._allow
        return [Finding(code, path, reason, self.catalog.cite(source), fix, allowed=allowed)]

    def judge_pair(
        self, path: JsonPath, executor: Model | None, advisor: Model | None
    ) -> list[Finding]:
        if not executor or not advisor or executor.pairs_with(advisor) is not False:
            return []
        valid = ", ".join(model.id for model in self.catalog.advisors_for(executor))
        reason = f"{advisor.id} cannot advise {executor.id}."
        fix = f"Valid advisors: {valid}." if valid else "It takes no advisor: change the executor."
        return [Finding("invalid_pair", path, reason, self.catalog.cite(executor.source), fix)]

    def _verdict(self, feature: Feature) -> str:
        return feature.hipaa if self.retention == "hipaa" else feature.zdr

    def _ineligible(self, use: Use, feature: Feature) -> Finding:
        verdict = "not eligible" if self._verdict(feature) == "no" else "not known to be eligible"
        keeps = f" The server keeps {feature.keeps}." if feature.keeps else ""
        reason = f"{feature.title}: {verdict} under {self.retention}.{keeps}"
        removal = f', or have it taken out with remove = ["{feature.id}"]' * feature.removable
        fix = f"{feature.instead or 'Do without it'}{removal}, or {_allow_line(feature.id)}."
        edit = None
        if feature.id == "dynamic_filtering":
            edit = Edit((*use.path[:-1], "allowed_callers"), list(uses.DIRECT))
        elif feature.id in self._remove:
            edit = Edit(use.path)
        allowed = feature.id in self._allow or use.name in self._allow
        source = self.catalog.cite(feature.source)
        return Finding(feature.id, use.path, reason, source, fix, edit, allowed)

    def _unknown(self, use: Use) -> Finding:
        what = "tool type" if use.unknown == "tool" else use.unknown
        reason = f"The catalog does not know this {what}, so it cannot tell what the server keeps."
        fix = f"Do without it or, once you have checked its terms, {_allow_line(use.name)}."
        source = self.catalog.cite("retention")
        allowed = use.name in self._allow
        return Finding(f"unknown_{use.unknown}", use.path, reason, source, fix, allowed=allowed)

    def _best_without_retention(self, model: Model) -> str:
        models = self.catalog.models.values()
        usable = [each for each in models if each.status == "active" and not each.needs_retention]
        # Among equals the later entry is the newer model.
        return max(reversed(usable), key=lambda each: each.rank or 0, default=model).id


def partial_request(body: Json) -> Request:
    """A body that may lack fields, with the types of those that the policy reads checked."""
    messages = convert(body, _Partial).messages
    return Request(MESSAGES, body, None, (), notable_blocks(messages) if messages else [])


def request_models(body: Json, tools: list[Located]) -> tuple[list[Named], list[Named]]:
    """The models that could answer, and those that could advise."""
    executor: list[Named] = [(("model",), body["model"])] if body.get("model") else []
    return executor + uses.fallback_models(body), uses.advisor_models(tools)


def batch_items(body: Json) -> list[Located]:
    items = convert(body, _Batch).requests
    return [(("requests", index, "params"), item.params) for index, item in enumerate(items)]


def _standing(found: Iterable[Finding]) -> list[Finding]:
    return [each for each in found if not each.allowed]


def _allow_line(name: str) -> str:
    return f"permit it with allow = [{json.dumps(name[:2048], ensure_ascii=False)}]"


def _choose(setting: str, values: Collection[str], choices: Collection[str]) -> None:
    for value in values:
        if value not in choices:
            raise SetupError(f"{setting}: {value!r} is not a choice. Use: {', '.join(choices)}.")


def _check_exceptions(allow: Collection[str]) -> None:
    """Any name may be a field or a model that is newer than we are, so few can be called wrong."""
    if isinstance(allow, str):
        raise SetupError(f'allow: expected a list. Write ["{allow}"].')
    for name in allow:
        if not name or any(mark in name for mark in "*, "):
            raise SetupError(
                f"allow: {name!r} is not one exact name. List each feature, model, field, tool "
                "type or endpoint by itself, as its refusal spells it."
            )
