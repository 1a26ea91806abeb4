"""A hub's sockets: the native server's, and an ASGI app's."""

from collections.abc import Callable
from typing import Any, Unpack

from fanhub import _checks, _server
from fanhub._asgi.serve import serve
from fanhub._asgi.terms import Expires, Terms, WebSocket, deadline_of
from fanhub._hub.subscribing import Options, Subscribing
from fanhub._request import Topics
from fanhub._server import Server
from fanhub._waiting import Steps, run, run_async


class Serving(Subscribing):
    def listen(self, host: str = "127.0.0.1", port: int = 8000, *, public: bool = False) -> Server:
        """Starts the native server, which runs no Python. With port 0, a free port is chosen.

        Anyone who can connect can read every topic, so an address beyond loopback, or a request
        that came through a proxy, needs `public=True`.

        Raises:
            ListenError: The address cannot be bound.
        """
        return run(self._listen(host, port, public))

    async def listen_async(
        self, host: str = "127.0.0.1", port: int = 8000, *, public: bool = False
    ) -> Server:
        """As `listen`, without blocking the event loop."""
        return await run_async(self._listen(host, port, public))

    async def serve(
        self,
        websocket: WebSocket,
        topics: Topics,
        *,
        subprotocol: str | None = None,
        expires: Expires = None,
        on_message: Callable[[Any], object] | None = None,
        detach: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """Accepts a Starlette or FastAPI WebSocket, and sends it the topics' records, one JSON
        text message each, until either side closes.

        Under `uvicorn --ws fanhub.uvicorn:protocol` the socket itself is handed to the native
        core, unless the app has already accepted it. A page from another origin is refused. A gap
        closes the socket with 1013, unless `on_gap` is given.

        Args:
            subprotocol: The subprotocol to accept.
            expires: When to close the socket, with 1008: an aware datetime, a timedelta, a Unix
                time such as a token's `exp`, or a number of seconds from now.
            on_message: Called on the event loop, `def` or `async def`, with each str or bytes
                that the client sends. Its exceptions are raised here.
            detach: Return as soon as the socket is handed over, which frees the request's memory
                and dependencies. Where there is no hand-over, this has no effect.
            **options: As for `subscribe`. `unsubscribe(name)` closes the socket.
        """
        if not hasattr(websocket, "application_state"):
            raise _checks.wrong_type("serve's first argument", "a WebSocket", websocket)
        request, on_gap = self._request(topics, **options)
        terms = Terms(request, subprotocol, deadline_of(expires), on_message, on_gap, detach)
        engine = self._life.running or await run_async(self._life.start())
        self._life.withdraw_named(request.name)
        await serve(engine, websocket, terms)

    def _listen(self, host: str, port: int, public: bool) -> Steps[Server]:
        engine = yield from self._life.start()
        return (yield from _server.listen(self, engine, host, port, public))
