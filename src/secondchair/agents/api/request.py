"""A request to these routes, and who is making it."""

import hashlib
from collections.abc import Mapping

import msgspec
from multidict import MultiMapping

from secondchair.agents import definition
from secondchair.agents.draft import Draft
from secondchair.agents.services import Services
from secondchair.agents.state import Sponsor
from secondchair.agents.vetting import Vetting
from secondchair.config import Config
from secondchair.engine.caller import Caller
from secondchair.upstreams.anthropic import KEY_HEADERS
from secondchair.wire.codec import Json, encode, explain
from secondchair.wire.errors import invalid

_PASSED_ON = (*sorted(KEY_HEADERS), "anthropic-workspace-id")


class Request:
    def __init__(
        self,
        services: Services,
        caller: Caller,
        query: MultiMapping[str],
        body: Json,
    ) -> None:
        self.services = services
        self.caller = caller
        self.body = body
        self.owner = _owner(caller, services.engine.config)
        self.cipher = services.storage.cipher(self.owner)
        self.vetting = Vetting(services.engine, caller)
        self._query = query

    def query[T](self, shape: type[T]) -> T:
        given: Json = {key: value for key, value in self._query.items() if value}
        for key in ("statuses", "types", "event_deltas"):
            given[key] = self._query.getall(key, []) + self._query.getall(f"{key}[]", [])
        try:
            return msgspec.convert(given, shape, strict=False)
        except msgspec.ValidationError as error:
            raise invalid(*explain(error)) from None

    def sponsor(self) -> Sponsor:
        """Steps outlive this request, so a key that some upstream needs has to go with them."""
        caller, upstreams = self.caller, self.services.engine.config.upstreams.values()
        needed = any(
            each.platform == "anthropic" and not each.holds_credentials for each in upstreams
        )
        headers = {name: caller.headers[name] for name in _PASSED_ON if name in caller.headers}
        for name, value in headers.items():
            if not value.isascii():
                raise invalid([name], "this header is not ASCII. Check how it was copied.")
        return Sponsor(caller.tenant, caller.key, headers if needed else {})

    def sponsor_steps(self, draft: Draft) -> None:
        """Put a session's next steps on this caller's terms.

        What a key adds stays in the conversation, and would go on later under a colleague's. So it
        may add only to a session that it could have created.
        """
        session = draft.session
        if session.sponsor.key != self.caller.key:
            definition.vet(draft.agent, self.vetting, session.allowed_hosts, ("agent",))
        session.sponsor = self.sponsor()


def _owner(caller: Caller, config: Config) -> str:
    """Strangers can share a gateway that has no keys, and only their own keys tell them apart.

    One that holds the credentials of all its upstreams serves only its own machine.
    """
    if caller.key or all(each.holds_credentials for each in config.upstreams.values()):
        return f"tenant:{caller.tenant}"
    return "client:" + hashlib.sha256(encode(_secrets(caller.headers))).hexdigest()


def _secrets(headers: Mapping[str, str]) -> list[bytes]:
    """The same whichever header carries the key, since SDK versions differ in that."""
    given = {headers.get(name, "").removeprefix("Bearer ").strip() for name in KEY_HEADERS}
    return sorted(each.encode(errors="surrogateescape") for each in given if each)
