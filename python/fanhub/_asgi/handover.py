"""Moves a socket from uvicorn to the core, and stands in for uvicorn towards the app."""

import asyncio
import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterator
from typing import Any

from fanhub import _core
from fanhub._asgi.socket import Message, Receive, Send, ServeOptions, call
from fanhub._asgi.target import shorten_target
from fanhub._errors import ClosedError, InvalidValueError
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import ready, result_of, run_async, seconds_until

EXTENSION = "fanhub.handover"

_HEADER_BREAK = re.compile(rb"[\r\n\0]")
_MAX_REASON_BYTES = 123
_STAYS_OPEN = "ws.close() does not close a detached socket; give it a name, and unsubscribe that"


@dataclasses.dataclass(frozen=True)
class _Adopted:
    """Stands among uvicorn's connections for all the sockets that it has handed to one hub."""

    engine: HubEngine
    connections: set[Any] = dataclasses.field(compare=False)

    def server(self) -> _core.Server:
        self.connections.add(self)
        if id(self.connections) not in self.engine.adopted:
            self.engine.adopted[id(self.connections)] = _core.Server(self.engine.core)
        return self.engine.adopted[id(self.connections)]

    def shutdown(self) -> None:
        if server := self.engine.adopted.pop(id(self.connections), None):
            server.close()
        self.connections.discard(self)

    def retire(self, within: float) -> None:
        """A WebSocket has no way to ask its client to move before it is closed."""


class Handover:
    """One request's `receive` and `send`. They are uvicorn's until an accept that `arranged` has
    announced; from then on they reach the socket in the core."""

    def __init__(
        self,
        transport: asyncio.Transport,
        connections: set[Any],
        max_message_bytes: int,
        scope: Message,
        receive: Receive,
        send: Send,
    ) -> None:
        shorten_target(scope)
        self._transport = transport
        self._connections = connections
        self._max_message_bytes = max_message_bytes
        self._headers = dict(scope["headers"])
        self._receive = receive
        self._send = send
        self._arranged: tuple[HubEngine, ServeOptions] | None = None
        self._socket: _core.AdoptedSocket | None = None
        self._engine: HubEngine | None = None
        self._gap_task: asyncio.Task[None] | None = None
        self.taken = False
        self.settled = asyncio.Event()
        """Set once the accept has been dealt with."""

    @contextlib.contextmanager
    def arranged(self, engine: HubEngine, serving: ServeOptions) -> Iterator[None]:
        self._arranged, self._engine = (engine, serving), engine
        try:
            yield
            if (task := self._gap_task) and task.done() and not task.cancelled():
                task.result()
        except Exception:
            self.finish(1011)
            raise
        finally:
            self._arranged = None
            if self._gap_task:
                self._gap_task.cancel()
            if self._socket:
                self._socket.leave()

    def finish(self, code: int) -> None:
        """The app has returned. A socket that was not detached ends with it."""
        if self._socket:
            self._socket.close(code, "")

    async def receive(self) -> Message:
        if self._socket is None:
            return await self._receive()
        while True:
            event = self._socket.take()
            if event is None:
                await ready(self._socket.channel)
            elif isinstance(event, tuple):
                return {"type": "websocket.disconnect", "code": event[0], "reason": event[1]}
            elif isinstance(event, _core.Gap):
                # In a task, since `on_gap` may wait for a message from the client.
                self._gap_task = asyncio.create_task(self._pass_gap(self._socket, event))
            else:
                return {
                    "type": "websocket.receive",
                    "text" if isinstance(event, str) else "bytes": event,
                }

    async def send(self, message: Message) -> None:
        if not self.taken:
            if message["type"] == "websocket.accept" and self._arranged:
                try:
                    await self._hand_over(*self._arranged, message)
                finally:
                    self.settled.set()
            else:
                await self._send(message)
        elif self._socket is None:
            if message["type"] != "websocket.close":
                raise ConnectionResetError("the socket is detached, or its client has gone")
            if self._engine:
                self._engine.logs.write(logging.WARNING, "detached", _STAYS_OPEN)
        elif message["type"] == "websocket.close":
            reason = (message.get("reason") or "").encode()[:_MAX_REASON_BYTES]
            self._socket.close(message.get("code", 1000), reason.decode(errors="ignore"))
        else:
            data = message.get("bytes")
            sent = self._socket.send(message["text"] if data is None else data, data is not None)
            try:
                await run_async(result_of(sent))
            except ClosedError:
                raise ConnectionResetError("the socket is closed") from None

    async def _pass_gap(self, adopted_socket: _core.AdoptedSocket, gap: _core.Gap) -> None:
        try:
            if self._arranged and (on_gap := self._arranged[1].on_gap):
                await call(on_gap, self._arranged[0].gap(gap))
        except Exception:
            self.finish(1011)
            raise
        adopted_socket.pass_gap()

    async def _hand_over(self, engine: HubEngine, serving: ServeOptions, accept: Message) -> None:
        headers = [(bytes(name), bytes(value)) for name, value in accept.get("headers") or ()]
        if accept.get("subprotocol"):
            headers.append((b"Sec-WebSocket-Protocol", accept["subprotocol"].encode()))
        if any(_HEADER_BREAK.search(name + value) for name, value in headers):
            raise InvalidValueError("a header of the handshake's answer has a line break")
        if self._transport.is_closing():
            self.taken = True
            return

        adopted_socket = None if serving.detach else _core.AdoptedSocket(engine.core)
        adopted = _core.adopt(
            _Adopted(engine, self._connections).server(),
            self._transport.get_extra_info("socket").fileno(),
            serving.purpose,
            key=self._headers.get(b"sec-websocket-key", b""),
            version=self._headers.get(b"sec-websocket-version", b""),
            headers=headers,
            lifetime=seconds_until(serving.deadline),
            adopted_socket=adopted_socket,
            tell_gaps=serving.on_gap is not None,
            max_message_bytes=self._max_message_bytes,
        )
        # The core has its own descriptor, so this closes only uvicorn's, and sends nothing.
        self._transport.abort()
        self._socket, self.taken = adopted_socket, True
        await run_async(result_of(adopted))
