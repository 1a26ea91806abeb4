"""The Python threads that a hub runs users' code on."""

import asyncio
import concurrent.futures
import contextlib
import logging
import threading
import weakref
from collections.abc import Callable

from fanhub import _core
from fanhub._runtime.logs import Logs
from fanhub._runtime.waiting import release_loop, tokens

_IDLE_SECONDS = 10.0


class Pool:
    """Runs a job when its signal is ready. One thread is always spare, so a job that blocks
    delays no other, and threads that have had nothing to do for a while end."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._notifier = _core.PoolNotifier()
        self._jobs: dict[int, weakref.WeakMethod[Callable[[], None]]] = {}
        # A list's append and pop are atomic, and no lock can be left held by a finalizer.
        self._idle: list[None] = []
        self._closed = False
        self.may_wait = threading.Lock()
        """Held by the one job that keeps its thread while it waits for more work."""
        self._add_thread()

    def when_ready(self, signal: _core.Signal, job: Callable[[], None]) -> int:
        """Runs the bound method `job` once, unless its object is gone by then."""
        token = next(tokens)
        self._jobs[token] = weakref.WeakMethod(job)
        signal.watch(self._notifier, token)
        return token

    def forget(self, signal: _core.Signal, token: int) -> None:
        """Undoes `when_ready`, unless the job has begun."""
        signal.unwatch(token)
        self._jobs.pop(token, None)

    def close(self) -> None:
        self._closed = True
        self._notifier.close()

    def _add_thread(self) -> None:
        self._idle.append(None)
        try:
            threading.Thread(target=self._work, name="fanhub-handler", daemon=True).start()
        except RuntimeError:  # The system has no more threads, or the interpreter is exiting.
            self._idle.pop()

    def _work(self) -> None:
        while True:
            # Popping with the GIL held leaves quick jobs to the thread that is already running.
            token = self._notifier.pop()
            if token is not None:
                self._run(token)
            elif self._closed:
                return
            elif not self._notifier.wait(_IDLE_SECONDS):
                self._idle.pop()
                if self._idle:
                    return
                self._idle.append(None)

    def _run(self, token: int) -> None:
        weak = self._jobs.pop(token, None)
        job = weak() if weak else None
        if job is None:
            return
        self._idle.pop()
        if not self._idle and not self._closed:
            self._add_thread()
        try:
            job()
        except BaseException as error:
            self._logs.write(logging.ERROR, "pool", "a callback raised an exception", error)
        self._idle.append(None)


class _LastingExecutor(concurrent.futures.ThreadPoolExecutor):
    """At exit, when executors take no more work, this does it on the caller's thread."""

    def submit[T, **P](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        if threading.main_thread().is_alive():
            return super().submit(function, *args, **kwargs)
        future = concurrent.futures.Future[T]()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def new_loop() -> asyncio.AbstractEventLoop:
    """A loop on which `to_thread` and name lookups work at exit too."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_LastingExecutor(thread_name_prefix="asyncio"))
    return loop


class OwnLoop:
    """An event loop in a thread, for coroutines that have no other. Only `close` ends it."""

    def __init__(self, logs: Logs) -> None:
        self.loop = new_loop()
        self._logs = logs
        self._closed = False
        threading.Thread(target=self._run, name="fanhub-loop", daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed already.
            self.loop.call_soon_threadsafe(self._stop)

    def _stop(self) -> None:
        self._closed = True
        self.loop.stop()

    def _run(self) -> None:
        runner = asyncio.Runner(loop_factory=lambda: self.loop)
        while not self._closed:
            self._survive(runner.get_loop().run_forever)
        self._survive(runner.close)
        release_loop(self.loop)

    def _survive(self, step: Callable[[], None]) -> None:
        try:
            step()
        except BaseException as error:
            self._logs.write(logging.ERROR, "loop", "a task tried to end the event loop", error)
