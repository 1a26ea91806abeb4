"""DeferredQueue."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import os
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from fanhub import _core
from fanhub._errors import ClosedError, DeadlockError, FlushError, InvalidTypeError, QueueFull
from fanhub._notebook import html
from fanhub._options import checks
from fanhub._queue.borrowers import Borrowers
from fanhub._queue.writer import Hooks, Writer
from fanhub._runtime import shutdown, sigterm
from fanhub._runtime.callbacks import describe
from fanhub._runtime.logs import log
from fanhub._runtime.waiting import Steps, run, run_async

T = TypeVar("T")
Key: TypeAlias = str | int | bytes | tuple[Any, ...]

_FULL_SECONDS = 15.0
_CLOSE_SECONDS = 30.0


_would_wait = contextvars.ContextVar("fanhub_would_wait", default=False)


class _WouldWait(Exception):
    """Takes an `_async` call out of the core, to wait for room on its event loop."""


class Feeder(Protocol):
    """A pipe. It stops reading before its queue closes, and acknowledges afterwards."""

    def pause(self) -> Steps[None]: ...
    def stop_consumer(self) -> Steps[None]: ...


class DeferredQueue(_core.QueueBase):
    """Merges writes by key, and hands them to `finish` in batches.

    Making one starts nothing; its first use does. It closes, and writes what is left, at exit and
    when it is no longer referenced. Keys are str, int, bytes, or tuples of them.

    Args:
        finish: Writes a dict of keys and values; `def` or `async def`. It gets one call at a
            time, and must be atomic or idempotent, since a batch that fails is tried again. A
            subclass may define `process` instead.
        period: Seconds between cycles of writing.
        batch_size: The most items in one call of `finish`.
        max_entities: With this many keys queued, new ones wait for room.
        wait_for_busy: Seconds that a borrow may hold up a write before that is logged.
        give_up_after: Seconds for which a row must fail, while others succeed, to be poison.
        error: Called as `error(batch, exception)` with a row that is poison. Without it, such a
            row stays queued, and is logged.
        on_retry: Called with the exception of each failed batch.
        overflow: Called with the number of keys when a new one finds the queue full.
        name: For logs and spans.
        tracer: An OpenTelemetry tracer, for a span per batch.
        trace_count: A cycle that writes this many items is logged, at INFO.
    """

    def __init__(
        self,
        finish: Callable[[dict[Any, Any]], object] | None = None,
        *,
        period: float = 10.0,
        batch_size: int = 5000,
        max_entities: int = 10_000_000,
        wait_for_busy: float = 3.0,
        give_up_after: float = 300.0,
        error: Callable[[dict[Any, Any], BaseException], object] | None = None,
        on_retry: Callable[[BaseException], object] | None = None,
        overflow: Callable[[int], object] | None = None,
        name: str | None = None,
        tracer: Any = None,
        trace_count: int = 1000,
    ) -> None:
        hooks = {"finish": finish, "error": error, "on_retry": on_retry, "overflow": overflow}
        for option, hook in hooks.items():
            checks.function(option, hook)
        if finish is None and type(self).process is DeferredQueue.process:
            raise InvalidTypeError("give a finish function, or define process in a subclass")
        if tracer is not None and not hasattr(tracer, "start_as_current_span"):
            raise checks.wrong_type("tracer", "an OpenTelemetry tracer", tracer)
        self.name = checks.optional_text("name", name) or type(self).__name__
        self._finish = finish
        self._overflow = overflow
        self._wait_for_busy = checks.duration("wait_for_busy", wait_for_busy, 0)
        trace_count = checks.integer("trace_count", trace_count, 0)
        self._hooks = Hooks(self.name, error, on_retry, tracer, trace_count)
        self._limits: dict[str, Any] = {
            "period": checks.duration("period", period, 0.001),
            "batch_size": checks.integer("batch_size", batch_size, 1),
            "max_keys": checks.integer("max_entities", max_entities, 1),
            "wait_for_busy": self._wait_for_busy,
            "give_up_after": checks.duration("give_up_after", give_up_after, 0),
        }
        self._borrowers = Borrowers()
        self._feeders: weakref.WeakSet[Feeder] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._closed = self._sealed = False
        self._pid: int | None = None
        # The core is made at the start, so that a queue made before a fork works in the child.
        self._writer = Writer(self, keyed=True)
        self._writer.uses_loop |= any(map(inspect.iscoroutinefunction, (finish, error, on_retry)))

    def process(self, batch: dict[Any, Any]) -> object:
        """Writes one batch. Subclasses may define it, `def` or `async def`."""
        assert self._finish is not None
        return self._finish(batch)

    def __repr__(self) -> str:
        return f"<fanhub.DeferredQueue {self.name!r}{' (closed)' if self._closed else ''}>"

    def _repr_html_(self) -> str:
        stats = self.stats() if self._pid in (None, os.getpid()) else {}
        facts = {
            "name": self.name,
            "period": f"{self._limits['period']:g} s",
            "keys queued": stats.get("count"),
            "items written": stats.get("written"),
            "batches": stats.get("times"),
            "failures": stats.get("failures"),
            "poisoned": stats.get("poisoned") or None,
            "last error": self._writer.last_error and repr(self._writer.last_error),
        }
        state = "closed" if self._closed else "running" if self._pid else "not started"
        return html.card("DeferredQueue", state, facts)

    def __len__(self) -> int:
        """The number of keys that have something unwritten."""
        return len(self._core) if self._pid else 0

    def __bool__(self) -> bool:
        return True

    def stats(self) -> dict[str, int]:
        """`count`: keys queued. `speed`: items a second, in the last batch. `times`: batches
        written. `written`, `failures`, `poisoned`: items, failed calls, and poison that left."""
        return (self._core if self._pid else self._new_core()).stats()

    # Queueing. `put`, `try_add` and `increment` are inherited from the core.

    async def put_async(self, key: Key, value: object) -> None:
        """As `put`, but a full queue does not block the event loop."""
        await self._unblocked(self.put, key, value)

    async def try_add_async(self, key: Key, value: object) -> bool:
        """As `try_add`, but a full queue does not block the event loop."""
        return await self._unblocked(self.try_add, key, value)

    async def increment_async(self, key: Key, by: Any = 1) -> None:
        """As `increment`, but a full queue does not block the event loop."""
        await self._unblocked(self.increment, key, by)

    @contextlib.contextmanager
    def borrow(self, key: Key, factory: Callable[[Any], T]) -> Iterator[T]:
        """Lends the key's queued object, or `factory(key)`, to be changed in place.

        It is not written while it is out. Borrowers of one key share the object, so threads that
        change it need a lock of their own.
        """
        value, loan = self._take(key, factory)
        try:
            yield value
        finally:
            self._core.give_back(loan)

    @contextlib.asynccontextmanager
    async def borrow_async(self, key: Key, factory: Callable[[Any], T]) -> AsyncIterator[T]:
        """As `borrow`, but a full queue does not block the event loop."""
        value, loan = await self._unblocked(self._take, key, factory)
        try:
            yield value
        finally:
            self._core.give_back(loan)

    def get_or_add(self, key: Key, factory: Callable[[Any], T]) -> T:
        """As `borrow`, until `commit(key)`."""
        _core.check_key(key)
        self._started()
        if held := self._borrowers.again(key):
            [value] = held
        else:
            value, loan = self._take(key, factory)
            self._borrowers.add(key, value, loan)
        return value  # type: ignore[no-any-return]

    async def get_or_add_async(self, key: Key, factory: Callable[[Any], T]) -> T:
        """As `get_or_add`, but a full queue does not block the event loop."""
        return await self._unblocked(self.get_or_add, key, factory)

    def commit(self, key: Key) -> None:
        """Returns what `get_or_add` lent."""
        _core.check_key(key)
        for loan in self._borrowers.commit(key):
            self._core.give_back(loan)

    def try_remove(self, key: Key) -> bool:
        """Drops what is queued for the key and not being written. Returns whether there was any."""
        removed = self._started().try_remove(key)
        self._borrowers.forget_values(key)
        return removed

    def _take(self, key: Key, factory: Callable[[Any], object]) -> tuple[Any, _core.Loan]:
        lent = self._lend(key) or self._lend(key, factory(key))
        assert lent is not None
        return lent

    # Writing

    def trigger(self) -> None:
        """Starts a cycle now, without waiting for it."""
        self._started().trigger()

    def flush(self, timeout: float = 30.0) -> None:
        """Writes all that is queued now. From within `finish`, this is only a `trigger`.

        It does not wait for a pipe's rows that fail while others succeed.

        Raises:
            FlushError: Some of it could not be written in time. That stays queued.
        """
        self._refuse_on_loop("flush")
        run(self._flush(timeout, blocking=True))

    async def flush_async(self, timeout: float = 30.0) -> None:
        """As `flush`, without blocking the event loop."""
        await run_async(self._flush(timeout, blocking=False))

    def close(self, timeout: float = _CLOSE_SECONDS) -> None:
        """Takes no more, and writes what is left. Closing again does nothing.

        Raises:
            FlushError: Some of it could not be written in time. It is tried no more. A pipe's
                rows are not counted, since they stay pending in Redis.
        """
        if not self._closed:
            self._refuse_on_loop("close")
        run(self._close(timeout, blocking=True))

    async def close_async(self, timeout: float = _CLOSE_SECONDS) -> None:
        """As `close`, without blocking the event loop."""
        await run_async(self._close(timeout, blocking=False))

    def start(self) -> Self:
        """Starts the queue's thread, as any other use does."""
        self._started()
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self.start()._writer.loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def __del__(self) -> None:
        if getattr(self, "_pid", None) != os.getpid() or self._closed:
            return
        if self._writer.is_caller() or self._writer.needs_this_loop():
            self._writer.sink = lambda: self
            threading.Thread(target=self._close_unattended, name="fanhub-queue").start()
        else:
            self._close_unattended()

    def _close_unattended(self) -> None:
        """Closes, and logs what could not be written."""
        if self._pid == os.getpid():
            try:
                run(self._close(_CLOSE_SECONDS, blocking=False))
            except FlushError as error:
                log(logging.ERROR, f"{error}; they are lost: {describe(error.items):.2000}")

    def _flush(self, timeout: float, *, blocking: bool) -> Steps[None]:
        deadline = time.monotonic() + checks.duration("timeout", timeout, 0)
        core = self._started()
        if self._writer.is_caller():
            core.trigger()
            return
        flushed = yield from self._await_flush(deadline, "flush" if blocking else None)
        if not flushed and (error := self._unwritten(piped=True)):
            raise error

    def _await_flush(self, deadline: float, blocking_call: str | None) -> Steps[bool]:
        flushed = self._core.flush()
        self._writer.stand_in(self, flushed, deadline)
        while not flushed.wait(0) and (now := time.monotonic()) < deadline:
            if blocking_call:
                # A function that merely returns a coroutine shows that only once it is called.
                self._refuse_on_loop(blocking_call)
            yield flushed, min(deadline, now + 0.1)
        return flushed.wait(0) and bool(flushed.result())

    def _close(self, timeout: float, *, blocking: bool) -> Steps[None]:
        timeout = checks.duration("timeout", timeout, 0)
        deadline = time.monotonic() + timeout
        if self._pid == os.getpid() and self._writer.is_caller():
            threading.Thread(target=self._close_unattended, name="fanhub-queue").start()
            return
        with self._lock:
            was_closed, self._closed = self._closed, True
        if self._pid != os.getpid():
            return
        if was_closed:
            yield self._done, deadline
            if not self._done.wait(0) and (error := self._unwritten(piped=False)):
                raise error
            return
        writer, feeders = self._writer, list(self._feeders)
        # If this is being collected, weak references to it are dead already.
        writer.sink = lambda: self
        try:
            for feeder in feeders:
                yield from feeder.pause()
            self._sealed = True
            self._core.seal(min(self._wait_for_busy, timeout / 2))
            more = len(self._core) > 0
            while more and time.monotonic() < deadline:
                flushed = yield from self._await_flush(deadline, "close" if blocking else None)
                # `finish` and `error` may queue more.
                more = flushed and bool(self._core.contents(False))
        except BaseException:
            # Interrupted. Whoever closes next, or the exit, carries on.
            self._closed = False
            raise
        error = self._unwritten(piped=False)
        writer.stop()
        writer.sink = lambda: None
        try:
            for feeder in feeders:
                yield from feeder.stop_consumer()
        finally:
            self._done.succeed()
            sigterm.release(self)
        if error:
            raise error

    def _unwritten(self, *, piped: bool) -> FlushError | None:
        rows = self._core.contents(piped)
        if not rows:
            return None
        items: dict[Any, Any] = {}
        for key, value, is_sum in rows:
            summable = is_sum and key in items and isinstance(items[key], type(value) | int | float)
            items[key] = items[key] + value if summable else value
        cause = self._writer.last_error
        why = (
            f"the last failure was {describe(cause)}"
            if cause
            else "a write or a borrow has not ended"
        )
        message = f"{self.name} could not write {len(items)} keys ({why})"
        error = FlushError(message, items, [(key, value) for key, value, _ in rows])
        error.__cause__ = cause
        return error

    # Starting, and making room

    def _new_core(self) -> _core.Queue:
        return _core.Queue(**self._limits, attempts=2)

    def _started(self) -> _core.Queue:
        if self._closed and not self._writer.is_caller():
            raise ClosedError(f"{self.name} is closed")
        if self._pid is None:
            with self._lock:
                if self._pid is None:
                    self._core, self._done = self._new_core(), _core.Future()
                    self._writer.start(self._core)
                    self._attach(self._core)
                    self._pid = os.getpid()
                    shutdown.track(shutdown.queues, self)
                    sigterm.protect(self)
        return self._core

    def _admit(self) -> bool:
        """The core calls this when it refuses a value, and then tries again: by force if told."""
        if self._pid is None:
            self._started()
            return False
        if self._writer.is_caller() and not self._done.wait(0):
            return True
        if _would_wait.get():
            raise _WouldWait
        run(self._await_room(blocking=True))
        return False

    def _await_room(self, *, blocking: bool) -> Steps[None]:
        core = self._started()
        if self._sealed:
            raise ClosedError(f"{self.name} is closed")
        if (room := core.room()).wait(0):
            return
        if self._overflow is not None:
            self._overflow(len(core))
        self._writer.logs.write(logging.WARNING, "full", f"{self.name} is full")
        core.trigger()
        if blocking:
            self._refuse_on_loop("put")
        yield room, time.monotonic() + _FULL_SECONDS
        if not room.wait(0):
            raise QueueFull(f"{self.name} has stayed full, at {len(core)} keys; nothing was queued")

    async def _unblocked(self, call: Callable[..., T], *arguments: object) -> T:
        while True:
            token = _would_wait.set(True)
            try:
                return call(*arguments)
            except _WouldWait:
                pass
            finally:
                _would_wait.reset(token)
            await run_async(self._await_room(blocking=False))

    def _refuse_on_loop(self, call: str) -> None:
        if self._writer.needs_this_loop() and not self._writer.is_caller():
            raise DeadlockError(
                f"{call} would block the event loop that writes; await {call}_async"
            )
