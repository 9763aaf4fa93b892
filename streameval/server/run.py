"""Running the service, from taking its port to its last checkpoint."""

import asyncio
import logging
import signal
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

import uvicorn
import uvloop

from streameval.config import Config
from streameval.errors import StreamevalError
from streameval.monitor.engine import Engine
from streameval.notify import notifier
from streameval.server.access import require_protection
from streameval.server.application import Application
from streameval.server.protocol import Protocol
from streameval.server.scheduler import Scheduler
from streameval.server.tokens import Tokens
from streameval.server.tuning import tune
from streameval.sources import Source

log = logging.getLogger(__name__)


class Service:
    """Takes the port first, so that a start that cannot work never touches the state."""

    def __init__(self, config: Config) -> None:
        require_protection(config, Tokens(config))
        self._tls = _tls_files(config)
        notifier.check(config)
        self._socket = _listen(config)
        host = config.listen.rpartition(":")[0]
        self.url = f"{'https' if config.tls else 'http'}://{host}:{self._socket.getsockname()[1]}"

    def run(
        self, engine: Engine, reread: Callable[[], Config], sources: Sequence[Source] = ()
    ) -> None:
        """Until SIGTERM or SIGINT. Requests under way are answered first."""
        tune()
        scheduler, stop = Scheduler(engine, reread, sources), Event()
        feeders = [
            Thread(target=source.run, args=(engine, stop), daemon=True) for source in sources
        ]
        for thread in (scheduler, *feeders):
            thread.start()
        try:
            uvloop.run(self._serve(self._server(engine, scheduler), scheduler))
        finally:
            for number in (signal.SIGHUP, signal.SIGTERM):  # the last checkpoint is still to come
                signal.signal(number, signal.SIG_IGN)
            stop.set()
            for thread in feeders:
                thread.join()
            scheduler.stop()

    def start(self, engine: Engine) -> Callable[[], None]:
        """Serve beside a program that keeps its own signals. Returns the function that stops it."""
        scheduler = Scheduler(engine, lambda: engine.config, ())
        server = self._server(engine, scheduler)
        scheduler.start()
        if error := scheduler.started.exception():
            scheduler.stop()
            self._socket.close()
            raise error
        serving = Thread(target=uvloop.run, args=[server.serve([self._socket])], daemon=True)
        serving.start()

        def stop() -> None:
            server.should_exit = True
            serving.join()
            scheduler.stop()

        return stop

    def _server(self, engine: Engine, scheduler: Scheduler) -> uvicorn.Server:
        options = uvicorn.Config(
            Application(engine, scheduler),
            http=Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
            ssl_certfile=self._tls[0],
            ssl_keyfile=self._tls[1],
        )
        return _Server(options)

    async def _serve(self, server: uvicorn.Server, scheduler: Scheduler) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, scheduler.reload_soon)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, server.handle_exit, number, None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGHUP, signal.SIGTERM))
        log.info("listening on %s", self.url)
        # Events are taken during the first evaluation. If that fails, so does the start.
        serving = asyncio.create_task(server.serve([self._socket]))
        try:
            await asyncio.wrap_future(scheduler.started)
        except Exception:
            server.should_exit = True
            raise
        finally:
            await serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on its way out, before the last checkpoint."""
        yield


def _listen(config: Config) -> socket.socket:
    host, port = config.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise StreamevalError(
            f"cannot listen on {config.listen}: {cause}; choose another with --listen"
        ) from None


def _tls_files(config: Config) -> tuple[str, str] | tuple[None, None]:
    if not config.tls:
        return None, None
    cert, key = str(config.tls.cert), str(config.tls.key)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise StreamevalError(
            f"tls: {cert} and {key} are not a PEM certificate and its key: {error.strerror}"
        ) from None
    return cert, key
