"""Feeds a socket through ASGI sends, on any server."""

import asyncio
import contextlib

from fanhub._asgi.socket import (
    ServeOptions,
    WebSocket,
    is_accepted,
    is_gone,
    receive_messages,
    unless_gone,
)
from fanhub._asgi.sources import CloseFrame, source_for
from fanhub._asgi.transport import Transport
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import seconds_until

# Records between two turns of the event loop.
_BATCH = 512
_MAX_UNSENT_BYTES = 1 << 20
# How long a closing socket may take, when its peer does not read.
_CLOSE_SECONDS = 1.0


class Sender:
    def __init__(self, engine: HubEngine, websocket: WebSocket, serving: ServeOptions) -> None:
        self._engine = engine
        self._websocket = websocket
        self._serving = serving
        self._source = source_for(engine, serving)
        self._transport = Transport(
            getattr(websocket, "_receive", None), getattr(websocket, "_send", None)
        )
        # Records sent so far, or None while there are none to send.
        self._progress: int | None = None

    async def run(self) -> None:
        self._engine.core.count_app_sockets(1)
        try:
            await self._source.open()
            if not is_accepted(self._websocket):
                with unless_gone():
                    await self._websocket.accept(self._serving.subprotocol)
            close_frame = await self._supervise()
        except Exception:
            if is_accepted(self._websocket):
                await self._end((1011, ""))
            raise
        finally:
            self._engine.core.count_app_sockets(-1)
            self._source.close()
        await self._end(close_frame)

    async def _end(self, close_frame: CloseFrame | None) -> None:
        if close_frame:
            with contextlib.suppress(TimeoutError), unless_gone():
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._websocket.close(*close_frame)
        self._transport.hang_up_after(
            _CLOSE_SECONDS if close_frame or self._transport.unsent() else 0
        )

    async def _supervise(self) -> CloseFrame | None:
        """Returns the close frame that is due, or None if the socket has ended."""
        sender = asyncio.create_task(self._send_records())
        listener = asyncio.create_task(receive_messages(self._websocket, self._source.on_message))
        patience = self._engine.settings.peer_timeout / 2
        seen: list[tuple[int | None, int]] = []
        tasks = {sender, listener}
        try:
            while True:
                if (left := seconds_until(self._serving.deadline)) == 0:
                    return 1008, "expired"
                done, _ = await asyncio.wait(
                    tasks,
                    timeout=min(patience, left or patience),
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if listener in done:
                    return listener.result()
                if done and (close_frame := sender.result()):
                    return close_frame
                # A client that has gone may still have messages waiting to be heard.
                tasks -= done
                seen = [*seen[-2:], (self._progress, self._transport.unsent())]
                if not sender.done() and self._progress is not None and seen == [seen[0]] * 3:
                    return 1008, "the client accepts no bytes"
        finally:
            for task in (sender, listener):
                task.cancel()
                task.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _send_records(self) -> CloseFrame | None:
        send = self._websocket.send
        sent = 0
        while not isinstance(batch := await self._source.next(), tuple):
            try:
                for text in batch:
                    self._progress = sent = sent + 1
                    await send({"type": "websocket.send", "text": text})
                    if sent % _BATCH == 0 or len(text) > _MAX_UNSENT_BYTES // _BATCH:
                        await self._pause()
            except Exception as error:
                if not is_gone(error):
                    raise
                self._source.close()
                return None
            self._progress = None
        return batch

    async def _pause(self) -> None:
        await asyncio.sleep(0)
        # A server may buffer without limit instead of making `send` wait.
        while self._transport.unsent() > _MAX_UNSENT_BYTES:
            await asyncio.sleep(0.02)
