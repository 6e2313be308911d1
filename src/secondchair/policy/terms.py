"""One arrangement applied to this gateway's destinations."""

from collections.abc import Collection

from secondchair.catalog import Catalog
from secondchair.config import Config
from secondchair.policy.checks import Policy
from secondchair.policy.finding import Finding, JsonPath, unexcused
from secondchair.policy.plan import Target
from secondchair.policy.refusal import refuse
from secondchair.policy.targets import Targets
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.blocks import WEB_FETCH, WEB_SEARCH


class Terms:
    def __init__(self, config: Config, catalog: Catalog, targets: Targets, retention: str) -> None:
        self.config = config
        self.catalog = catalog
        self.targets = targets
        self.retention = retention
        self.claude_api = self._policy("anthropic")
        self.policies = {name: self._policy(it.platform) for name, it in config.upstreams.items()}
        self.opens = {name: _opens(policy) for name, policy in self.policies.items()}
        # Each maps a destination that may not be used to the reason and the fix.
        self.barred = {name: why for name in config.upstreams if (why := self._bars(name))}
        self.not_local = self._tools_that_cannot_run_here()
        self.under_domain_lists = {
            name
            for name, table in ((WEB_SEARCH, config.search), (WEB_FETCH, config.fetch))
            if table and (table.allowed_domains or table.blocked_domains)
        }

    def admit(
        self, path: JsonPath, name: str, models: Collection[str] | None
    ) -> tuple[Target, list[Finding]]:
        """Where a model is served, and what the policy says of it. `models` are a key's."""
        target = self.targets.find(name)
        if target is None:
            fix = f"Check the name {name[:200]!r}, or add it to an upstream's `models`."
            raise refuse(404, "no_upstream", path, "No upstream serves this model.", fix)
        if models is not None:
            self.authorise(path, target, models)
        if target.upstream in self.barred:
            raise refuse(400, "not_covered", path, *self.barred[target.upstream])
        return target, self.policies[target.upstream].judge_model(
            path, target.model, target.facts, mapped=self.targets.is_mapped(target)
        )

    def authorise(self, path: JsonPath, target: Target | None, models: Collection[str]) -> None:
        """With no target, the model cannot be known in advance."""
        if target is None or not self.targets.is_among(target, models):
            reason = "This key may not use the model."
            fix = f"It may use: {', '.join(models) or 'none'}."
            raise refuse(403, "model_not_permitted", path, reason, fix)

    def _policy(self, platform: str) -> Policy:
        return Policy(
            self.retention,
            platform=platform,
            allow=self.config.allow,
            remove=self.config.remove,
            catalog=self.catalog,
        )

    def _covered(self, stated: Collection[str]) -> bool:
        """EFS promises less than ZDR, so what is covered by ZDR will do for it."""
        implied = self.retention == "efs" and "zdr" in stated
        return implied or self.retention in ("standard", *stated)

    def _uncovered(self, what: str, table: str) -> tuple[str, str]:
        return (
            f"{what} is not covered_by {self.retention}.",
            f'If its terms meet that arrangement, say so with covered_by = ["{self.retention}"] '
            f"in [{table}]; if not, use another, or change `retention`.",
        )

    def _bars(self, name: str) -> tuple[str, str] | None:
        policy = self.policies[name]
        for finding in unexcused(policy.judge_platform()):
            return finding.reason, finding.fix
        if self._covered((*self.config.upstreams[name].covered_by, *policy.platform.covers)):
            return None
        return self._uncovered(f"The upstream {name}", f"upstreams.{name}")

    def _tools_that_cannot_run_here(self) -> dict[str, tuple[str, str]]:
        found = {}
        for name, tool in SERVER_TOOLS.items():
            if tool.needs_allow and self.retention != "standard" and name not in self.config.allow:
                reason = f"The gateway's {name} may send data where {self.retention} does not hold."
                found[name] = reason, f'If its terms meet that, permit it with allow = ["{name}"].'
        search = self.config.search
        has_folder = search is not None and search.provider == "folder"
        if search is None:
            fix = "Add a [search] table to its settings."
            found[WEB_SEARCH] = "The gateway has no search provider.", fix
        elif not has_folder and not self._covered(search.covered_by):
            found[WEB_SEARCH] = self._uncovered(f"The search provider {search.provider}", "search")
        if self.retention == "hipaa" and not (self.config.fetch.allowed_domains or has_folder):
            reason = "Under hipaa the gateway fetches only from sites that its operator lists."
            found[WEB_FETCH] = reason, "List them in fetch.allowed_domains."
        return found


def _opens(policy: Policy) -> frozenset[str]:
    """Replaying a block keeps nothing, but under HIPAA the API refuses the feature as a whole."""
    return frozenset(
        tool
        for tool in SERVER_TOOLS
        if tool in policy.platform.offers and (policy.retention != "hipaa" or policy.permits(tool))
    )
