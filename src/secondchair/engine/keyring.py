"""The sealing keys: one to a line, in base64. The first seals, and all of them open."""

import base64
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from secondchair.config import Config
from secondchair.wire.errors import SetupError

KEYS_VARIABLE = "SECONDCHAIR_SEALING_KEYS"
KEYS_FILE = "sealing.keys"
_KEY_BYTES = 32


class Keyring:
    def __init__(self, keys: Sequence[bytes]) -> None:
        self.keys = {key_id(key): key for key in keys}
        self.ciphers = {name: AESGCM(key) for name, key in self.keys.items()}
        self.active = key_id(keys[0])

    @classmethod
    def load(cls, config: Config, *, create: bool = True) -> Keyring:
        """From the environment, else from the state folder, where the first start makes a key."""
        if supplied := os.environ.get(KEYS_VARIABLE, "").strip():
            return cls(_read(supplied, KEYS_VARIABLE))
        file = config.state_dir / KEYS_FILE
        try:
            if not file.exists():
                if config.database_url or not create:
                    raise SetupError(
                        f"There is no sealing key in {KEYS_VARIABLE} or {file}. Replicas must"
                        " share one: make it with `secondchair sealing new`, and give it to each."
                    )
                write_keys(file, [new_key()], replace=False)
            return cls(_read(file.read_text("utf-8-sig", "replace"), str(file)))
        except OSError as error:
            raise SetupError(
                f"state_dir: cannot use {file}: {error.strerror}. Choose a folder that is yours."
            ) from None


def new_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def key_id(key: bytes) -> str:
    return hashlib.sha256(b"secondchair key id" + key).hexdigest()[:8]


def written(key: bytes) -> str:
    return base64.b64encode(key).decode()


def write_keys(file: Path, keys: Sequence[bytes], *, replace: bool) -> None:
    """All or nothing, mode 0600. Without `replace`, the first of several writers wins."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "w") as stream:
            stream.writelines(f"{written(key)}\n" for key in keys)
            stream.flush()
            os.fsync(descriptor)
        if replace:
            draft.replace(file)
        else:
            os.link(draft, file)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)


def _read(listed: str, origin: str) -> list[bytes]:
    try:
        keys = [base64.b64decode(word, validate=True) for word in listed.replace(",", " ").split()]
    except ValueError:
        keys = []
    if not keys or any(len(key) != _KEY_BYTES for key in keys):
        raise SetupError(
            f"{origin}: each sealing key must be {_KEY_BYTES} bytes in base64, separated by commas"
            " or line breaks. Restore the keys, or make one with `secondchair sealing new`."
        )
    return keys
