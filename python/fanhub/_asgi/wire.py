"""The connection under an ASGI socket. ASGI cannot say how much is unsent, or drop a peer."""

import asyncio
import contextlib
import os
import socket
from typing import Any


class Wire:
    """Found only under uvicorn, where a request's task is a method of the protocol that owns the
    connection. Elsewhere this does nothing."""

    def __init__(self) -> None:
        task = asyncio.current_task()
        frame = getattr(task and task.get_coro(), "cr_frame", None)
        owner = frame.f_locals.get("self") if frame else None
        known = type(owner).__module__.startswith("uvicorn.")
        self._transport: Any = getattr(owner, "transport", None) if known else None
        self._socket: Any = None
        if self._transport and not self._transport.is_closing():
            self._socket = self._transport.get_extra_info("socket")

    def unsent(self) -> int:
        # asyncio's TLS transport forgets its state when it is closed twice.
        with contextlib.suppress(AttributeError):
            if self._socket and self._socket.fileno() >= 0:
                return int(self._transport.get_write_buffer_size())
        return 0

    def hang_up_after(self, seconds: float) -> None:
        """uvicorn waits without end for a stalled peer, and so would never finish shutting down.
        A transport that is already closing may ignore `abort`, so this acts on the socket."""
        if self._socket:
            asyncio.get_running_loop().call_later(seconds, self._hang_up)

    def _hang_up(self) -> None:
        # Once the transport has closed the socket, its number is -1, and dup fails.
        with (
            contextlib.suppress(OSError),
            socket.socket(fileno=os.dup(self._socket.fileno())) as copy,
        ):
            copy.shutdown(socket.SHUT_RDWR)
