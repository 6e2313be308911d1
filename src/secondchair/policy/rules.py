"""The retention rules: a verdict on each feature, model and pair, with its reason and its fix.

What `allow` lets through is a finding too, marked so, because the gateway records it.
"""

import json
from collections.abc import Collection, Iterable

from secondchair.catalog import Catalog, Feature, Model, load_catalog
from secondchair.policy import uses
from secondchair.policy.finding import Edit, Finding, JsonPath, unexcused
from secondchair.policy.uses import Use
from secondchair.wire.errors import SetupError
from secondchair.wire.request import Located, Request

# Each refuses all that the one before it does.
ARRANGEMENTS = ("standard", "efs", "zdr", "hipaa")


class Rules:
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
        _check_choices("retention", [retention], ARRANGEMENTS)
        _check_choices("platform", [platform], catalog.platforms)
        _check_choices("remove", remove, removable)
        _check_exceptions(allow)
        self.retention = retention
        self.limits_models = retention in ("zdr", "hipaa")
        self.platform = catalog.platforms[platform]
        self._allow = {*allow, *(model.id for name in allow if (model := catalog.find(name)))}
        self._remove = frozenset(remove)
        self._eligible = {
            each.id
            for each in catalog.features.values()
            if retention == "standard" or self._verdict(each) in ("yes", "qualified")
        }
        # The fields that pass whatever they hold. Most requests have no others.
        ineligible = (name for name, row in catalog.fields.items() if row.id not in self._eligible)
        opened = {"context_management", *(name.partition(".")[0] for name in ineligible)}
        self._harmless_fields = set(catalog.fields) - opened

    def permits(self, feature: str) -> bool:
        return feature in self._eligible or feature in self._allow

    def judge_body(self, request: Request) -> list[Finding]:
        """A request's fields and blocks."""
        if self.retention == "standard":
            return []
        found: list[Finding] = []
        if not self._harmless_fields.issuperset(request.body):
            for name, value in request.body.items():
                if name not in self._harmless_fields:
                    judged = self.judge_uses(uses.in_field(self.catalog, name, value))
                    # A field that is taken out takes along all that is in it.
                    removal = [each for each in unexcused(judged) if each.edit == Edit((name,))]
                    found += removal or judged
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
        if not self.limits_models:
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
        valid = self.catalog.advisors_for(executor)
        barred = [each.id for each in valid if unexcused(self.judge_model((), each.id, each))]
        if usable := [each.id for each in valid if each.id not in barred]:
            fix = f"Valid advisors: {', '.join(usable)}."
        else:
            fix = f"It takes no advisor under {self.retention}: change the executor."
        if barred:
            fix += f" With 30-day retention, also: {', '.join(barred)}."
        reason = f"{advisor.id} cannot advise {executor.id}."
        return [Finding("invalid_pair", path, reason, self.catalog.cite(executor.source), fix)]

    def _verdict(self, feature: Feature) -> str:
        return feature.hipaa if self.retention == "hipaa" else feature.zdr

    def _ineligible(self, use: Use, feature: Feature) -> Finding:
        verdict = "not eligible" if self._verdict(feature) == "no" else "not known to be eligible"
        keeps = f" The server keeps {feature.keeps}." if feature.keeps else ""
        reason = f"{feature.title}: {verdict} under {self.retention}.{keeps}"
        fix = feature.instead or "Do without it"
        if feature.removable:
            fix += f', or have it taken out with remove = ["{feature.id}"]'
        fix += f", or {_allow_line(feature.id)}."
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


def _allow_line(name: str) -> str:
    return f"permit it with allow = [{json.dumps(name[:2048], ensure_ascii=False)}]"


def _check_choices(setting: str, values: Collection[str], choices: Collection[str]) -> None:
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
