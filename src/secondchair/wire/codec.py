"""JSON in and out."""

import json
import re
from collections.abc import Iterable
from typing import Any

import jiter
import msgspec

from secondchair.wire.errors import ApiError, Path, invalid

Json = dict[str, Any]

MAX_DEPTH = 256

encode = msgspec.json.Encoder().encode
# For text that must come out the same after a client has reordered the keys.
encode_sorted = msgspec.json.Encoder(order="sorted").encode

_SURROGATES = re.compile(
    rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_ANY = msgspec.json.Decoder()


def mend_surrogates(data: bytes) -> bytes:
    """Replace each half of a surrogate pair with U+FFFD. JavaScript's `slice` makes them."""
    return _SURROGATES.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)


def decode[T](data: bytes, decoder: msgspec.json.Decoder[T] = _ANY) -> T:
    """Read JSON from an upstream. Raises ValueError."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decoder.decode(mend_surrogates(data))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def read_object(data: bytes, max_depth: int = MAX_DEPTH) -> tuple[Json, bytes]:
    """Read a client's JSON object. Returns it with the bytes that say exactly that.

    A repeated key is refused: parsers disagree on which one counts, so the upstream could act on
    a value that the policy never saw.
    """
    try:
        value = jiter.from_json(
            data, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=True
        )
    except ValueError as error:
        mended = mend_surrogates(data)
        if mended != data:
            return read_object(mended, max_depth)
        if not str(error).startswith("recursion limit"):
            raise not_json(error) from None
        value = _read_deep(data, max_depth)
    if not isinstance(value, dict):
        raise ApiError(400, "The request body must be a JSON object.")
    return value, data


def not_json(error: ValueError) -> ApiError:
    return ApiError(400, f"The request body is not valid JSON: {error}.")


def _read_deep(data: bytes, max_depth: int) -> Any:
    """jiter stops at 200 levels, a limit that cannot be set."""
    too_deep = ApiError(400, f"The request body is nested more than {max_depth} levels deep.")
    try:
        value = msgspec.json.decode(data)
        json.loads(data, object_pairs_hook=_refuse_repeats)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise not_json(error) from None
    level = [value]
    for _ in range(max_depth):
        level = [child for node in level for child in _children(node)]
    if level:
        raise too_deep
    return value


def _children(node: Json | list[Any]) -> Iterable[Any]:
    values = node.values() if isinstance(node, dict) else node
    return (value for value in values if isinstance(value, dict | list))


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("an object has a duplicate key")


def explain(error: msgspec.ValidationError) -> tuple[list[str | int], str]:
    """Where a value is wrong and why. The path ends at the field that is missing or unknown."""
    message, _, where = str(error).partition(" - at `")
    path: list[str | int] = [
        int(index) if index else name for name, index in re.findall(r"\.([^.\[`]+)|\[(\d+)]", where)
    ]
    if field := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", message):
        missing = field[1] == "missing required"
        return [*path, field[2]], "Field required" if missing else "Extra inputs are not permitted"
    return path, message


def convert[T](value: object, shape: type[T], path: Path = ()) -> T:
    """A client's value as `shape`, or a 400 that names the field."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        inner, message = explain(error)
        raise invalid([*path, *inner], message) from None
