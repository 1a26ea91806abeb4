"""How hubs and buses start."""

import contextlib
import os
import threading
from collections.abc import AsyncIterator
from typing import Protocol, Self

from fanhub._runtime.closing import Closing
from fanhub._runtime.waiting import Steps, run_async

# Held briefly, and never across a wait. Reentrant, since a collection can close a hub anywhere.
lock = threading.RLock()


def _renew_lock() -> None:
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class _Life(Protocol):
    def start(self) -> Steps[object]: ...
    def reopen(self) -> None: ...


class Starting(Closing):
    _life: _Life

    def start(self) -> Self:
        raise NotImplementedError

    async def start_async(self) -> Self:
        """As `start`, without blocking the event loop."""
        await run_async(self._life.start())
        return self

    def __enter__(self) -> Self:
        return self.start()

    async def __aenter__(self) -> Self:
        return await self.start_async()

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Runs this for the life of an ASGI app: `FastAPI(lifespan=hub.lifespan)`.

        Unlike `start`, it starts afresh after a close, so tests may run an app many times.
        """
        self._life.reopen()
        async with self:
            yield
