"""Where the data and its migrations are."""

from pathlib import Path

from secondchair.config import Config
from secondchair.wire.errors import SetupError

MIGRATIONS = Path(__file__).with_name("migrations")
LEDGER_REVISIONS = MIGRATIONS / "ledger"


def sqlite_file(config: Config) -> Path:
    """The SQLite file, made now if need be, so that only its owner can ever read it."""
    file = config.state_dir / "secondchair.db"
    try:
        config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any descriptor of the file would drop the locks that SQLite holds on it.
        if not file.exists():
            file.touch(mode=0o600)
    except OSError as error:
        raise SetupError(
            f"state_dir: cannot write to {config.state_dir}: {error.strerror}."
            " Name a folder that this user can write to."
        ) from None
    return file


def head(revisions: Path) -> str:
    """The newest revision in a folder of files named `0001_what_it_does.py`."""
    return max(file.name[:4] for file in revisions.glob("[0-9]*.py"))


def version_table(revisions: Path) -> str:
    return f"{revisions.name}_version"
