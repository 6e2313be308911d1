"""A few parser processes, started when first needed. One that fails a job is killed."""

import asyncio
import math
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

import msgspec

from secondchair.web.errors import WebError
from secondchair.web.jobs import LENGTH, PDF, AskRobots, Extract, Failed, Job, Text

MAX_PROCESSES = 4
_LARGE_BYTES = 2 * 1024 * 1024

# What Python needs to start. A process that reads strangers' bytes gets none of the gateway's keys.
_INHERITED = ("PYTHON", "HOME", "LD_LIBRARY_PATH", "SYSTEMROOT")
_REPLY: msgspec.msgpack.Decoder[Text | Failed | bool] = msgspec.msgpack.Decoder(
    Text | Failed | bool
)


class Parsers:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._slots = asyncio.Semaphore(MAX_PROCESSES)
        self._idle: list[Process] = []

    async def extract(self, data: bytes, content_type: str, url: str) -> Text:
        text: Text = await self._run(Extract(data, content_type, url))
        return text

    async def robots_allow(self, rules: bytes, url: str, agent: str) -> bool:
        return await self._run(AskRobots(rules, url, agent)) is True

    async def _run(self, job: Job) -> Any:
        async with self._slots:
            try:
                process = await self._take()
                try:
                    async with asyncio.timeout(self._timeout):
                        reply = await _exchange(process, job)
                except BaseException:
                    await _kill(process)
                    raise
            except TimeoutError:
                raise WebError("unavailable", "the parser did not finish in time") from None
            except (EOFError, OSError, RuntimeError, msgspec.DecodeError) as error:
                cause = f"the parser crashed ({type(error).__name__})"
                raise WebError("unavailable", cause) from None
            if _leaves_it_swollen(job):
                await _kill(process)
            else:
                self._idle.append(process)
        if isinstance(reply, Failed):
            raise WebError(reply.code, reply.cause)
        return reply

    async def _take(self) -> Process:
        while self._idle:
            if (process := self._idle.pop()).returncode is None:
                return process
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "secondchair.web.extraction"),
            str(math.ceil(self._timeout) + 1),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # a parser's complaints quote the page
            env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
            start_new_session=True,  # Ctrl-C drains the gateway, and must not cut its parsers off
        )

    async def aclose(self) -> None:
        while self._idle:
            await _kill(self._idle.pop())


def _leaves_it_swollen(job: Job) -> bool:
    """After HTML, though not after a PDF, a process keeps up to thirty times the page's size."""
    return isinstance(job, Extract) and len(job.data) > _LARGE_BYTES and job.content_type != PDF


async def _exchange(process: Process, job: Job) -> Text | Failed | bool:
    assert process.stdin and process.stdout
    message = msgspec.msgpack.encode(job)
    process.stdin.writelines((LENGTH.pack(len(message)), message))
    await process.stdin.drain()
    (size,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
    return _REPLY.decode(await process.stdout.readexactly(size))


async def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()  # `wait` never returns while a pipe holds unread output
