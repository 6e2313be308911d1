"""Moved to `key_table`."""

from secondchair.store.key_table import KeyTable

Keyring = KeyTable
