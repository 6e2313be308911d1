"""What a request may declare of the two tools."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from secondchair.web.domains import Domains, Rule
from secondchair.web.providers.base import Location
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import Path, invalid
from secondchair.wire.shapes import Positive

MAX_DOMAINS = 1000

# ISO 3166-1 alpha-2.
_COUNTRIES = """
AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS BT
BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE EG EH
ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW GY HK HM HN HR HT
HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ LA LB LC LI LK LR LS
LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV MW MX MY MZ NA NC NE NF NG NI
NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG
SH SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG
UM US UY UZ VA VC VE VG VI VN VU WF WS YE YT ZA ZM ZW
"""

# The version that brought each of the later fields.
_SINCE = {"use_cache": "20260309", "response_inclusion": "20260318"}

Caller = Literal[
    "direct", "code_execution_20250825", "code_execution_20260120", "code_execution_20260521"
]


class _Strict(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Definition(_Strict, kw_only=True):
    type: str = ""
    name: str = ""
    max_uses: Positive | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    allowed_callers: tuple[Caller, ...] = ()
    response_inclusion: Literal["full", "excluded"] | None = None
    cache_control: Json | None = None
    defer_loading: bool | None = None
    strict: bool | None = None

    @property
    def has_too_many_domains(self) -> bool:
        return len(self.allowed_domains or self.blocked_domains or ()) > MAX_DOMAINS


class UserLocation(_Strict, kw_only=True):
    type: Literal["approximate"]
    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


class SearchDefinition(Definition, kw_only=True):
    user_location: UserLocation | None = None


class ToolReference(_Strict, kw_only=True):
    type: Literal["tool_reference"]
    name: str


class ToolFilter(_Strict, kw_only=True):
    type: Literal["all", "none", "only", "except"]
    tools: list[ToolReference] | None = None

    def passes(self, name: str) -> bool:
        named = any(tool.name == name for tool in self.tools or ())
        return named == (self.type in ("only", "none"))


class UserFilter(_Strict, kw_only=True):
    type: Literal["all", "none"]


class UrlSources(_Strict, kw_only=True):
    user_input: UserFilter | None = None
    client_tool_results: ToolFilter | None = None
    server_tool_results: ToolFilter | None = None


class Citations(_Strict, kw_only=True):
    enabled: bool | None = None


class FetchDefinition(Definition, kw_only=True):
    citations: Citations | None = None
    max_content_tokens: Positive | None = None
    url_sources: UrlSources | None = None
    use_cache: bool | None = None
    """Pages are never kept, so every fetch is fresh."""


def read_definition[D: Definition](declared: Json, shape: type[D], path: Path) -> D:
    definition = convert(declared, shape, path)
    for field, version in _SINCE.items():
        if declared.get(field) is not None and definition.type < f"{definition.name}_{version}":
            raise invalid(
                (*path, field),
                f"Extra inputs are not permitted. It needs {definition.name}_{version} or later.",
            )
    if not definition.allowed_callers:
        raise invalid((*path, "allowed_callers"), 'Nothing could call the tool. Add "direct".')
    if definition.allowed_domains and definition.blocked_domains:
        raise invalid(path, "allowed_domains and blocked_domains exclude each other. Keep one.")
    return definition


def read_domains(definition: Definition, operators: Domains, path: Path) -> Domains:
    """The request's own lists, which may only narrow the operator's."""
    field = "allowed_domains" if definition.allowed_domains else "blocked_domains"
    rules = []
    for index, entry in enumerate((getattr(definition, field) or ())[:MAX_DOMAINS]):
        try:
            rules.append(Rule.parse(entry))
        except ValueError as error:
            raise invalid((*path, field, index), f"{error}.") from None
        if definition.allowed_domains and not operators.includes(rules[-1]):
            message = "the gateway's own domain lists exclude this entry. Remove it."
            raise invalid((*path, field, index), message)
    return Domains(allowed=rules) if definition.allowed_domains else Domains(blocked=rules)


def read_location(given: UserLocation | None, path: Path) -> Location:
    if given is None:
        return Location()
    country = given.country.upper() if given.country else None
    if country and country not in _COUNTRIES.split():
        raise invalid(
            (*path, "user_location", "country"),
            "not a supported country code. Use two letters from ISO 3166-1, such as US or JP.",
        )
    location = Location(given.city, given.region, country, given.timezone)
    if not any(astuple(location)):
        message = "it names no place. Give a city, region, country or timezone."
        raise invalid((*path, "user_location"), message)
    return location


def check_url_sources(sources: UrlSources, declared: list[Json], path: Path) -> None:
    # The platform's own tools that a client runs, such as bash, have a type too.
    on_server = ("web_", "advisor", "code_execution", "tool_search", "mcp_")
    kinds = {
        tool.get("name"): "server" if (tool.get("type") or "").startswith(on_server) else "client"
        for tool in declared
    }
    for kind, rule in (
        ("client", sources.client_tool_results),
        ("server", sources.server_tool_results),
    ):
        if rule is None:
            continue
        where = (*path, "url_sources", f"{kind}_tool_results", "tools")
        if (rule.tools is None) != (rule.type in ("all", "none")):
            raise invalid(where, 'it goes with the types "only" and "except", and with no other.')
        for index, tool in enumerate(rule.tools or ()):
            if kinds.get(tool.name) != kind:
                message = f"no {kind} tool of this name is declared. Declare it, or remove this."
                raise invalid((*where, index, "name"), message)
