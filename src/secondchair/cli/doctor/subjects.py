"""Which models to check."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secondchair.catalog import Catalog
from secondchair.config.upstreams import UpstreamSettings
from secondchair.policy.plan import Refusal, Target
from secondchair.policy.planner import Planner
from secondchair.wire.advisor import ADVISOR_BETA, ADVISOR_TYPE
from secondchair.wire.codec import Json
from secondchair.wire.request import MESSAGES, Request

_MAX_TOKENS = 2048


class Subject(NamedTuple):
    name: str
    target: Target
    advisor: str
    guessed: bool
    """Taken from the catalog, so the operator may never have enabled it."""

    @property
    def advisor_tool(self) -> Json:
        return {
            "type": ADVISOR_TYPE,
            "name": "advisor",
            "model": self.advisor,
            "max_uses": 1,
            "max_tokens": _MAX_TOKENS,
        }

    def request(self, messages: list[Json], *tools: Json, endpoint: str = MESSAGES) -> Request:
        body: Json = {"model": self.name, "messages": messages}
        if tools:
            body["tools"] = list(tools)
        if endpoint == MESSAGES:
            body["max_tokens"] = _MAX_TOKENS
        betas = (ADVISOR_BETA,) if self.advisor_tool in tools else ()
        return Request.of(body, endpoint=endpoint, betas=betas)


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def choose(planner: Planner, names: Sequence[str], advisor: str | None) -> list[Subject]:
    """The named models, or else the first that each upstream may serve. Raises Refusal."""

    def subject(name: str, guessed: bool) -> Subject:
        target = planner.target(name)
        return Subject(name, target, advisor or _advisor(planner, name, target), guessed)

    if names:
        return [subject(name, False) for name in names]
    chosen = []
    for key, upstream in planner.config.upstreams.items():
        named = [*upstream.model_ids, *(each for each in upstream.models if _is_literal(each))]
        for name in (*named, *_guesses(planner.catalog, upstream)):
            if _admits(planner, name, None) and planner.target(name).upstream == key:
                chosen.append(subject(name, name not in named))
                break
    return chosen


def _is_literal(pattern: str) -> bool:
    return not any(sign in pattern for sign in "*?[")


def _guesses(catalog: Catalog, upstream: UpstreamSettings) -> Iterator[str]:
    """Claude models on a platform that has them: first those that can use every tool."""
    platform = catalog.platforms[upstream.platform]
    if not platform.signs_thinking and upstream.kind != "scripted":
        return
    models = [model for model in catalog.models.values() if model.status == "active"]
    usable = [each for each in models if upstream.platform in each.ids or not platform.lists_models]
    for model in sorted(usable, key=lambda model: (not model.filters, model.rank or 0)):
        yield model.id


def _advisor(planner: Planner, name: str, target: Target) -> str:
    """The lowest other model that may advise it, the operator's own first; or else itself."""
    upstream = planner.config.upstreams[target.upstream]
    valid = {each.id for each in planner.catalog.advisors_for(target.facts)} if target.facts else ()
    candidates = (*upstream.model_ids, *upstream.models, *_guesses(planner.catalog, upstream))
    others = [model.id for model in planner.catalog.models.values()]
    usable = (each for each in (*candidates, *others) if each in valid and each != target.model)
    return next((each for each in usable if _admits(planner, name, each)), name)


def _admits(planner: Planner, executor: str, advisor: str | None) -> bool:
    try:
        planner.check_pair(executor, advisor)
    except Refusal:
        return False
    return True
