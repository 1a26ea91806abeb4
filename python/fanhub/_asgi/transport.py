"""The connection under an ASGI request. ASGI cannot say how much is unsent, or drop a peer."""

import asyncio
import contextlib
import os
import socket
from typing import Any

from fanhub import _core

# As for the core's own sockets: a stalled peer pins little, and a slow one shows its progress.
_MAX_UNSENT_IN_KERNEL = 32 << 10
_MAX_WRAPPERS = 200


class Transport:
    """Found only under uvicorn. Elsewhere this does nothing."""

    def __init__(self, receive: object, send: object) -> None:
        self.request = _find_owner(receive, send)
        """The server's own object for the request, under uvicorn and Hypercorn."""
        self._transport: Any = getattr(self.request, "transport", None)
        self._socket: Any = None
        if self._transport and not self._transport.is_closing():
            self._socket = self._transport.get_extra_info("socket")
            _core.limit_unsent(self._socket.fileno(), _MAX_UNSENT_IN_KERNEL)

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


def _find_owner(receive: object, send: object) -> object:
    """`receive` and `send` are methods of an object of the server's, inside whatever closures and
    objects middleware has wrapped them in."""
    wrappers = [receive, send]
    for _, wrapper in zip(range(_MAX_WRAPPERS), wrappers, strict=False):
        owner = getattr(wrapper, "__self__", None)
        if type(owner).__module__.startswith(("uvicorn.protocols.", "hypercorn.protocol.")):
            return owner
        inside = list(getattr(owner, "__dict__", {}).values())
        for cell in getattr(wrapper, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # An empty cell.
                inside.append(cell.cell_contents)
        wrappers += filter(callable, inside)
    return None
