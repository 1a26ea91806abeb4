"""Sends a reply of the core's to an HTTP client of an ASGI app."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from fanhub._asgi.gateway import Reply
from fanhub._asgi.shutdown import await_shutdown
from fanhub._asgi.socket import Receive, Send
from fanhub._asgi.transport import Transport

type Asking = contextlib.AbstractAsyncContextManager[Reply]

_CHUNK_BYTES = 256 << 10
# How long the end of a response may take, when its peer does not read.
_END_SECONDS = 1.0


async def respond(asking: Asking, receive: Receive, send: Send, patience: float) -> None:
    """Returns when the reply has ended, the client has gone or has taken nothing for `patience`
    seconds, or, for an event stream, the server begins to shut down."""
    await _first_of(_send_reply(asking, receive, send, patience), _await_disconnect(receive))


async def _first_of(*rivals: Coroutine[Any, Any, None]) -> None:
    """Runs them until one ends, and cancels the others."""
    tasks = [asyncio.create_task(rival) for rival in rivals]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


async def _await_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _send_reply(asking: Asking, receive: Receive, send: Send, patience: float) -> None:
    async def send_part(body: bytes) -> None:
        async with asyncio.timeout(patience):
            await send({"type": "http.response.body", "body": body, "more_body": bool(body)})

    async def send_body() -> None:
        while part := await reply.body.read(_CHUNK_BYTES):
            await send_part(part)

    async def end_at_shutdown(transport: Transport) -> None:
        await await_shutdown(transport.request)
        transport.hang_up_after(_END_SECONDS)

    try:
        async with asking as reply:
            start = {"status": reply.status, "headers": reply.headers}
            await send({"type": "http.response.start", **start})
            if (b"content-type", b"text/event-stream") in reply.headers:
                await _first_of(send_body(), end_at_shutdown(Transport(receive, send)))
            else:
                await send_body()
        await send_part(b"")
    except TimeoutError:
        Transport(receive, send).hang_up_after(0)
        # The server then reports the client as gone, which cancels this.
        await asyncio.sleep(_END_SECONDS)
    except OSError:  # By ASGI's rule, that is what sending to a client that has gone raises.
        pass
