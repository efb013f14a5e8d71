"""The daemon's life: open the engine, serve, drain and close."""

import gc
import logging
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy.ma  # noqa: F401 (numba would import it during the first query)
from numba.core import event

from stylobate import __version__
from stylobate.daemon import metrics, systemd
from stylobate.daemon.config import RESTART_SETTINGS, Config, Flags, load_config
from stylobate.daemon.introspection import with_introspection
from stylobate.daemon.listener import listen, listen_on_tcp
from stylobate.daemon.memory_guard import MemoryGuard
from stylobate.daemon.monitoring import serve_monitoring
from stylobate.daemon.private import Lease
from stylobate.daemon.server import Server
from stylobate.daemon.tls import load_certificate
from stylobate.errors import StylobateError
from stylobate.query.designing.service import designer_of
from stylobate.query.engine import Engine
from stylobate.query.registry import EXTENSIONS
from stylobate.runtime.kernels import warm_up

_WATCHDOG_SECONDS = 0.25
_LEASE_POLL_SECONDS = 0.01
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}

_log = logging.getLogger(__name__)


def run_service(config: Config, flags: Flags, lease: Lease | None) -> None:
    with event.install_listener("numba:compile", _FirstCompilation()):
        warm_up()
    server = Server(config)
    with ExitStack() as stack:
        signals = stack.enter_context(_signal_pipe())
        _start_monitoring(stack, server)
        extensions = with_introspection(EXTENSIONS, server)
        engine = Engine.open(config.data_dir, config.store_options(), extensions=extensions)
        server.engine = stack.enter_context(engine)
        stack.enter_context(closing(MemoryGuard(engine, config.memory)))
        metrics.watch_engine(engine)
        designer_of(engine).start(lambda: server.config.designer)
        engine.rehearse()
        gc.freeze()  # What is loaded by now stays, so no collection need walk it again.
        socket_dir = config.socket_dir or config.data_dir
        with _listeners(config, socket_dir) as listeners:
            _log.info("Stylobate %s is ready; its socket is in %s", __version__, socket_dir)
            systemd.notify("READY=1", "STATUS=Serving")
            if lease:
                lease.announce_ready()
            _serve(server, listeners, signals, flags, lease)
        _log.info("stopping")
        systemd.notify("STOPPING=1", "STATUS=Draining connections")
        if not server.drain(is_hurried=lambda: bool(_pending(signals) & _STOP_SIGNALS)):
            # Closing the engine under a running statement would crash; all commits are on disk.
            _log.error("a statement did not stop when cancelled; exiting without it")
            os._exit(1)
    _log.info("stopped")


@contextmanager
def _listeners(config: Config, socket_dir: Path) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        listeners = []
        if config.listen is not None:
            listeners.append(stack.enter_context(listen_on_tcp(*config.listen)))
            _log.info("listening on %s:%d", *listeners[0].getsockname()[:2])
        yield [*listeners, stack.enter_context(listen(socket_dir, config.data_dir))]


def _serve(
    server: Server, listeners: list[socket.socket], signals: int, flags: Flags, lease: Lease | None
) -> None:
    events = select.poll()
    for descriptor in (
        *map(socket.socket.fileno, listeners),
        signals,
        *([lease.descriptor] if lease else []),
    ):
        events.register(descriptor, select.POLLIN)
    timeout, next_round = _WATCHDOG_SECONDS, 0.0
    while True:
        ready = {descriptor for descriptor, _ in events.poll(timeout * 1000)}
        for listener in listeners:
            if listener.fileno() in ready:
                server.accept(listener)
        received = _pending(signals)
        if received & _STOP_SIGNALS:
            return
        if signal.SIGHUP in received:
            _reload(server, flags)
        if lease and lease.descriptor in ready:
            events.unregister(lease.descriptor)
            lease.release()
            timeout = _LEASE_POLL_SECONDS
        if lease and lease.has_ended(is_in_use=bool(server.connections)):
            return
        if time.monotonic() >= next_round:
            server.enforce_limits()
            next_round = time.monotonic() + _WATCHDOG_SECONDS


def _reload(server: Server, flags: Flags) -> None:
    systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    try:
        wanted = load_config(flags)
        server.tls = load_certificate(server.config)  # It may have been renewed.
    except StylobateError as error:
        _log.error("keeping the old configuration: %s", error)
    else:
        kept = {name: getattr(server.config, name) for name in RESTART_SETTINGS}
        for name, value in kept.items():
            if getattr(wanted, name) != value:
                _log.warning("the new value of %s takes effect at the next start", name)
        server.config = replace(wanted, **kept)
        _log.info("reloaded the configuration")
        logging.getLogger("stylobate").setLevel(wanted.log_level.upper())
    systemd.notify("READY=1")


def _start_monitoring(stack: ExitStack, server: Server) -> None:
    config = server.config
    if config.metrics is None:
        return
    metrics.MEMORY_LIMIT.set(config.memory)
    try:
        host, port = stack.enter_context(serve_monitoring(config.metrics, server.problem))
    except OSError as error:
        problem = "cannot serve metrics on {}:{}: ".format(*config.metrics) + str(error.strerror)
        if config.metrics != Config().metrics:
            raise StylobateError(f"{problem}; choose another --metrics address, or off") from None
        # A second daemon on one machine should not need a flag for a port that no one asked for.
        _log.warning("%s; going on without them", problem)
        server.config = replace(config, metrics=None)
    else:
        _log.info("metrics are at http://%s:%d/metrics", host, port)


@contextmanager
def _signal_pipe() -> Iterator[int]:
    """A descriptor from which the numbers of the signals that arrive can be read."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable)
    for number in (*_STOP_SIGNALS, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        yield readable
    finally:
        signal.set_wakeup_fd(-1)
        os.close(readable)
        os.close(writable)


def _pending(signals: int) -> set[int]:
    try:
        return set(os.read(signals, 64))
    except BlockingIOError:
        return set()


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """numba calls this when it compiles, and not when it loads from its cache."""

    _has_told = False

    def on_start(self, _: object) -> None:
        if not self._has_told:
            self._has_told = True
            _log.warning("compiling kernels for this machine; only the first start takes this long")
            systemd.notify("STATUS=Compiling kernels")

    def on_end(self, _: object) -> None:
        pass
