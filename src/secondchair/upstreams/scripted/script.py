"""The script: rules, tried in order, and what happens when none of them fits."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from secondchair.config.section import Section
from secondchair.upstreams.scripted.situation import Situation
from secondchair.wire.blocks import ADVISOR, CODE_EXECUTION, WEB_FETCH, WEB_SEARCH
from secondchair.wire.codec import Json
from secondchair.wire.shapes import Name

LABEL = "[scripted]"

Pause = Annotated[float, Meta(ge=0, le=86_400)]

_QUOTED = 400
_PLACEHOLDER = re.compile(r"\{(model|prompt|result|advice)}")
_URL = re.compile(r"""https?://[^\s<>"')]*[^\s<>"').,;:!?]""")


class ToolCall(Section, frozen=True):
    name: Name
    input: Json = field(default_factory=dict)


class Rule(Section, frozen=True):
    model: str = "*"
    contains: str = ""
    after: str | None = None

    thinking: str = ""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop_reason: Literal["end_turn", "max_tokens", "refusal"] | None = None
    status: Annotated[int, Meta(ge=400, le=599)] | None = None
    delay: Pause = 0
    pace: Pause = 0

    def __post_init__(self) -> None:
        if self.status and (self.thinking or self.calls or self.stop_reason):
            raise ValueError("A rule with a status only fails. Keep just text, as its message")
        if self.calls and self.stop_reason:
            raise ValueError("A rule with calls always stops with tool_use. Remove stop_reason")

    def fits(self, now: Situation) -> bool:
        """Without `after`, a rule answers only the user, so no script loops by accident."""
        if self.after is None:
            in_place = not now.answered
        else:
            in_place = any(fnmatchcase(name, self.after) for name in now.answered)
        return (
            in_place
            and fnmatchcase(now.model, self.model)
            and self.contains.casefold() in now.prompt.casefold()
            and all(call.name in now.offered for call in self.calls)
            and bool(self.calls or self.status or not now.forced)
        )


class Script(Section, frozen=True):
    rules: tuple[Rule, ...] = field(name="rule", default=())

    def reply(self, now: Situation) -> Rule:
        """The rule to follow, with its placeholders filled."""
        for rule in self.rules:
            if rule.fits(now):
                return structs.replace(
                    rule,
                    thinking=_fill(rule.thinking, now),
                    text=_fill(rule.text, now),
                    calls=tuple(
                        ToolCall(name=c.name, input=_fill(c.input, now)) for c in rule.calls
                    ),
                )
        return _improvise(now)


def _fill(value: Any, now: Situation) -> Any:
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: getattr(now, match[1]), value)
    if isinstance(value, list):
        return [_fill(each, now) for each in value]
    if isinstance(value, dict):
        return {key: _fill(each, now) for key, each in value.items()}
    return value


def _improvise(now: Situation) -> Rule:
    """Call each of the gateway's tools once, and then answer."""
    inputs = _inputs(now)
    due = [name for name in inputs if name in now.offered and name not in now.called]
    if due := due or (list(now.offered) if now.forced else []):
        call = ToolCall(name=due[0], input=inputs.get(due[0], {}))
        return Rule(text=f"{LABEL} Calling {call.name}.", calls=(call,))
    if now.answered:
        return Rule(text=f"{LABEL} The {now.answered[0]} tool returned: {now.result[:_QUOTED]}")
    return Rule(text=f"{LABEL} This reply stands in for {now.model}. No model was called.")


def _inputs(now: Situation) -> dict[str, Json]:
    web: dict[str, Json] = {WEB_SEARCH: {"query": now.prompt[:200]}}
    if url := _URL.search(now.prompt) or _URL.search(now.result):
        web[WEB_FETCH] = {"url": url[0]}
    inputs: dict[str, Json] = {ADVISOR: {}, **web}
    # The code tool's description names the functions that a program may not call.
    described = now.offered.get(CODE_EXECUTION, "")
    if usable := [name for name in web if f"Do not call {name}" not in described]:
        lines = (f"print((await {name}({web[name]!r}))[:{_QUOTED}])" for name in usable)
        inputs[CODE_EXECUTION] = {"code": "\n".join(lines)}
    return inputs
