"""From source text to each form that its requests and tools can take."""

from collections.abc import Iterable, Iterator
from typing import Any

from secondchair.lint.code import syntax
from secondchair.lint.code.calls import Program
from secondchair.lint.code.scope import Scope
from secondchair.lint.code.statements import Function
from secondchair.lint.values import ABSENT, Broken, Either, Table, Unknown, options

# An object with none of these is no request and no tool, and what it holds is found by itself.
_TELLING = {"type", "model", "modelId", "tools", "messages", "multiagent", "custom_id"}
_TELLING |= {"allowed_callers"}


def read(pieces: Iterable[tuple[int, str]], language: str) -> Iterator[tuple[str, int, Any]]:
    """The endpoint, if an SDK is called, the place, and a value that has no `Either` in it.

    `pieces` are run in order, each with the place at which it starts.
    """
    pieces = list(pieces)
    program, scope = Program("".join(text for _, text in pieces)), Scope("function")
    try:
        for base, text in pieces:
            program.value(syntax.parse(text, language, base), scope)
        program.finish()
        for endpoint, body in program.sent:
            yield from ((endpoint, body.at, form) for form in _forms(body))
        for at, value in program.written.values():
            if isinstance(value, str) or not _TELLING.isdisjoint(value):
                yield from (("", at, form) for form in _forms(value))
    except RecursionError:
        raise Broken("The code is nested too deeply to follow. Split it, or exclude it.") from None


def _forms(value: Any) -> Iterator[Any]:
    """Every option appears at least once, and with every model: pairs depend on both."""
    models = options(value["model"]) if isinstance(value, Table) and "model" in value else [ABSENT]
    flattened: dict[Either, list[Any]] = {}
    unknown = next((each for each in models if isinstance(each, Unknown)), None)
    for model in models:
        if model is not ABSENT:
            value = value.copy()
            value["model"] = model
        form = _Form(0, flattened)
        yield form.of(value)
        if model is unknown or not isinstance(model, Unknown):  # one stands for all of its kind
            yield from (_Form(index, flattened).of(value) for index in range(1, form.widest))


class _Form:
    """Takes the option with one index wherever there is a choice, or else the last."""

    def __init__(self, index: int, flattened: dict[Either, list[Any]]) -> None:
        self._index = index
        self._flattened = flattened
        """The options of each choice, listed once for all the forms."""
        self._done: dict[int, Any] = {}
        self.widest = 1

    def of(self, value: Any) -> Any:
        if isinstance(value, Either):
            if value not in self._flattened:
                self._flattened[value] = options(value) or [Unknown(value.at)]
            choices = self._flattened[value]
            self.widest = max(self.widest, len(choices))
            value = choices[min(self._index, len(choices) - 1)]
        if isinstance(value, Function):
            return {}  # among tools, a function is one that the client runs
        if not isinstance(value, Table | list):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = ABSENT  # for a value that holds itself
            self._done[id(value)] = self._inside(value)
        return self._done[id(value)]

    def _inside(self, value: Table | list[Any]) -> Any:
        if isinstance(value, list):
            # A list may hold all the options at once, and then no combination is missed.
            formed = (self.of(option) for item in value for option in options(item))
            return [item for item in formed if item is not ABSENT]
        table = value.copy()
        for key, member in value.items():
            if (formed := self.of(member)) is ABSENT:
                del table[key]  # its spot stays, so that a fix does not write the key twice
            else:
                table[key] = formed
        return table
