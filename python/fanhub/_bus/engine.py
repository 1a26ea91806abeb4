"""A started bus's machinery."""

import asyncio
import contextlib
import contextvars
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from fanhub import _core
from fanhub._errors import ClosedError
from fanhub._options.location import Location
from fanhub._runtime import shutdown, sigterm
from fanhub._runtime.access import Access
from fanhub._runtime.callbacks import Outcome
from fanhub._runtime.lifecycle import ConnectedEngine
from fanhub._runtime.runner import Runner
from fanhub._runtime.waiting import Steps, result_of

# On close, callbacks have this long to return.
_GRACE_SECONDS = 1.0
# The core needs four seconds at most, unless a name lookup hangs.
_STOP_SECONDS = 5.0


_calling: contextvars.ContextVar[object] = contextvars.ContextVar("fanhub_bus_call", default=None)


class BusEngine(ConnectedEngine):
    def __init__(self, settings: _core.bus.Settings, redis: Location) -> None:
        super().__init__()
        self._access = Access(redis)
        self.core = _core.bus.Bus(settings, self._access.address, self.logs.core)
        self.handler_errors = 0
        self.runner = Runner(self.logs, self._count_error)
        self.discarded = 0
        self.work: dict[object, object] = {}
        """Keeps replies and calls until their callbacks return. A reply has the id of the thread
        that runs its callbacks, and a call has the bus, which must not be collected meanwhile."""
        self._closing = False
        self._work_done = _core.Future()
        sigterm.protect(shutdown.buses, self)

    def open(self) -> Steps[None]:
        return result_of(self.core.open())

    def raise_if_failed(self) -> None:
        if self._closing:
            raise ClosedError("the bus is closed")

    def release(self, work: object) -> None:
        self.work.pop(work, None)
        if not self.work and self._closing:
            self._work_done.succeed()

    def _count_error(self) -> None:
        self.handler_errors += 1

    def call(
        self,
        loop: asyncio.AbstractEventLoop | None,
        owner: object,
        callback: Callable[..., object],
        *args: object,
    ) -> None:
        """Runs a user's callback here, and on `loop` whatever it returns to be awaited. Until that
        is done, `owner` is kept from being collected."""
        call = object()

        def end(done: Future[Outcome]) -> None:
            if done.cancelled():
                self.runner.count_error()
                self.logs.write(logging.WARNING, "cancelled", "a listener's callback was cancelled")
            elif (error := done.result().error) is not None:
                self.runner.report("a listener's callback", error)
            self.release(call)

        token = _calling.set(call)
        try:
            done = self.runner.call(loop, callback, *args)
        finally:
            _calling.reset(token)
        self.work[call] = owner
        done.add_done_callback(end)

    def discard(self, request_id: str) -> None:
        self.discarded += 1
        line = f"the reply to {request_id!r} was dropped, since its listener had left"
        self.logs.write(logging.WARNING, "discarded", line)

    def close(self, *, blocking: bool) -> Steps[None]:
        if self.inherited:
            return
        self._closing = True
        try:
            yield self.core.close(), time.monotonic() + _STOP_SECONDS
            # A callback that closes the bus cannot be waited for.
            for work, runner in self.work.copy().items():
                if runner == threading.get_ident() or work is _calling.get():
                    self.release(work)
            if self.work:
                yield self._work_done, time.monotonic() + _GRACE_SECONDS
        except BaseException:
            # The caller has left, but requests have yet to end, and they need the pool for that.
            with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
                threading.Thread(
                    target=self.close_unattended, name="fanhub-close", daemon=True
                ).start()
            raise
        self.closed = True
        self._access.close()
        sigterm.release(self)
        self.runner.close(cancel=False)
        self.logs.forward()
