"""A search provider that answers in JSON over HTTP."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import aiohttp
import msgspec

from secondchair.config.root import Config
from secondchair.config.section import secret
from secondchair.web.errors import WebError
from secondchair.web.http import NETWORK_ERRORS, new_session, read_past
from secondchair.web.providers.base import Provider
from secondchair.wire.codec import decode

MAX_REPLY_BYTES = 32 * 1024 * 1024


class MethodRefused(WebError):
    """The service, or a proxy before it, does not take this HTTP method."""


class Service(Provider):
    BASE_URL: ClassVar[str] = ""
    KEY_VARIABLE: ClassVar[str] = ""
    """The default of `api_key_env`. Empty for a service that needs no key."""
    ADVICE: ClassVar[Mapping[int, str]] = {}
    """What the operator should do about a status."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        variable = self.settings.api_key_env or self.KEY_VARIABLE
        self.key = secret(variable, "search.api_key_env") if variable else ""

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return new_session(aiohttp.TCPConnector(limit=0), self.settings.proxy)

    async def ask[T](self, method: str, path: str, shape: type[T], **request: Any) -> T:
        name = self.settings.provider
        url = (self.settings.base_url or self.BASE_URL).rstrip("/") + path
        try:
            async with (
                asyncio.timeout(self.settings.timeout),
                # A redirect would take the query and the key to a place that no policy has seen.
                self._session.request(method, url, allow_redirects=False, **request) as response,
            ):
                if response.status != 200:
                    raise self._refusal(response.status)
                data = await read_past(response, MAX_REPLY_BYTES)
            return decode(data, msgspec.json.Decoder(shape))
        except TimeoutError:
            raise WebError("unavailable", f"{name} took more than search.timeout") from None
        except NETWORK_ERRORS as error:
            cause = f"{name} could not be reached ({type(error).__name__}); check search.base_url"
            raise WebError("unavailable", cause) from None
        except ValueError:
            cause = f"{name} answered with something other than results; check search.base_url"
            raise WebError("unavailable", cause) from None

    def _refusal(self, status: int) -> WebError:
        cause = f"{self.settings.provider} answered {status}"
        if status in self.ADVICE:
            cause += f"; {self.ADVICE[status]}"
        if status in (405, 501):
            return MethodRefused("unavailable", cause)
        if status in (413, 414):
            return WebError("request_too_large", cause)
        return WebError("too_many_requests" if status == 429 else "unavailable", cause)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()
