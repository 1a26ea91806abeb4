"""A listening server."""

import dataclasses
import socket

from fanhub import _core
from fanhub._options import checks
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, result_of
from fanhub._server.binding import bind, is_loopback, url_of
from fanhub._server.config import ServerConfig, ServerOptions, make_config
from fanhub._server.routes import Routes
from fanhub._subscribe.lifecycle import HubLifecycle


@dataclasses.dataclass(frozen=True)
class WorkerSocket:
    """A server's listening socket, and its place among the workers on that port."""

    socket: socket.socket
    shared_metrics: _core.SharedMetrics | None = None
    worker: int = 0


class Server(Closing):
    """A listening server, from `Hub.listen`. It lasts as long as the hub even if this is dropped.
    Closing it sends each client a close frame.

    Attributes:
        host: The address that it is bound to.
        port: The port that it is bound to.
        url: Where a browser on this machine finds it, such as http://127.0.0.1:8000.
    """

    def __init__(
        self,
        hub: object,
        engine: HubEngine,
        kept: set[object],
        config: ServerConfig,
        worker_socket: WorkerSocket,
    ) -> None:
        self.host: str = worker_socket.socket.getsockname()[0]
        self.port: int = worker_socket.socket.getsockname()[1]
        self.url = url_of(self.host, self.port, secure=config.certificate is not None)
        self._hub = hub  # Holding a server keeps its hub open.
        self._routes = Routes(
            engine,
            kept,
            config,
            on_loopback=is_loopback(self.host),
            shared_metrics=worker_socket.shared_metrics,
            worker=worker_socket.worker,
        )
        self._opening = self._routes.core.listen(worker_socket.socket.fileno())

    def __repr__(self) -> str:
        return f"<fanhub.Server {self.url}>"

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._routes.close()


def listen(
    hub: object, life: HubLifecycle, host: str, port: int, options: ServerOptions
) -> Steps[Server]:
    checks.known_options(options, ServerOptions)
    config = make_config(**options)
    yield from life.start()
    with bind(host, port, guarded=config.guarded)[0] as listening:
        return (yield from listen_at(hub, life, config, WorkerSocket(listening)))


def listen_at(
    hub: object, life: HubLifecycle, config: ServerConfig, worker_socket: WorkerSocket
) -> Steps[Server]:
    server = Server(hub, (yield from life.start()), life.kept, config, worker_socket)
    yield from result_of(server._opening)
    return server
