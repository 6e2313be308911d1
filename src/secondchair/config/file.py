"""Finding and reading the file."""

from pathlib import Path
from typing import TypeVar

from secondchair.config.root import Config
from secondchair.wire.codec import Json
from secondchair.wire.errors import SetupError
from secondchair.wire.toml import parse_toml, typed

T = TypeVar("T")

DEFAULT_FILE = Path("secondchair.toml")


def load(file: Path | None = None) -> Config:
    """The named file, else `./secondchair.toml` if there is one, else the defaults."""
    if file is None and not DEFAULT_FILE.exists():
        return Config()
    return read_toml(file or DEFAULT_FILE, Config)


def parse(table: Json) -> Config:
    """Settings from a table that is already in memory."""
    return typed(table, Config, "configuration")


def read_toml(file: Path, shape: type[T]) -> T:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}. Check the path.") from None
    return typed(parse_toml(data, str(file)), shape, str(file), file.absolute().parent)
