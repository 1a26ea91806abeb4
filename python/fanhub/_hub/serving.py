"""A hub's sockets: the native server's, and an ASGI app's."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

from fanhub import _core
from fanhub._asgi.serve import refuse, serve
from fanhub._asgi.socket import Expires, ServeOptions, WebSocket, deadline_of
from fanhub._hub.subscribing import Options, Subscribing
from fanhub._options import checks
from fanhub._options.subscription import Topics
from fanhub._runtime.waiting import Steps, result_of, run, run_async
from fanhub._server.access import allowed_by
from fanhub._server.authorizer import Authorizer
from fanhub._server.binding import bind
from fanhub._server.config import (
    MAX_REQUEST_RATE,
    MAX_TOPICS,
    ServerConfig,
    ServerOptions,
    make_config,
    make_limits,
)
from fanhub._server.server import Server, WorkerSocket


class Serving(Subscribing):
    def listen(
        self, host: str = "127.0.0.1", port: int = 8000, **options: Unpack[ServerOptions]
    ) -> Server:
        """Starts the native server. With port 0, a free port is chosen.

        An address beyond loopback, or a request that came through a proxy, needs `authorize` or
        `public=True`.

        Args:
            authorize: Called with each Request for records or metrics, `def` or `async def`, off
                the I/O thread. It returns the topics that the client may read, or a Grant of them
                that expires. If it returns none or raises, the request is refused.
            public: Let anyone who can connect read every topic.
            tls: (certificate file, key file), with the key's password as a third item if it has
                one; or one PEM file that has both.
            compress: Offer permessage-deflate. Each record is compressed once for all sockets.
            max_connections: WebSockets and event streams at one time; 1,000,000 by default.
            max_topics: Topics and prefixes on one of them; 1,000 by default.
            max_request_rate: Requests a second on one `/ws` socket; 100 by default.

        Raises:
            ListenError: The address cannot be bound.
        """
        return run(self._listen(host, port, options))

    async def listen_async(
        self, host: str = "127.0.0.1", port: int = 8000, **options: Unpack[ServerOptions]
    ) -> Server:
        """As `listen`, without blocking the event loop."""
        return await run_async(self._listen(host, port, options))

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
        _check_socket(websocket)
        spec, on_gap = self._request(topics, **options)
        serving = ServeOptions(spec, subprotocol, deadline_of(expires), on_message, on_gap, detach)
        engine = self._life.running or await run_async(self._life.start())
        self._life.withdraw_named(spec.name)
        await serve(engine, websocket, serving)

    async def serve_protocol(
        self,
        websocket: WebSocket,
        *,
        allow: Topics,
        subprotocol: str | None = None,
        expires: Expires = None,
        detach: bool = False,
        max_topics: int = MAX_TOPICS,
        max_request_rate: int = MAX_REQUEST_RATE,
    ) -> None:
        """Accepts a WebSocket as `serve` does, and speaks the `/ws` protocol on it, in which the
        client chooses its topics.

        Args:
            allow: The topics that this client may read. With none, it is refused.
            subprotocol: The subprotocol to accept. By default it is `bearer`, if the client sends
                a token that way.
            expires: As for `serve`.
            detach: As for `serve`.
            max_topics: As for `listen`.
            max_request_rate: As for `listen`.
        """
        _check_socket(websocket)
        limits = make_limits(max_topics, max_request_rate)
        allowed = allowed_by(self._settings, allow)
        if allowed is None:
            await refuse(websocket, "no topic is allowed")
            return
        first = next(iter(websocket.scope.get("subprotocols", [])), "")
        if subprotocol is None and first.lower() == "bearer":
            subprotocol = first
        purpose = _core.ClientPolicy(allowed, limits)
        serving = ServeOptions(purpose, subprotocol, deadline_of(expires), None, None, detach)
        await serve(self._life.running or await run_async(self._life.start()), websocket, serving)

    @functools.cached_property
    def _authorizers(self) -> set[Authorizer]:
        return set()

    def _listen(self, host: str, port: int, options: ServerOptions) -> Steps[Server]:
        config = make_config(**options)
        yield from self._life.start()
        with bind(host, port, guarded=config.guarded)[0] as listening:
            return (yield from self._listen_at(config, WorkerSocket(listening)))

    def _listen_at(self, config: ServerConfig, worker_socket: WorkerSocket) -> Steps[Server]:
        engine = yield from self._life.start()
        server = Server(self, engine, self._authorizers, config, worker_socket)
        yield from result_of(server._opening)
        return server


def _check_socket(websocket: WebSocket) -> None:
    if not hasattr(websocket, "application_state"):
        raise checks.wrong_type("the first argument", "a WebSocket", websocket)
