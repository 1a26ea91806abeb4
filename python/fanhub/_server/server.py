"""A listening server."""

import contextlib
import dataclasses
import socket

from fanhub import _core
from fanhub._closing import Closing
from fanhub._engine import Engine
from fanhub._errors import ClosedError
from fanhub._server.binding import is_loopback, url_of
from fanhub._server.gatekeeper import Gatekeeper
from fanhub._server.site import Site, static_files
from fanhub._waiting import Steps, answer, tokens


@dataclasses.dataclass(frozen=True)
class Seat:
    """A server's listening socket, and its place among the workers on that port."""

    socket: socket.socket
    board: _core.Board | None = None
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
        self, hub: object, engine: Engine, keepers: set[Gatekeeper], site: Site, seat: Seat
    ) -> None:
        """The hub holds `keepers`, so that they work on if the server is dropped."""
        self.host: str = seat.socket.getsockname()[0]
        self.port: int = seat.socket.getsockname()[1]
        self.url = url_of(self.host, self.port, secure=site.certificate is not None)
        self._hub = hub  # Holding a server keeps its hub open.
        self._engine = engine
        self._token = next(tokens)
        self._keepers = keepers
        self._keeper: Gatekeeper | None = None
        if site.authorize is not None:
            self._keeper = Gatekeeper(engine, self._token, site.authorize)
            keepers.add(self._keeper)
        self._opening = _core.listen(
            engine.core,
            self._token,
            seat.socket.fileno(),
            files=static_files(),
            is_public=site.guarded,
            on_loopback=is_loopback(self.host),
            petitions=self._keeper.petitions if self._keeper else None,
            certificate=site.certificate,
            compress=site.compress,
            max_connections=site.max_connections,
            limits=site.limits,
            board=seat.board,
            worker=seat.worker,
        )

    def __repr__(self) -> str:
        return f"<fanhub.Server {self.url}>"

    def _close(self, *, blocking: bool) -> Steps[None]:
        self._keepers.discard(self._keeper)
        if not self._engine.inherited:
            with contextlib.suppress(ClosedError):
                yield from answer(self._engine.core.close_server(self._token))
