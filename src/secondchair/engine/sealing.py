"""Content that rides in a client's history but that only the gateway can read.

    sc1.<key id>.<base64 of a 12-byte nonce, then AES-256-GCM ciphertext and tag>

The associated data is the JSON array [header, tenant, call id], so a blob opens only for the
tenant and the call that it was made for. This is a stored format.
"""

import os

import pybase64
from cryptography.exceptions import InvalidTag

from secondchair.engine.keyring import Keyring
from secondchair.wire.blocks import SEAL_MARK
from secondchair.wire.codec import encode

_NONCE_BYTES = 12
_KEY_ID_END = len(SEAL_MARK) + 8
_ALTERED = "it was altered, or belongs to another call or tenant. Send it back as it came."


class SealError(Exception):
    """Says why a blob does not open, in words fit for a client."""


class Sealer:
    __slots__ = ("_keyring", "_tenant")

    def __init__(self, keyring: Keyring, tenant: str) -> None:
        self._keyring = keyring
        self._tenant = tenant

    def seal(self, plain: bytes, call_id: str) -> str:
        header = f"{SEAL_MARK}{self._keyring.active}."
        nonce = os.urandom(_NONCE_BYTES)
        cipher = self._keyring.ciphers[self._keyring.active]
        sealed = nonce + cipher.encrypt(nonce, plain, encode((header, self._tenant, call_id)))
        return header + pybase64.b64encode_as_string(sealed)

    def open(self, blob: str, call_id: str) -> bytes:
        header, payload = blob[: _KEY_ID_END + 1], blob[_KEY_ID_END + 1 :]
        key = header[len(SEAL_MARK) : -1]
        if header != f"{SEAL_MARK}{key}." or not (key.isascii() and key.isalnum()):
            raise SealError(_ALTERED)
        cipher = self._keyring.ciphers.get(key)
        if cipher is None:
            raise SealError(
                f"it needs the sealing key {key}, which this gateway does not have."
                " Add that key, or remove the block and its call."
            )
        try:
            sealed = pybase64.b64decode(payload, validate=True)
            # Base64's last character has spare bits, which a change could hide in.
            tail = pybase64.b64encode_as_string(sealed[-(len(sealed) % 3 or 3) :])
            if not payload.endswith(tail):
                raise SealError(_ALTERED)
            bound = encode((header, self._tenant, call_id))
            return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], bound)
        except ValueError, InvalidTag:
            raise SealError(_ALTERED) from None
