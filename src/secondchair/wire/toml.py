"""An operator's TOML as typed values, with errors that give the key, the cause and the fix."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import rtoml
from msgspec import Struct, structs

from secondchair.wire.codec import Json, explain
from secondchair.wire.errors import SetupError, dotted

Keys = tuple[str | int, ...]


def read_table(file: Path) -> Json:
    try:
        # tomllib would take a tenth of a `check` run to read the catalog.
        return rtoml.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{file}: the file is not UTF-8. Save it as UTF-8.") from None
    except rtoml.TomlParsingError as error:
        raise SetupError(
            f"{file}: {error}. Correct the TOML there; text needs straight quotes around it."
        ) from None


def typed[T](table: object, shape: type[T], origin: str, folder: Path = Path(), at: Keys = ()) -> T:
    """`table` as `shape`. A `Path` in it is relative to `folder`, and `at` is where it stands."""

    def to_path(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        try:
            return folder / Path(value).expanduser()
        except RuntimeError:
            raise ValueError("The ~ names no home folder. Write the whole path") from None

    try:
        return msgspec.convert(table, shape, dec_hook=to_path)
    except msgspec.ValidationError as error:
        path, cause = explain(error)
    value: Any = table
    kind: Any = shape
    for key in path:
        fields = _fields(kind)
        if fields and key not in fields:
            raise _fault(origin, (*at, key), "No such key", key, fields)
        kind = fields[str(key)] if fields else get_args(_given(kind))[0]
        value, at = value.get(key) if isinstance(value, dict) else value[key], (*at, key)
        if get_origin(kind) is dict and isinstance(value, dict):
            # msgspec does not say which entry is at fault, so each is tried.
            for name, entry in value.items():
                typed(entry, get_args(kind)[1], origin, folder, (*at, name))
    raise _fault(origin, at, cause, value, get_args(kind) if get_origin(kind) is Literal else ())


def _given(kind: Any) -> Any:
    """`X` for `X | None`. TOML cannot say None."""
    return get_args(kind)[0] if type(None) in get_args(kind) else kind


def _fields(kind: Any) -> dict[str, Any]:
    kind = _given(kind)
    if isinstance(kind, type) and issubclass(kind, Struct):
        return {field.encode_name: field.type for field in structs.fields(kind)}
    return {}


def _fault(origin: str, at: Keys, cause: str, value: object, choices: Iterable[str]) -> SetupError:
    where = f"{dotted(at)}: " if at else ""
    cause = cause.replace("Invalid enum value", "Invalid value")
    return SetupError(f"{origin}: {where}{cause}. {_fix(cause, value, list(choices))}".strip())


def _fix(cause: str, value: object, choices: list[str]) -> str:
    import difflib  # Slow to load, and only a bad file gets here.

    if choices:
        close = difflib.get_close_matches(str(value).lower(), choices, n=1)
        return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
    if cause == "Field required":
        return "Add it."
    if "https?://" in cause:
        return "Write the whole address, beginning with http:// or https://."
    return "Correct the value." if cause.startswith("Expected") else ""
