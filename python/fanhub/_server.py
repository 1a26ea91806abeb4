"""The native WebSocket server."""

import contextlib
import importlib.resources
import socket

from fanhub import _checks
from fanhub._closing import Closing
from fanhub._engine import Engine
from fanhub._errors import ClosedError, ListenError
from fanhub._waiting import Steps, answer, tokens


class Server(Closing):
    """A listening server, from `Hub.listen`. It lasts as long as the hub even if this is dropped.
    Closing it sends each client a close frame.

    Attributes:
        host: The address that it is bound to.
        port: The port that it is bound to.
    """

    def __init__(self, hub: object, engine: Engine, token: int, host: str, port: int) -> None:
        self.host = host
        self.port = port
        self._hub = hub  # Holding a server keeps its hub open.
        self._engine = engine
        self._token = token

    @property
    def url(self) -> str:
        """Where a browser on this machine finds it, such as http://127.0.0.1:8000."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    def __repr__(self) -> str:
        return f"<fanhub.Server {self.url}>"

    def _close(self, *, blocking: bool) -> Steps[None]:
        if not self._engine.inherited:
            with contextlib.suppress(ClosedError):
                yield from answer(self._engine.core.close_server(self._token))


def listen(hub: object, engine: Engine, host: str, port: int, public: bool) -> Steps[Server]:
    port = _checks.integer("port", port, 0, 65535)
    if not isinstance(public, bool):
        raise _checks.wrong_type("public", "True or False", public)
    ip = _resolve(_checks.text("host", host or "0.0.0.0"))
    page = importlib.resources.files("fanhub").joinpath("static/index.html").read_text("utf-8")
    token = next(tokens)
    files = [("/", "text/html; charset=utf-8", page)]
    bound = yield from answer(engine.core.listen(token, ip, port, public, files))
    return Server(hub, engine, token, ip, bound)


def _resolve(host: str) -> str:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {host!r}: {error}") from None
    # IPv4 first: clients that are given "localhost" try it, and not all try IPv6.
    return str(min(found, key=lambda address: address[0])[4][0])
