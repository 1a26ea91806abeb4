"""Passes an ASGI app's requests to the core's routes, as a proxy would, through a socket pair."""

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import logging
import re
import socket
from collections.abc import AsyncIterator
from typing import Self

from fanhub import _core
from fanhub._asgi.socket import Message
from fanhub._errors import ClosedError, ConnectError
from fanhub._runtime.logs import Logs
from fanhub._runtime.waiting import run_async
from fanhub._server.config import ServerConfig
from fanhub._server.routes import Routes
from fanhub._subscribe.lifecycle import HubLifecycle

type Headers = list[tuple[bytes, bytes]]

# These are about one connection, which is the ASGI server's. No route reads a request's body.
_OWN_TO_REQUEST = {b"connection", b"upgrade", b"content-length", b"transfer-encoding", b"expect"}
_OWN_TO_REPLY = {b"connection", b"server"}
_UPGRADE = [(b"connection", b"upgrade"), (b"upgrade", b"websocket")]
_BREAK = re.compile(rb"[\r\n\0]")

_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers
    body: asyncio.StreamReader
    admitted: _core.RelayedRequest | None = None
    """With the status 101, it says how to serve the socket."""

    @classmethod
    def refusal(cls, status: int, why: str) -> Self:
        body = asyncio.StreamReader()
        body.feed_data(f"{why}\n".encode())
        body.feed_eof()
        retry = [(b"retry-after", b"5")] if status == 503 else []
        return cls(status, [(b"content-type", b"text/plain; charset=utf-8"), *retry], body)


class Gateway:
    def __init__(self, life: HubLifecycle, config: ServerConfig) -> None:
        self.life = life
        self._config = config
        self._routes: Routes | None = None

    @functools.cached_property
    def _logs(self) -> Logs:
        """It is made when it is first needed, since a gateway may be made before a fork."""
        return Logs()

    @contextlib.asynccontextmanager
    async def ask(
        self,
        scope: Message,
        line: bytes,
        events: _core.SubscriptionSpec | None = None,
        lifetime: float | None = None,
    ) -> AsyncIterator[Reply]:
        """`line` has the method and the target. With `events`, nobody is asked to authorize."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                reply = await self._exchange(stack, scope, line, events, lifetime)
            except (ClosedError, ConnectError, OSError, EOFError) as error:
                self._logs.write(logging.ERROR, "gateway", f"cannot answer a request: {error}")
                reply = Reply.refusal(503, "the hub cannot answer now; the log has the cause")
            yield reply

    async def _exchange(
        self,
        stack: contextlib.AsyncExitStack,
        scope: Message,
        line: bytes,
        events: _core.SubscriptionSpec | None,
        lifetime: float | None,
    ) -> Reply:
        headers = [each for each in scope["headers"] if each[0].lower() not in _OWN_TO_REQUEST]
        headers += _UPGRADE if scope["type"] == "websocket" else []
        lines = [line + b" HTTP/1.1", *(name + b": " + value for name, value in headers)]
        if _BREAK.search(b"".join(lines)):
            return Reply.refusal(400, "the request has a line break in its target or a header")

        routes, number = await self._started(), next(_numbers)
        if routes.authorizer:
            stack.enter_context(routes.authorizer.knowing(number, scope))
        request = _core.RelayedRequest(number, events, lifetime)
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as unless_connected, theirs:
            unless_connected.enter_context(ours)
            theirs.setblocking(False)
            routes.core.relay(theirs.fileno(), request)
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            unless_connected.pop_all()
        # This also holds the writer, which would close the connection if it were collected.
        stack.callback(lambda: writer.transport.abort())
        writer.write(b"\r\n".join([*lines, b"", b""]))

        first, *fields = (await reader.readuntil(b"\r\n\r\n")).removesuffix(b"\r\n").splitlines()
        pairs = (field.partition(b": ") for field in fields)
        headers = [(name.lower(), value) for name, _, value in pairs]
        kept = [each for each in headers if each[0] not in _OWN_TO_REPLY]
        status = int(first.split()[1])
        return Reply(status, kept, reader, request if status == 101 else None)

    async def _started(self) -> Routes:
        """A hub that starts afresh, as in each test of an app, needs its routes anew."""
        engine = await run_async(self.life.start())
        if self._routes is None or self._routes.engine is not engine:
            self._routes = Routes(engine, self.life.kept, self._config)
        return self._routes
