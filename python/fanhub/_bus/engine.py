"""A started bus's machinery. Threads hold this and never the Bus, which can therefore be
collected, and close this when it is."""

import asyncio
import contextlib
import dataclasses
import inspect
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable

from fanhub import _core
from fanhub._runtime import sigterm
from fanhub._runtime.callbacks import error_of, is_interrupt
from fanhub._runtime.logs import Logs
from fanhub._runtime.threads import OwnLoop, Pool
from fanhub._runtime.waiting import Steps, run, running_loop

# On close, callbacks have this long to return.
_GRACE_SECONDS = 1.0
# The core needs four seconds at most, unless a name lookup hangs.
_STOP_SECONDS = 5.0


@dataclasses.dataclass(eq=False, slots=True)
class _Awaited:
    result: Awaitable[object]
    owner: object


class BusEngine:
    def __init__(self, settings: _core.bus.Settings, redis: _core.redis.Address | None) -> None:
        self.logs = Logs()
        self.core = _core.bus.Bus(settings, redis, self.logs.core)
        self.pool = Pool(self.logs)
        self.handler_errors = 0
        self.discarded = 0
        self.closed = False
        self.work: dict[object, object] = {}
        """Keeps replies and coroutines until their callbacks return, each with the id of the
        thread, or the task, that runs it."""
        self._closing = False
        self._work_done = _core.Future()
        self._pid = os.getpid()
        self._own_loop: OwnLoop | None = None
        self._on_own_loop: set[object] = set()
        self._own_loop_lock = threading.RLock()
        self._forward_logs()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which may do nothing with the engine."""
        return self._pid != os.getpid()

    def release(self, work: object) -> None:
        self.work.pop(work, None)
        if not self.work and self._closing:
            self._work_done.succeed()

    def call(
        self,
        loop: asyncio.AbstractEventLoop | None,
        owner: object,
        callback: Callable[..., object],
        *args: object,
    ) -> None:
        """Runs a user's callback here, and on `loop` whatever it returns to be awaited. Until that
        is done, `owner` is kept from being collected."""
        try:
            result = callback(*args)
            if inspect.isawaitable(result):
                self._await_on(loop, _Awaited(result, owner))
        except BaseException as error:
            if is_interrupt(error):
                raise
            self._report(error)

    def discard(self, request_id: str) -> None:
        self.discarded += 1
        line = f"the reply to {request_id!r} was dropped, since its listener had left"
        self.logs.write(logging.WARNING, "discarded", line)

    def close(self) -> Steps[None]:
        if self.inherited:
            return
        self._closing = True
        try:
            yield self.core.close(), time.monotonic() + _STOP_SECONDS
            # A callback that closes the bus cannot be waited for.
            here = {threading.get_ident(), running_loop() and asyncio.current_task()} - {None}
            for work in [work for work, runner in self.work.copy().items() if runner in here]:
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
        sigterm.release(self)
        self.pool.close()
        self._leave_own_loop(None)
        self.logs.forward()

    def close_unattended(self) -> None:
        """For a bus that is collected, open at exit, or whose closing was interrupted."""
        run(self.close())

    def _await_on(self, loop: asyncio.AbstractEventLoop | None, work: _Awaited) -> None:
        async def finish() -> None:
            self.work[work] = asyncio.current_task()
            if (error := await error_of(work.result)) is not None:
                self._report(error)

        if loop is None or loop.is_closed():
            with self._own_loop_lock:
                self._own_loop = self._own_loop or OwnLoop(self.logs)
                self._on_own_loop.add(work)
                loop = self._own_loop.loop
        self.work[work] = None
        try:
            future = asyncio.run_coroutine_threadsafe(finish(), loop)
        except RuntimeError:  # The loop has just closed.
            self.release(work)
            raise
        future.add_done_callback(lambda _: self._end(work, cancelled=future.cancelled()))

    def _end(self, work: _Awaited, *, cancelled: bool) -> None:
        if cancelled:
            self.handler_errors += 1
            self.logs.write(logging.WARNING, "cancelled", "a listener's callback was cancelled")
            if inspect.iscoroutine(work.result):
                work.result.close()  # It may never have begun.
        self.release(work)
        self._leave_own_loop(work)

    def _leave_own_loop(self, work: object) -> None:
        """Like a thread of the pool, the loop outlives the bus until its callbacks return."""
        with self._own_loop_lock:
            self._on_own_loop.discard(work)
            if self.closed and self._own_loop and not self._on_own_loop:
                self._own_loop.close()
                self._own_loop = None

    def _report(self, error: BaseException) -> None:
        self.handler_errors += 1
        self.logs.write(logging.ERROR, "handler", "a listener's callback raised", error)

    def _forward_logs(self) -> None:
        self.logs.forward()
        self.pool.when_ready(self.logs.core, self._forward_logs)
