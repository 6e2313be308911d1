"""Binding the port, and keeping the configured number of workers alive."""

import logging
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from secondchair.config import Config
from secondchair.server import operations
from secondchair.server.worker import work
from secondchair.wire.errors import SetupError

log = logging.getLogger(__name__)


def serve(config: Config, announce: Callable[[str], None]) -> None:
    """Run until stopped. `announce` gets the URL once every worker answers."""
    _allow_many_connections()
    operations.prepare(config)
    listener = bind(config.server.host, config.server.port)
    url = url_of(listener)
    if config.server.workers == 1:
        work(config, listener, lambda: announce(url))
    else:
        _supervise(config, _one_for_each(listener, config.server.workers), lambda: announce(url))


def bind(host: str, port: int, *, shared: bool = False) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host.strip("[]"), port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        listener = socket.socket(family, kind, protocol)
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not a host name"
        raise SetupError(
            f"Cannot listen on {host}:{port}: {cause}. Change server.host, or choose"
            " another port with --port."
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _one_for_each(listener: socket.socket, workers: int) -> list[socket.socket]:
    """Linux spreads connections evenly over sockets, but not over the readers of one socket."""
    if sys.platform != "linux":
        return [listener] * workers
    host, port = listener.getsockname()[:2]
    listener.close()
    return [bind(host, port, shared=True) for _ in range(workers)]


class _Stop(BaseException):
    pass


def _supervise(config: Config, listeners: list[socket.socket], ready: Callable[[], None]) -> None:
    """The sockets stay open here, so a dead worker's new connections wait for its successor."""

    def stop(number: int, frame: object) -> None:
        raise _Stop

    workers: dict[BaseProcess, socket.socket] = {}
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        for report in [_spawn(config, listener, workers) for listener in listeners]:
            _await_start(report)
        ready()
        while True:
            wait([worker.sentinel for worker in workers])
            for worker in [worker for worker in workers if not worker.is_alive()]:
                log.error("worker %s ended with %s; starting another", worker.pid, worker.exitcode)
                try:
                    _await_start(_spawn(config, workers.pop(worker), workers))
                except SetupError as error:
                    log.error("the new worker could not start: %s", error)
                    time.sleep(1)
    except _Stop:
        pass
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        for worker, listener in workers.items():
            listener.close()
            worker.terminate()
        for worker in workers:
            worker.join()


def _spawn(
    config: Config, listener: socket.socket, workers: dict[BaseProcess, socket.socket]
) -> Connection:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_child, args=(config, listener, sender))
    worker.start()
    workers[worker] = listener
    sender.close()
    return receiver


def _await_start(report: Connection) -> None:
    try:
        problem = report.recv()
    except EOFError:
        problem = "A worker died while starting. See the log above."
    finally:
        report.close()
    if problem:
        raise SetupError(problem)


def _child(config: Config, listener: socket.socket, report: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    try:
        work(config, listener, lambda: report.send(None), parent.sentinel)
    except SetupError as error:
        report.send(str(error))
