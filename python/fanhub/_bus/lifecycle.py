"""When a bus starts and stops."""

import weakref

from fanhub import _core
from fanhub._bus.engine import BusEngine
from fanhub._errors import ClosedError, ConnectError
from fanhub._runtime import shutdown, sigterm, starting
from fanhub._runtime.waiting import Steps, result_of


class Lifecycle:
    """Only its Bus holds this, so the two go together, and the engine is closed when they do."""

    def __init__(self, settings: _core.bus.Settings, redis: _core.redis.Address | None) -> None:
        self.settings = settings
        self.closed = False
        self.running: BusEngine | None = None
        """Set from the end of a successful start until the bus is closed."""
        self._redis = redis
        self._engine: BusEngine | None = None
        self._finalizer: weakref.finalize[[], Lifecycle] | None = None

    def start(self) -> Steps[BusEngine]:
        if self.running and not self.running.inherited:
            return self.running
        with starting.lock:
            if self.closed:
                raise ClosedError("the bus is closed")
            if self._engine is None:
                self._engine = BusEngine(self.settings, self._redis)
                self._finalizer = weakref.finalize(self, self._engine.close_unattended)
                self._finalizer.atexit = False
                shutdown.track(shutdown.buses, self._engine)
                sigterm.protect(self._engine)
            engine = self._engine
            opening = engine.core.open()
        try:
            yield from result_of(opening)
        except ConnectError:
            self._forget(engine)
            yield from engine.close()
            raise
        except ClosedError:
            # Another caller's start has just failed, and taken this engine with it.
            return (yield from self.start())
        with starting.lock:
            if self._engine is engine and not self.closed:
                self.running = engine
        return engine

    def close(self) -> Steps[None]:
        with starting.lock:
            self.closed = True
            self.running = None
            engine = self._engine
        if engine:
            yield from engine.close()

    def reopen(self) -> None:
        """Lets a closed bus start afresh."""
        with starting.lock:
            if self.closed:
                self._forget(self._engine)
                self.closed = False

    def _forget(self, engine: BusEngine | None) -> None:
        with starting.lock:
            if self._engine is engine and self._finalizer:
                self._finalizer.detach()
                self._engine = self.running = None
