"""The connection under an ASGI socket. ASGI cannot say how much is unsent, or drop a peer."""

import asyncio
import contextlib
import os
import socket
from typing import Any

# As for the core's own sockets: a stalled peer pins little, and a slow one shows its progress.
_MAX_UNSENT_IN_KERNEL = 32 << 10
_MAX_WRAPPERS = 200
# Linux's number. Portable builds of Python, such as uv's, lack the name.
_TCP_NOTSENT_LOWAT = 25


class Transport:
    """Found only under uvicorn. Elsewhere this does nothing."""

    def __init__(self, websocket: object) -> None:
        self._transport = _find_transport(websocket)
        self._socket: Any = None
        if self._transport and not self._transport.is_closing():
            self._socket = self._transport.get_extra_info("socket")
            with contextlib.suppress(OSError):  # A Unix socket has no such option.
                self._socket.setsockopt(
                    socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MAX_UNSENT_IN_KERNEL
                )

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


def _find_transport(websocket: object) -> Any:
    """The socket's `receive` and `send` are methods of uvicorn's protocol, inside whatever
    closures and objects middleware has wrapped them in."""
    wrappers = [getattr(websocket, name, None) for name in ("_receive", "_send")]
    for _, wrapper in zip(range(_MAX_WRAPPERS), wrappers, strict=False):
        owner = getattr(wrapper, "__self__", None)
        if type(owner).__module__.startswith("uvicorn.protocols."):
            return getattr(owner, "transport", None)
        inside = list(getattr(owner, "__dict__", {}).values())
        for cell in getattr(wrapper, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # An empty cell.
                inside.append(cell.cell_contents)
        wrappers += filter(callable, inside)
    return None
