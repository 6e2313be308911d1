"""The modules that a sandbox can import besides the interpreter's own.

The interpreter looks for a module that it lacks by asking to read a file. We answer from memory, so
a module costs nothing until a program imports it.
"""

import html
import html.entities
import re
import textwrap
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic_monty import NOT_HANDLED

# A module of the interpreter's own can be neither replaced nor changed, so imports of these are
# pointed at a module that extends it.
_EXTENDED = ("asyncio", "re")
_IMPORT_OR_INERT = re.compile(
    r"""
      (?P<quote>\"\"\"|'''|"|') (?:\\.|(?!(?P=quote)).)*+ (?P=quote)?
    | \#[^\n]*
    | \bfrom\ +(?P<source>[\w.]+)(?P<names>\ +import\b)
    | \bimport\ (?P<modules>[\w., ]+)
    """,
    re.DOTALL | re.VERBOSE,
)


def with_extended_imports(code: str) -> str:
    """The same program on the same lines, importing our `asyncio` and `re`."""
    return _IMPORT_OR_INERT.sub(_redirect, code)


def _redirect(match: re.Match[str]) -> str:
    if match["source"] in _EXTENDED:
        return f"from _{match['source']} import"
    if match["modules"]:
        return "import " + ",".join(map(_alias, match["modules"].split(",")))
    return match[0]


def _alias(clause: str) -> str:
    name, *alias = clause.split() or [""]
    return f" _{name} as {alias[-1] if alias else name} " if name in _EXTENDED else clause


def read_module(*, name: str, args: tuple[Any, ...], **_: Any) -> Any:
    """Answers the interpreter's calls to the operating system. All others are refused."""
    return _sources().get(str(args[0]), NOT_HANDLED) if name == "Path.read_text" else NOT_HANDLED


@cache
def definition(name: str, module: str) -> str:
    """Code that defines one function of a module, out of reach of the program's variables."""
    return f"def {name}():\n{textwrap.indent(module, '    ')}\n    return {name}\n{name} = {name}()"


@cache
def guest(name: str) -> str:
    return (files(__package__) / "guest" / f"{name}.py").read_text(encoding="utf-8")


@cache
def _sources() -> dict[str, str]:
    windows = {code: html.unescape(f"&#{code};") for code in range(0x80, 0xA0)}
    return {
        # The interpreter asks for a package first, and each question is a round trip.
        **{f"/_{name}/__init__.py": guest(name) for name in _EXTENDED},
        "/html.py": f"{guest('html')}\n_NAMED = {html.entities.html5!a}\n_WINDOWS = {windows!a}",
        "/textwrap.py": guest("textwrap"),
        "/urllib/__init__.py": "",
        "/urllib/parse.py": guest("urllib_parse"),
    }
