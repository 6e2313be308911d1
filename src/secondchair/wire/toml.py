"""An operator's TOML as typed values, with errors that give the key, the cause and the fix."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from secondchair.wire.codec import Json, explain
from secondchair.wire.errors import SetupError, dotted

T = TypeVar("T")


def parse_toml(data: bytes, origin: str) -> Json:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"{origin}: the file is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(
            f"{origin}: {error}. Correct the TOML there; text needs straight quotes around it."
        ) from None


def typed(table: Json, shape: type[T], origin: str, folder: Path = Path()) -> T:
    """`table` as `shape`. A `Path` in it is taken relative to `folder`."""

    def to_path(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return folder / Path(value).expanduser()

    def fault(value: Any, kind: Any, path: list[str | int]) -> str | None:
        try:
            msgspec.convert(value, kind, dec_hook=to_path)
        except msgspec.ValidationError as error:
            return _describe(error, value, inspect.type_info(kind), path)
        return None

    try:
        return msgspec.convert(table, shape, dec_hook=to_path)
    except msgspec.ValidationError as error:
        # msgspec does not say which entry of a dict is at fault, so those are tried one by one.
        for field in msgspec.structs.fields(shape):  # type: ignore[arg-type]
            entries = table.get(field.encode_name)
            if getattr(field.type, "__origin__", None) is dict and isinstance(entries, dict):
                for name, entry in entries.items():
                    if found := fault(entry, field.type.__args__[1], [field.encode_name, name]):
                        raise SetupError(f"{origin}: {found}") from None
        found = _describe(error, table, inspect.type_info(shape), [])
        raise SetupError(f"{origin}: {found}") from None


def _describe(
    error: msgspec.ValidationError, value: Any, kind: inspect.Type, prefix: list[str | int]
) -> str:
    path, cause = explain(error)
    choices: list[Any] = []
    for step in path:
        structs = _structs(kind, value)
        fields = {field.encode_name: field.type for each in structs for field in each.fields}
        if structs and step == structs[0].tag_field:
            choices, kind = [each.tag for each in structs], inspect.AnyType()
        elif structs and step not in fields:
            cause, choices, value, kind = "No such key", list(fields), step, inspect.AnyType()
            break
        else:
            kind = fields.get(str(step)) or getattr(kind, "item_type", inspect.AnyType())
        value = value.get(step) if isinstance(value, dict) else value[step]
    if isinstance(kind, inspect.LiteralType):
        choices = list(kind.values)
    where = dotted([*prefix, *path])
    return f"{where}{': ' if where else ''}{cause}. {_fix(cause, value, map(str, choices))}".strip()


def _structs(kind: inspect.Type, value: Any) -> list[inspect.StructType]:
    """The tables that `value` could be: one, if its tag says which."""
    members = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    structs = [each for each in members if isinstance(each, inspect.StructType)]
    tagged = [each for each in structs if each.tag and value.get(each.tag_field) == each.tag]
    return tagged or structs


def _fix(cause: str, value: object, choices: Iterable[str]) -> str:
    import difflib  # Slow to load, and only a bad file gets here.

    if choices := list(choices):
        close = difflib.get_close_matches(str(value).lower(), choices, n=1)
        return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
    if cause == "Field required":
        return "Add it."
    if "https?://" in cause:
        return "Write the whole address, beginning with http:// or https://."
    return "Correct the value." if cause.startswith("Expected") else ""
