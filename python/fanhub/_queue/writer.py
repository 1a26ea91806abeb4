"""The thread that takes a queue's batches and has the user's code write them."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import dataclasses
import inspect
import logging
import sys
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from fanhub import _core
from fanhub._runtime import shutdown
from fanhub._runtime.callbacks import describe, run_callback, running_call
from fanhub._runtime.kernel import Origin
from fanhub._runtime.logs import Logs, log
from fanhub._runtime.threads import new_loop
from fanhub._runtime.waiting import running_loop

_LONGEST_WAIT = 3600.0
_COLLECTION_WAIT = 0.01


class Partial(Exception):
    """Raised by a `process` that tried its items one by one, and did not get them all done."""

    def __init__(self, errors: dict[int, BaseException], untried: int) -> None:
        self.errors = errors
        self.untried = untried


@dataclasses.dataclass
class Hooks:
    name: str
    error: Callable[[Any, BaseException], object] | None = None
    on_retry: Callable[[BaseException], object] | None = None
    tracer: Any = None
    trace_count: int | None = None


class Sink(Protocol):
    _hooks: Hooks

    def process(self, batch: Any) -> object: ...


class Writer:
    """It holds its sink only while it writes, so that a queue can be collected."""

    def __init__(self, sink: Sink, *, keyed: bool) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self.uses_loop = inspect.iscoroutinefunction(sink.process)
        self.last_error: BaseException | None = None
        self.sink: Callable[[], Sink | None] = weakref.ref(sink)
        self._origin = Origin()
        self._keyed = keyed
        self._stopped = False
        self._thread: threading.Thread | None = None
        self._current_call = object()
        self._runner = asyncio.Runner(loop_factory=new_loop)
        self._cycle_count = 0
        self._cycle_start = 0.0

    def start(self, core: _core.Queue, logs: Logs) -> None:
        self._core = core
        self.logs = logs
        thread = threading.Thread(
            target=self._origin.run, args=(self._run,), name="fanhub-queue", daemon=True
        )
        # Late in the exit, no thread can be started.
        with contextlib.suppress(*([RuntimeError] if shutdown.begun else [])):
            thread.start()
            self._thread = thread
        core.open()

    def stop(self) -> None:
        self._stopped = True
        self._core.trigger()

    def is_caller(self) -> bool:
        """Whether this is called from the writing of a batch, which must not wait for the queue."""
        return (
            running_call.get() is self._current_call or threading.current_thread() is self._thread
        )

    def needs_this_loop(self) -> bool:
        """Whether a blocking wait here would keep batches from being written."""
        return self.uses_loop and self.loop is not None and self.loop is running_loop()

    def stand_in(self, sink: Sink, flushed: _core.Future, deadline: float) -> None:
        """At exit there may be no thread. Then the caller writes, until it has its answer."""
        while (self._thread is None or sys.is_finalizing()) and time.monotonic() < deadline:
            if not self._step(sink) and flushed.wait(_COLLECTION_WAIT):
                return

    def _run(self) -> None:
        with contextlib.closing(self._runner):
            while not self._stopped:
                # A queue that is being collected has no sink until it has begun to close.
                sink = self.sink()
                busy = sink is not None and self._step(sink)
                idle = _COLLECTION_WAIT if sink is None else self._core.seconds_to_wait()
                del sink
                self._core.release_discards()
                if not busy:
                    self._core.wait(min(idle, _LONGEST_WAIT))
        self._core.clear()
        # Its traceback holds the batch that failed.
        self.last_error = None

    def _step(self, sink: Sink) -> bool:
        hooks = sink._hooks
        for key in self._core.take_overdue():
            line = f"{hooks.name}: the key {key!r:.200} is still borrowed, and cannot be written"
            self.logs.write(logging.WARNING, "borrowed", line)
        batch = self._core.next_batch(self._keyed)
        if batch is None:
            self._end_cycle(hooks)
            return False
        self._cycle_start = self._cycle_start if self._cycle_count else time.monotonic()
        size = len(batch)
        # A batch that is alone may go to `error`, whatever `process` has done to its own dict.
        spare = batch.copy() if size == 1 else None
        try:
            with _span(hooks, size):
                self._call(sink.process, batch)
        except Partial as part:
            if part.errors:
                self._note_failure(hooks, part.errors[min(part.errors)])
            self._core.succeeded(sorted(part.errors), part.untried)
        except BaseException as error:
            self._note_failure(hooks, error)
            if self._core.failed():
                self._resolve_poison(hooks, spare, error)
        else:
            self._cycle_count += size
            self._core.succeeded([], 0)
        return True

    def _note_failure(self, hooks: Hooks, error: BaseException) -> None:
        self.last_error = error
        self.logs.write(logging.WARNING, "retry", f"{hooks.name} failed, and will retry", error)
        self._call_hook(hooks, "on_retry", error)

    def _resolve_poison(self, hooks: Hooks, batch: Any, error: BaseException) -> None:
        keys = f"{next(iter(batch))!r:.200}"
        reported = self._call_hook(hooks, "error", batch, error)
        if not self._core.resolve_poison(reported, describe(error)[:1000].encode(errors="replace")):
            line = f"{hooks.name}: the key {keys} fails while others succeed; it stays queued"
            self.logs.write(logging.ERROR, "poison", line, error)

    def _call_hook(self, hooks: Hooks, name: str, *arguments: object) -> bool:
        if (hook := getattr(hooks, name)) is None:
            return False
        try:
            self._call(hook, *arguments)
        except BaseException as error:
            self.logs.write(logging.ERROR, name, f"{hooks.name}: {name} raised", error)
            return False
        return True

    def _call(self, function: Callable[..., object], *arguments: object) -> None:
        # Tasks that the call leaves behind inherit the mark, so it is good for this call only.
        token = running_call.set(self._current_call)
        try:
            done = run_callback(self._schedule, function, *arguments)
            while not done.done() and not concurrent.futures.wait([done], timeout=0.1).done:
                if self.loop and self.loop.is_closed():
                    done.cancel()
        finally:
            running_call.reset(token)
            self._current_call = object()
        if done.cancelled():
            raise RuntimeError("the event loop ended during the write")
        if (error := done.result().error) is not None:
            raise error

    def _schedule(self, work: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None] | None:
        self.uses_loop = True
        if self.loop is not None and self.loop.is_running():
            return asyncio.run_coroutine_threadsafe(work, self.loop)
        # On this thread, since at exit no other can be started.
        return self._runner.run(work, context=contextvars.copy_context())

    def _end_cycle(self, hooks: Hooks) -> None:
        count, self._cycle_count = self._cycle_count, 0
        if count and hooks.trace_count is not None and count >= hooks.trace_count:
            seconds = time.monotonic() - self._cycle_start
            log(logging.INFO, f"{hooks.name} wrote {count} items in {seconds:.3f} s")


def _span(hooks: Hooks, size: int) -> contextlib.AbstractContextManager[object]:
    if hooks.tracer is None:
        return contextlib.nullcontext()
    span: contextlib.AbstractContextManager[object] = hooks.tracer.start_as_current_span(
        hooks.name, attributes={"fanhub.batch.size": size}
    )
    return span
