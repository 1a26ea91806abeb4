"""DeferredQueue."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from fanhub import _core
from fanhub._errors import ClosedError, FlushError, InvalidTypeError, QueueFull
from fanhub._notebook import html
from fanhub._options import checks
from fanhub._queue.borrowers import Borrowers
from fanhub._queue.engine import QueueEngine
from fanhub._queue.writer import Hooks, Writer
from fanhub._runtime import shutdown, sigterm
from fanhub._runtime.callbacks import describe
from fanhub._runtime.lifecycle import Lifecycle
from fanhub._runtime.logs import log
from fanhub._runtime.waiting import Steps, run, run_async
from fanhub._stats import QueueStats

_FULL_SECONDS = 15.0
_CLOSE_SECONDS = 30.0


_would_wait = contextvars.ContextVar("fanhub_would_wait", default=False)


class _WouldWait(Exception):
    """Takes an `_async` call out of the core, to wait for room on its event loop."""


class DeferredQueue[K = Any, V = Any](_core.QueueBase):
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
        finish: Callable[[dict[K, V]], object] | None = None,
        *,
        period: float = 10.0,
        batch_size: int = 5000,
        max_entities: int = 10_000_000,
        wait_for_busy: float = 3.0,
        give_up_after: float = 300.0,
        error: Callable[[dict[K, V], BaseException], object] | None = None,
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
        self._life = Lifecycle[QueueEngine](self.name)
        self._writer = Writer(self, keyed=True)
        self._writer.uses_loop |= any(map(inspect.iscoroutinefunction, (finish, error, on_retry)))

    def process(self, batch: dict[K, V]) -> object:
        """Writes one batch. Subclasses may define it, `def` or `async def`."""
        assert self._finish is not None
        return self._finish(batch)

    def __repr__(self) -> str:
        return f"<fanhub.DeferredQueue {self.name!r}{' (closed)' if self._life.closed else ''}>"

    def _repr_html_(self) -> str:
        stats: Mapping[str, object] = (
            {} if self._life.engine and self._life.engine.inherited else self.stats()
        )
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
        return html.card("DeferredQueue", self._life.state, facts)

    def __len__(self) -> int:
        """The number of keys that have something unwritten."""
        return len(self._life.running.core) if self._life.running else 0

    def __bool__(self) -> bool:
        return True

    def stats(self) -> QueueStats:
        """The queue's counters."""
        return (self._life.running.core if self._life.running else self._new_core()).stats()

    # Queueing

    if TYPE_CHECKING:  # These are inherited from the core.

        def put(self, key: K, value: V) -> None:
            """Queues a value. The key's newest wins."""

        def try_add(self, key: K, value: V) -> bool:
            """Queues a value unless the key has one that is still to be tried."""

        def increment(self, key: K, by: V | int = 1) -> None:
            """Adds to the key's sum."""

    async def put_async(self, key: K, value: V) -> None:
        """As `put`, but a full queue does not block the event loop."""
        await self._unblocked(self.put, key, value)

    async def try_add_async(self, key: K, value: V) -> bool:
        """As `try_add`, but a full queue does not block the event loop."""
        return await self._unblocked(self.try_add, key, value)

    async def increment_async(self, key: K, by: V | int = 1) -> None:
        """As `increment`, but a full queue does not block the event loop."""
        await self._unblocked(self.increment, key, by)

    @contextlib.contextmanager
    def borrow(self, key: K, factory: Callable[[K], V]) -> Iterator[V]:
        """Lends the key's queued object, or `factory(key)`, to be changed in place.

        It is not written while it is out. Borrowers of one key share the object, so threads that
        change it need a lock of their own.
        """
        value, loan = self._take(key, factory)
        try:
            yield value
        finally:
            self._give_back(loan)

    @contextlib.asynccontextmanager
    async def borrow_async(self, key: K, factory: Callable[[K], V]) -> AsyncIterator[V]:
        """As `borrow`, but a full queue does not block the event loop."""
        value, loan = await self._unblocked(self._take, key, factory)
        try:
            yield value
        finally:
            self._give_back(loan)

    def get_or_add(self, key: K, factory: Callable[[K], V]) -> V:
        """As `borrow`, until `commit(key)`."""
        _core.check_key(key)
        self._started()
        if held := self._borrowers.again(key):
            [value] = held
        else:
            value, loan = self._take(key, factory)
            self._borrowers.add(key, value, loan)
        return value  # type: ignore[no-any-return]

    async def get_or_add_async(self, key: K, factory: Callable[[K], V]) -> V:
        """As `get_or_add`, but a full queue does not block the event loop."""
        return await self._unblocked(self.get_or_add, key, factory)

    def commit(self, key: K) -> None:
        """Returns what `get_or_add` lent."""
        _core.check_key(key)
        for loan in self._borrowers.commit(key):
            self._give_back(loan)

    def try_remove(self, key: K) -> bool:
        """Drops what is queued for the key and not being written. Returns whether there was any."""
        removed = self._started().core.try_remove(key)
        self._borrowers.forget_values(key)
        return removed

    def _give_back(self, loan: _core.Loan) -> None:
        assert self._life.running is not None
        self._life.running.core.give_back(loan)

    def _take(self, key: Any, factory: Callable[[Any], object]) -> tuple[Any, _core.Loan]:
        lent = self._lend(key) or self._lend(key, factory(key))
        assert lent is not None
        return lent

    # Writing

    def trigger(self) -> None:
        """Starts a cycle now, without waiting for it."""
        self._started().core.trigger()

    def flush(self, timeout: float = 30.0) -> None:
        """Writes all that is queued now. From within `finish`, this is only a `trigger`.

        It does not wait for a pipe's rows that fail while others succeed.

        Raises:
            FlushError: Some of it could not be written in time. That stays queued.
        """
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
        if not hasattr(self, "_life") or not self._own_engine() or self._life.closed:
            return
        if self._writer.is_caller() or self._writer.needs_this_loop():
            self._writer.sink = lambda: self
            threading.Thread(target=self._close_unattended, name="fanhub-queue").start()
        else:
            self._close_unattended()

    def _close_unattended(self) -> None:
        """Closes, and logs what could not be written."""
        try:
            run(self._close(_CLOSE_SECONDS, blocking=False))
        except FlushError as error:
            log(logging.ERROR, f"{error}; they are lost: {describe(error.items):.2000}")

    def _flush(self, timeout: float, *, blocking: bool) -> Steps[None]:
        deadline = time.monotonic() + checks.duration("timeout", timeout, 0)
        engine = self._started()
        if self._writer.is_caller():
            engine.core.trigger()
            return
        if blocking:
            engine.refuse_on_loop("flush")
        flushed = yield from engine.flush(self, deadline, "flush" if blocking else None)
        if not flushed and (error := engine.unwritten(piped=True)):
            raise error

    def _close(self, timeout: float, *, blocking: bool) -> Steps[None]:
        timeout = checks.duration("timeout", timeout, 0)
        deadline = time.monotonic() + timeout
        if engine := self._own_engine():
            if self._writer.is_caller():
                threading.Thread(target=self._close_unattended, name="fanhub-queue").start()
                return
            if blocking and not self._life.closed:
                engine.refuse_on_loop("close")
        was_open = self._life.mark_closed()
        if not (engine := self._own_engine()):
            return
        if not was_open:
            yield engine.done, deadline
            if not engine.done.wait(0) and (error := engine.unwritten(piped=False)):
                raise error
            return
        # If this is being collected, weak references to it are dead already.
        self._writer.sink = lambda: self
        grace = min(self._wait_for_busy, timeout / 2)
        try:
            yield from engine.drain(self, grace, deadline, "close" if blocking else None)
        except BaseException:
            # Interrupted. Whoever closes next, or the exit, carries on.
            self._life.closed = False
            raise
        error = engine.unwritten(piped=False)
        self._writer.stop()
        self._writer.sink = lambda: None
        try:
            for feeder in list(engine.feeders):
                yield from feeder.stop()
        finally:
            engine.done.succeed()
            sigterm.release(self)
        if error:
            raise error

    # Starting, and making room

    def _new_core(self) -> _core.Queue:
        return _core.Queue(**self._limits, attempts=2)

    def _own_engine(self) -> QueueEngine | None:
        engine = self._life.engine
        return None if engine is None or engine.inherited else engine

    def _started(self) -> QueueEngine:
        engine = self._life.engine
        # `finish` may queue more while the queue closes.
        if engine and (not self._life.closed or self._writer.is_caller()):
            return engine
        return self._life.engine_from(self._make_engine)

    def _make_engine(self) -> QueueEngine:
        engine = self._life.running = QueueEngine(self.name, self._new_core(), self._writer)
        self._attach(engine.core)
        sigterm.protect(shutdown.queues, self)
        return engine

    def _admit(self) -> bool:
        """The core calls this when it refuses a value, and then tries again: by force if told."""
        if (engine := self._life.engine) is None:
            self._started()
            return False
        if self._writer.is_caller() and not engine.done.wait(0):
            return True
        if _would_wait.get():
            raise _WouldWait
        run(self._await_room(blocking=True))
        return False

    def _await_room(self, *, blocking: bool) -> Steps[None]:
        engine = self._started()
        core = engine.core
        if engine.sealed:
            raise ClosedError(f"{self.name} is closed")
        if (room := core.room()).wait(0):
            return
        if self._overflow is not None:
            self._overflow(len(core))
        self._writer.logs.write(logging.WARNING, "full", f"{self.name} is full")
        core.trigger()
        if blocking:
            engine.refuse_on_loop("put")
        yield room, time.monotonic() + _FULL_SECONDS
        if not room.wait(0):
            raise QueueFull(f"{self.name} has stayed full, at {len(core)} keys; nothing was queued")

    async def _unblocked[T](self, call: Callable[..., T], *arguments: object) -> T:
        while True:
            token = _would_wait.set(True)
            try:
                return call(*arguments)
            except _WouldWait:
                pass
            finally:
                _would_wait.reset(token)
            await run_async(self._await_room(blocking=False))
