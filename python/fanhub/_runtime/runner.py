"""Where a hub or a bus runs users' callbacks."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from fanhub._errors import ClosedError
from fanhub._runtime.callbacks import Outcome, run_callback
from fanhub._runtime.logs import Logs
from fanhub._runtime.threads import OwnLoop, Pool

Loop = asyncio.AbstractEventLoop


class Runner:
    """A pool of threads for plain functions, and for coroutines that have no event loop, one of its
    own. It also forwards the core's log lines."""

    def __init__(
        self, logs: Logs, count_error: Callable[[], None], home_loop: Loop | None = None
    ) -> None:
        self.pool = Pool(logs)
        self.home_loop = home_loop
        self.count_error = count_error
        self._logs = logs
        self._own_loop: OwnLoop | None = None
        self._lock = threading.RLock()
        self._closed = self._cancelled = False
        self._awaited: set[object] = set()
        self._forward_logs()

    def call(
        self, loop: Loop | None, function: Callable[..., object], *arguments: object
    ) -> Future[Outcome]:
        """As `run_callback`, with a coroutine awaited on `self.loop(loop)`."""

        def schedule(work: Coroutine[Any, Any, None]) -> Future[None]:
            with self._lock:
                scheduled = asyncio.run_coroutine_threadsafe(work, self.loop(loop))
                self._awaited.add(scheduled)
            scheduled.add_done_callback(self._forget)
            return scheduled

        return run_callback(schedule, function, *arguments)

    def loop(self, preferred: Loop | None) -> Loop:
        for loop in (preferred, self.home_loop):
            if loop and not loop.is_closed():
                return loop
        return self.own_loop()

    def own_loop(self) -> Loop:
        with self._lock:
            if self._cancelled:
                raise ClosedError("the hub is closed")
            self._own_loop = self._own_loop or OwnLoop(self._logs)
            return self._own_loop.loop

    def is_own_loop(self, loop: Loop | None) -> bool:
        return self._own_loop is not None and loop is self._own_loop.loop

    def report(self, culprit: str, error: BaseException) -> None:
        self.count_error()
        self._logs.write(logging.ERROR, culprit, f"{culprit} raised an exception", error)

    def close(self, *, cancel: bool) -> None:
        """Without `cancel`, its own loop goes on until the calls on it have ended."""
        self._closed, self._cancelled = True, cancel
        self.pool.close()
        self._forget(None)

    def _forget(self, call: object) -> None:
        with self._lock:
            self._awaited.discard(call)
            if self._own_loop and self._closed and (self._cancelled or not self._awaited):
                self._own_loop.close()
                self._own_loop = self._own_loop if self._cancelled else None

    def _forward_logs(self) -> None:
        self._logs.forward()
        self.pool.when_ready(self._logs.core, self._forward_logs)
