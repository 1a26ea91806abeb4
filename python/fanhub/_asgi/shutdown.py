"""Finds out that an ASGI server has begun to shut down. It waits for every response before it ends
the app's lifespan, and ASGI has no message that says so."""

import asyncio
import signal
from typing import Any


class _Watcher:
    """Stands among uvicorn's connections, for all of its event streams."""

    def __init__(self) -> None:
        self.shutting_down = asyncio.Event()
        self.streams = 0

    def shutdown(self) -> None:
        self.shutting_down.set()

    def retire(self, within: float) -> None:
        """The streams go on for as long as the server answers requests."""


_watchers: dict[int, _Watcher] = {}
"""By the id of each uvicorn's set of connections."""


async def await_shutdown(request: Any) -> None:
    """`request` is the server's own object. Under a server that is not known, this never ends."""
    if terminated := getattr(getattr(request, "context", None), "terminated", None):
        await terminated.wait()  # Hypercorn's.
    elif protocol := getattr(getattr(request, "on_response", None), "__self__", None):
        await _await_uvicorn(protocol.connections)
    else:
        await asyncio.Future()


async def _await_uvicorn(connections: set[Any]) -> None:
    # A request that was under way at the signal may come here after connections have been told.
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if server and getattr(server, "should_exit", False):
        await asyncio.sleep(getattr(server.config, "timeout_lame_duck", 0))
        return
    watcher = _watchers.setdefault(id(connections), _Watcher())
    watcher.streams += 1
    connections.add(watcher)
    try:
        await watcher.shutting_down.wait()
    finally:
        watcher.streams -= 1
        if not watcher.streams:
            connections.discard(_watchers.pop(id(connections)))
