"""Finding and reading the file."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from secondchair import registry
from secondchair.config.root import Config
from secondchair.config.upstreams import UpstreamSettings
from secondchair.wire.codec import Json
from secondchair.wire.errors import SetupError
from secondchair.wire.toml import read_table, typed

DEFAULT_FILE = Path("secondchair.toml")


class _Kind(Struct):
    kind: Literal[*registry.UPSTREAMS]  # type: ignore[valid-type]


class _Kinds(Struct):
    upstreams: dict[str, _Kind]


def load(file: Path | None = None) -> Config:
    """The named file, else `./secondchair.toml` if there is one, else the defaults."""
    if file is None and not DEFAULT_FILE.exists():
        return Config()
    file = file or DEFAULT_FILE
    return parse(read_table(file), str(file), file.absolute().parent)


def parse(table: Json, origin: str = "configuration", folder: Path = Path()) -> Config:
    """Settings from a table. Errors name `origin`, and paths are relative to `folder`."""
    config = typed({key: table[key] for key in table if key != "upstreams"}, Config, origin, folder)
    if "upstreams" not in table:
        return config
    # Which keys an upstream's table may have depends on its kind.
    upstreams: dict[str, UpstreamSettings] = {}
    for name, entry in typed(table, _Kinds, origin).upstreams.items():
        shape = registry.load(registry.UPSTREAMS[entry.kind].settings)
        upstreams[name] = typed(
            table["upstreams"][name], shape, origin, folder, ("upstreams", name)
        )
    if not upstreams:
        raise SetupError(f"{origin}: upstreams is empty. Add one, or remove the table.")
    return structs.replace(config, upstreams=upstreams)


def read_toml[T](file: Path, shape: type[T]) -> T:
    """Another of the operator's files, such as a script."""
    return typed(read_table(file), shape, str(file), file.absolute().parent)
