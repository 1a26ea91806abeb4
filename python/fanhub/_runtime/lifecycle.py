"""How hubs, queues and buses start and close."""

import contextlib
import os
import threading
import weakref
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from fanhub._errors import ClosedError, Error
from fanhub._runtime.closing import Closing
from fanhub._runtime.logs import Logs
from fanhub._runtime.waiting import Steps, run, run_async

# Held briefly, and never across a wait. Reentrant, since a collection can close a hub anywhere.
lock = threading.RLock()


def _renew_lock() -> None:
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class Engine:
    """The machinery of something that has started. Threads hold this and never its owner, which can
    therefore be collected."""

    def __init__(self) -> None:
        self.logs = Logs()
        self.closed = False
        self._pid = os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which may do nothing with the engine."""
        return self._pid != os.getpid()


class ConnectedEngine(Engine):
    """That of a hub or a bus, whose start waits for a server."""

    def open(self) -> Steps[None]:
        """Every caller of `start` runs this, until one has succeeded."""
        raise NotImplementedError

    def raise_if_failed(self) -> None:
        pass

    def close(self, *, blocking: bool) -> Steps[None]:
        """`blocking` says that the caller's event loop, if it has one, stands still meanwhile."""
        raise NotImplementedError

    def close_unattended(self) -> None:
        """For one whose owner is collected, or is open at exit."""
        run(self.close(blocking=True))


class Lifecycle[E: Engine]:
    """Not started, running, closed. The engine is made on first use, so that something made before
    a fork works in the child."""

    def __init__(self, name: str) -> None:
        self.closed = False
        self.engine: E | None = None
        """Set from the first attempt to start."""
        self.running: E | None = None
        """Set from the end of a successful start until it has closed."""
        self._name = name
        self._own_lock = threading.RLock()

    @property
    def _lock(self) -> contextlib.AbstractContextManager[object]:
        """A queue's is its own, since `__del__` takes it, on any thread and at any moment."""
        return self._own_lock

    @property
    def state(self) -> str:
        return "closed" if self.closed else "running" if self.running else "not started"

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(f"{self._name} is closed")

    def engine_from(self, make: Callable[[], E]) -> E:
        """Calls `make` unless there is an engine."""
        with self._lock:
            self.require_open()
            self.engine = self.engine or make()
            return self.engine

    def mark_closed(self) -> bool:
        """Returns whether it was open."""
        with self._lock:
            was_open, self.closed = not self.closed, True
        return was_open


class ConnectedLifecycle[C: ConnectedEngine](Lifecycle[C]):
    """Only its hub or bus holds this. The engine is closed when the two are collected."""

    def __init__(self, name: str, make: Callable[[], C]) -> None:
        super().__init__(name)
        self._make = make
        self._finalizer: weakref.finalize[[], ConnectedLifecycle[C]] | None = None

    @property
    def _lock(self) -> contextlib.AbstractContextManager[object]:
        return lock

    def start(self) -> Steps[C]:
        if (engine := self.running) and not engine.inherited:
            engine.raise_if_failed()
            return engine
        engine = self.engine_from(self._make_engine)
        try:
            yield from self._open(engine)
        except Error as error:
            if engine.inherited or self.closed:
                raise
            if engine is not self.engine and isinstance(error, ClosedError):
                # Another caller's start has just failed, and taken this engine with it.
                return (yield from self.start())
            self._forget(engine)
            yield from engine.close(blocking=False)
            raise
        with lock:
            self.require_open()
            if engine is self.engine:
                self.running = engine
        return engine

    def close(self, *, blocking: bool) -> Steps[None]:
        self.mark_closed()
        if engine := self.engine:
            try:
                # Until this is done it still runs, so that a hub's handlers can publish.
                yield from engine.close(blocking=blocking)
            finally:
                if engine.closed and self.running is engine:
                    self.running = None

    def reopen(self) -> None:
        """Lets a closed one start afresh."""
        with lock:
            if self.closed:
                self._forget(self.engine)
                self.closed = False

    def _open(self, engine: C) -> Steps[None]:
        return engine.open()

    def _make_engine(self) -> C:
        engine = self._make()
        self._finalizer = weakref.finalize(self, engine.close_unattended)
        self._finalizer.atexit = False
        return engine

    def _forget(self, engine: C | None) -> None:
        with lock:
            if self.engine is engine and self._finalizer:
                self._finalizer.detach()
                self.engine = self.running = None


class Starting(Closing):
    """The methods that a hub and a bus share."""

    _life: ConnectedLifecycle[Any]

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

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._life.close(blocking=blocking)
