"""Signing in. The vendors' libraries block, so they are imported and called on a thread."""

import asyncio
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Protocol

from secondchair.config.section import secret
from secondchair.config.upstreams import HttpSettings
from secondchair.upstreams.cloud.errors import CloudError
from secondchair.wire.errors import SetupError

# Each library caches its credentials and renews them at least 225 s before they expire. So what it
# last gave stays good for a while, and we need not know when that is.
ASK_AGAIN_AFTER = 30.0
TRUST_FOR = 180.0


class SignIn(Protocol):
    method: str
    """How, in a few words for the operator."""

    async def headers(self, url: str, headers: Mapping[str, str], data: bytes) -> Mapping[str, str]:
        """The headers that authorise this POST."""


class Key:
    def __init__(self, upstream: str, variable: str, header: str, prefix: str = "") -> None:
        self.method = f"the key in {variable}"
        self._headers = {header: prefix + secret(variable, f"upstreams.{upstream}.api_key_env")}

    async def headers(self, url: str, headers: Mapping[str, str], data: bytes) -> Mapping[str, str]:
        return self._headers


class Renewed[T]:
    """The last answer of a blocking function, asked for in the background and once at a time."""

    def __init__(self, upstream: str, ask: Callable[[], T], patience: float) -> None:
        self._upstream = upstream
        self._ask = ask
        self._patience = patience
        self._value: T | None = None
        # Wall time, since tokens go on ageing while a laptop sleeps.
        self._answered = self._asked = 0.0
        self._asking: asyncio.Task[Exception | None] | None = None

    async def get(self) -> T:
        now = time.time()
        if self._value is not None and now - self._answered < TRUST_FOR:
            if now - self._asked > ASK_AGAIN_AFTER:
                self._renewal()
            return self._value
        try:
            error = await asyncio.wait_for(asyncio.shield(self._renewal()), self._patience)
        except TimeoutError:
            error = TimeoutError(f"No answer within connect_timeout ({self._patience:g} s).")
        if error or self._value is None:
            raise CloudError(
                502,
                f"The gateway could not get credentials for the upstream {self._upstream!r}."
                " Its operator can see why with `secondchair doctor`.",
                cause=f"no credentials ({type(error).__name__})",
                said=str(error),
            )
        return self._value

    def _renewal(self) -> asyncio.Task[Exception | None]:
        if self._asking is None or self._asking.done():
            self._asked = time.time()
            self._asking = asyncio.create_task(self._renew())
        return self._asking

    async def _renew(self) -> Exception | None:
        try:
            self._value = await asyncio.to_thread(self._ask)
        except Exception as error:  # Each provider of each chain has its own.
            return error
        self._answered = time.time()
        return None


class Token:
    """A bearer token from a vendor's library."""

    def __init__(self, method: str, token: Renewed[str]) -> None:
        self.method = method
        self._token = token

    async def headers(self, url: str, headers: Mapping[str, str], data: bytes) -> Mapping[str, str]:
        return {"authorization": f"Bearer {await self._token.get()}"}


class Network:
    """An upstream's proxy, CA and deadline, in the form that the vendors' libraries take."""

    def __init__(self, settings: HttpSettings) -> None:
        # Only https: metadata servers speak plain HTTP, and no proxy can reach them.
        self.proxies = {"https": settings.proxy} if settings.proxy else None
        self.timeout = settings.connect_timeout
        self._ca_file = settings.ca_file

    def ca_bundle(self, public_roots: str) -> str | None:
        """A file that adds the private CA to the library's own, since each takes just one file."""
        if self._ca_file is None:
            return None
        self._bundle = NamedTemporaryFile(suffix=".pem")  # noqa: SIM115
        self._bundle.write(
            b"\n".join([Path(public_roots).read_bytes(), self._ca_file.read_bytes()])
        )
        self._bundle.flush()
        return self._bundle.name


def need(upstream: str, extra: str, *modules: str) -> None:
    """Fail at start-up if an extra is missing, without paying for its import."""
    try:
        found = all(map(find_spec, modules))
    except ModuleNotFoundError:
        found = False
    if not found:
        raise SetupError(
            f"upstreams.{upstream}: signing in needs the {extra} extra. In the checkout, run:"
            f' pip install ".[{extra}]"'
        )
