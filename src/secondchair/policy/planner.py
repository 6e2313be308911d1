"""The policy's face in the gateway: a request in, a plan or a refusal out."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from secondchair.catalog import Catalog
from secondchair.config import Config
from secondchair.config.section import Arrangement
from secondchair.policy import advisors, endpoints
from secondchair.policy.draft import Draft, Ruling
from secondchair.policy.finding import JsonPath, unexcused
from secondchair.policy.outline import Outline, outline_of
from secondchair.policy.plan import Plan, Target
from secondchair.policy.refusal import decisions, refusal
from secondchair.policy.rules import ARRANGEMENTS
from secondchair.policy.targets import Targets
from secondchair.policy.terms import Terms
from secondchair.policy.uses import Earlier, Use, tools_in_history
from secondchair.wire.blocks import WEB_SEARCH
from secondchair.wire.codec import Json
from secondchair.wire.errors import SetupError
from secondchair.wire.record import Decision
from secondchair.wire.request import Request

_NOTHING_EARLIER = Earlier()


class Planner:
    """`retention` and `models` come from a gateway key. They can only narrow what is permitted."""

    def __init__(self, config: Config, catalog: Catalog) -> None:
        self.config = config
        self.catalog = catalog
        self._decided = lru_cache(maxsize=1024)(_decide)
        targets = Targets(config, catalog)
        default = Terms(config, catalog, targets, config.retention)
        self._terms: dict[str | None, Terms] = {None: default}
        for index, name in enumerate(ARRANGEMENTS):
            stricter = index > ARRANGEMENTS.index(config.retention)
            self._terms[name] = Terms(config, catalog, targets, name) if stricter else default
        for name, why in default.barred.items():
            raise SetupError(f"upstreams.{name}: {' '.join(why)}")
        if config.search and WEB_SEARCH in default.not_local:
            raise SetupError(f"search: {' '.join(default.not_local[WEB_SEARCH])}")
        for name in config.advisor.fallbacks:
            for finding in unexcused(default.admit((), name, None)[1]):
                raise SetupError(f"advisor.fallbacks: {name}: {finding}")
        if config.advisor.upgrade_invalid_pair:
            # Looked up now, so that no request waits for the price list.
            sorted(catalog.models.values(), key=advisors.price_order)

    def plan(
        self,
        request: Request,
        *,
        retention: Arrangement | None = None,
        models: Collection[str] | None = None,
        metered: Collection[str] = (),
    ) -> Plan:
        """`metered` are the models with a rate limit, which only a local advisor can obey."""
        terms = self._terms[retention]
        earlier = tools_in_history(request.notable) if request.notable else _NOTHING_EARLIER
        # What a body's fields and blocks may hold is the same on every platform.
        if outline := outline_of(terms.claude_api, request):
            patterns = None if models is None else tuple(models)
            ruling = self._decided(terms, outline, earlier, patterns, tuple(metered))
        else:
            ruling = Draft(terms, request, earlier, models, metered).decide()
        return ruling.applied_to(request)

    def target(self, name: str) -> Target:
        """Where a model is served. Whether a request may use it is for `plan` to say."""
        return self._terms[None].admit(("model",), name, None)[0]

    def check_pair(
        self,
        executor: str,
        advisor: str | None,
        *,
        retention: Arrangement | None = None,
        models: Collection[str] | None = None,
        paths: tuple[JsonPath, JsonPath] = (("model",), ("multiagent",)),
    ) -> None:
        """Refuse these models now if `plan` would refuse them later."""
        terms = self._terms[retention]
        target, found = terms.admit(paths[0], executor, models)
        if advisor is not None:
            found = found + advisors.choose(terms, paths[1], advisor, [target], models)[1]
        if standing := unexcused(found):
            raise refusal(standing, terms.retention)

    def check_endpoint(
        self,
        method: str,
        path: str,
        body: Json | None,
        *,
        retention: Arrangement | None = None,
        models: Collection[str] | None = None,
    ) -> tuple[Decision, ...]:
        """Any route but the two that `plan` is for. `path` is as it will be sent, still escaped."""
        return endpoints.check(self._terms[retention], method, path, body, models)

    def check_headers(
        self, headers: Mapping[str, str], retention: Arrangement | None = None
    ) -> tuple[Decision, ...]:
        """`headers` either ignores case or has its names in lower case."""
        if "origin" not in headers:
            return ()
        policy = self._terms[retention].claude_api
        found = policy.judge_uses([Use((), "", self.catalog.features["cors"])])
        if not policy.permits("cors"):
            raise refusal(found, policy.retention)
        return decisions(found, "allowed")


def _decide(
    terms: Terms,
    outline: Outline,
    earlier: Earlier,
    models: tuple[str, ...] | None,
    metered: tuple[str, ...],
) -> Ruling:
    return Draft(terms, outline.as_request(), earlier, models, metered).decide()
