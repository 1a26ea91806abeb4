"""A listening server."""

import contextlib
import dataclasses
import socket

from fanhub import _core
from fanhub._errors import ClosedError
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, result_of, tokens
from fanhub._server.authorizer import Authorizer
from fanhub._server.binding import is_loopback, url_of
from fanhub._server.config import ServerConfig, static_files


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
        authorizers: set[Authorizer],
        config: ServerConfig,
        worker_socket: WorkerSocket,
    ) -> None:
        """The hub holds `authorizers`, so that they work on if the server is dropped."""
        self.host: str = worker_socket.socket.getsockname()[0]
        self.port: int = worker_socket.socket.getsockname()[1]
        self.url = url_of(self.host, self.port, secure=config.certificate is not None)
        self._hub = hub  # Holding a server keeps its hub open.
        self._engine = engine
        self._token = next(tokens)
        self._authorizers = authorizers
        self._authorizer: Authorizer | None = None
        if config.authorize is not None:
            self._authorizer = Authorizer(engine, self._token, config.authorize)
            authorizers.add(self._authorizer)
        self._opening = _core.listen(
            engine.core,
            self._token,
            worker_socket.socket.fileno(),
            files=static_files(),
            is_public=config.guarded,
            on_loopback=is_loopback(self.host),
            auth_requests=self._authorizer.auth_requests if self._authorizer else None,
            certificate=config.certificate,
            compress=config.compress,
            max_connections=config.max_connections,
            limits=config.limits,
            shared_metrics=worker_socket.shared_metrics,
            worker=worker_socket.worker,
        )

    def __repr__(self) -> str:
        return f"<fanhub.Server {self.url}>"

    def _close(self, *, blocking: bool) -> Steps[None]:
        self._authorizers.discard(self._authorizer)
        if not self._engine.inherited:
            with contextlib.suppress(ClosedError):
                yield from result_of(self._engine.core.close_server(self._token))
