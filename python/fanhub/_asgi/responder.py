"""Sends a reply of the core's to an HTTP client of an ASGI app."""

import asyncio
import contextlib
from collections.abc import Awaitable

from fanhub._asgi.gateway import Reply
from fanhub._asgi.shutdown import await_shutdown
from fanhub._asgi.socket import Receive, Send
from fanhub._asgi.transport import Transport

_CHUNK_BYTES = 256 << 10
# How long the end of a response may take, when its peer does not read.
_END_SECONDS = 1.0


class Responder:
    """For one request. A client that takes nothing for `patience` seconds is dropped."""

    def __init__(self, receive: Receive, send: Send, patience: float) -> None:
        self._receive = receive
        self._send = send
        self._patience = patience

    async def respond(self, asking: contextlib.AbstractAsyncContextManager[Reply]) -> None:
        """Returns when the reply has ended, or the client has gone. An event stream also ends when
        the server begins to shut down."""
        gone = asyncio.create_task(self._await_disconnect())
        try:
            async with contextlib.AsyncExitStack() as stack:
                reply = await _unless(asyncio.shield(gone), stack.enter_async_context(asking))
                # Middleware takes a request with no response for a fault, so this has nginx's code.
                reply = reply or Reply.refusal(499, "the client has gone")
                start = {"status": reply.status, "headers": reply.headers}
                await self._send({"type": "http.response.start", **start})
                await _unless(asyncio.shield(gone), self._send_body(reply))
        except TimeoutError:
            Transport(self._receive, self._send).hang_up_after(0)
            await asyncio.wait([gone], timeout=_END_SECONDS)
        except OSError:  # By ASGI's rule, that is what sending to a client that has gone raises.
            pass
        finally:
            gone.cancel()

    async def _await_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _send_body(self, reply: Reply) -> None:
        if (b"content-type", b"text/event-stream") in reply.headers:
            await _unless(self._await_shutdown(), self._send_events(reply.body))
        else:
            while part := await reply.body.read(_CHUNK_BYTES):
                await self._send_part(part)
        await self._send_part(b"")

    async def _send_events(self, body: asyncio.StreamReader) -> None:
        """Only whole events are sent, so that a shutdown cuts none in two."""
        held = bytearray()
        while part := await body.read(_CHUNK_BYTES):
            held += part
            if (end := held.rfind(b"\n\n", -len(part) - 1)) >= 0:
                await self._send_part(bytes(held[: end + 2]))
                del held[: end + 2]
        if held:
            await self._send_part(bytes(held))

    async def _send_part(self, body: bytes) -> None:
        """An empty one is the last."""
        async with asyncio.timeout(self._patience):
            await self._send({"type": "http.response.body", "body": body, "more_body": bool(body)})

    async def _await_shutdown(self) -> None:
        transport = Transport(self._receive, self._send)
        await await_shutdown(transport.request)
        transport.hang_up_after(_END_SECONDS)


async def _unless[T](stop: Awaitable[None], work: Awaitable[T]) -> T | None:
    """The result of the work, or None if `stop` comes first. Whichever is left is cancelled."""
    stopping, working = asyncio.ensure_future(stop), asyncio.ensure_future(work)
    try:
        await asyncio.wait([stopping, working], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        working.cancel()
        await asyncio.wait([stopping, working])
    if not stopping.cancelled():
        stopping.result()
    return None if working.cancelled() else working.result()
