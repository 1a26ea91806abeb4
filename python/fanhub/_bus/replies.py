"""The reply that a listener waits for, as a Future and as an awaitable."""

import asyncio
import concurrent.futures
import dataclasses
import functools
import logging
import threading
import time
from collections.abc import Callable, Generator
from typing import Any, Self

from fanhub import _core
from fanhub._bus.engine import BusEngine
from fanhub._errors import ClosedError, Error, TimedOutError
from fanhub._runtime.waiting import FOREVER, Steps, ready, run, run_async, running_loop

# Leaving a block waits this long for ZooKeeper. The node is removed later if that is not enough.
_LEAVE_SECONDS = 1.0


@dataclasses.dataclass(eq=False, slots=True, weakref_slot=True)
class Listener:
    """A listener in the core."""

    id: str
    timeout: float
    pending: _core.bus.PendingReply
    engine: BusEngine
    binary: bool
    owner: object
    """Keeps the bus from being collected."""

    def ended(self) -> bool:
        return self.pending.ending.wait(0)

    def ending(self) -> str | bytes | Error | None:
        """The reply, the error, or None if it was cancelled. Only once it has ended."""
        try:
            reply = self.pending.result()
        except Error as error:
            return error.with_traceback(None)
        if isinstance(reply, bool):
            return TimedOutError(f"no reply to {self.id!r} came in {self.timeout:g} s")
        if reply is None or self.binary:
            return reply
        try:
            return reply.decode()
        except UnicodeDecodeError:
            return reply

    def end(self, deadline: float) -> Steps[None]:
        yield self.pending.ending, deadline

    def withdraw(self, patience: float = FOREVER) -> Steps[None]:
        if not self.ended():
            self.engine.core.cancel(self.pending)
            yield from self.end(time.monotonic() + patience)

    def abandon(self) -> None:
        """Withdraws without waiting, for a caller who will never ask how it ended."""
        if self.ended():
            self._report_loss()
        else:
            self.engine.core.cancel(self.pending)
            self.engine.work[self] = None
            self.engine.runner.pool.when_ready(self.pending.ending, self._report_loss)

    def _report_loss(self) -> None:
        if isinstance(self.ending(), str | bytes):
            self.engine.discard(self.id)
        self.engine.release(self)


@dataclasses.dataclass(slots=True)
class Callbacks:
    on_message: Callable[[Any], object]
    on_timeout: Callable[[], object] | None
    on_error: Callable[[Error], object] | None
    loop: asyncio.AbstractEventLoop | None = dataclasses.field(default_factory=running_loop)

    def tell(self, listener: Listener, ending: str | bytes | Error) -> None:
        engine = listener.engine
        call = functools.partial(engine.call, self.loop, listener.owner)
        if not isinstance(ending, Error):
            call(self.on_message, ending)
        elif self.on_error is not None and not (
            isinstance(ending, TimedOutError) and self.on_timeout is not None
        ):
            call(self.on_error, ending)
        else:
            if not isinstance(ending, TimedOutError | ClosedError):
                line = f"the listener for {listener.id!r} has ended: {ending}"
                engine.logs.write(logging.ERROR, "listener", line)
            if self.on_timeout is not None:
                call(self.on_timeout)


class Reply(concurrent.futures.Future[Any]):
    """A Future for one reply. Leaving it as a `with` block cancels it, if it is still pending.

    `result` raises TimedOutError when the listener's timeout passes, BusError when its session
    ends, and ClosedError when the bus closes.

    Attributes:
        id: What to publish to.
    """

    def __init__(self, listener: Listener, callbacks: Callbacks | None) -> None:
        super().__init__()
        self.id = listener.id
        self._listener = listener
        self._callbacks = callbacks
        self._claim = threading.Lock()
        self._has_callbacks = callbacks is not None
        listener.engine.work[self] = None
        self._leave_to_pool()

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else "done" if self.done() else "pending"
        return f"<fanhub.Reply {self.id!r} ({state})>"

    def result(self, timeout: float | None = None) -> Any:
        return super().result(self._wait(timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._wait(timeout))

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        self._has_callbacks = True
        super().add_done_callback(lambda _: self._listener.engine.call(None, None, fn, self))

    def cancel(self) -> bool:
        """Stops listening. Returns False if a reply, or another ending, came first.

        This waits for ZooKeeper to say which was first, except on an event loop's thread. There a
        reply that is already on its way is dropped and logged; `cancel_async` drops none.
        """
        return self._cancel(FOREVER)

    async def cancel_async(self) -> bool:
        """As `cancel`, without blocking the event loop."""
        await run_async(self._listener.withdraw())
        return self._cancel_unless_beaten()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel(_LEAVE_SECONDS)

    def _cancel(self, patience: float) -> bool:
        run(self._listener.withdraw(0 if running_loop() else patience))
        return self._cancel_unless_beaten()

    def _cancel_unless_beaten(self) -> bool:
        if self._listener.ended() and self._listener.ending() is not None:
            return self.cancelled()
        return super().cancel()

    def _leave_to_pool(self) -> None:
        engine = self._listener.engine
        self._token = engine.runner.pool.when_ready(self._listener.pending.ending, self._settle)
        if engine.closed:
            self._settle()

    def _wait(self, timeout: float | None) -> float | None:
        """Waits in the pool's place, which saves waking a thread. Returns what time is left."""
        listener = self._listener
        if self.done():
            return None
        deadline = FOREVER if timeout is None else time.monotonic() + timeout
        try:
            listener.engine.runner.pool.forget(listener.pending.ending, self._token)
            run(listener.end(deadline))
            if not listener.ended():
                return 0
            if not self._has_callbacks:
                self._settle()
            return None
        finally:
            # Being done is not enough: one that was cancelled meanwhile has yet to be settled.
            if not self._claim.locked() and not listener.engine.inherited:
                self._leave_to_pool()

    def _settle(self) -> None:
        listener, engine = self._listener, self._listener.engine
        if not self._claim.acquire(blocking=False):
            return
        try:
            engine.work[self] = threading.get_ident()
            ending = listener.ending()
            if ending is not None and self._set(ending) and self._callbacks:
                self._callbacks.tell(listener, ending)
            elif ending is None or self.cancelled():
                super().cancel()
                self.set_running_or_notify_cancel()
                if isinstance(ending, str | bytes):
                    engine.discard(self.id)
        finally:
            self._callbacks = None
            engine.release(self)
            if not self.done():  # Ctrl-C, in the thread that waited.
                self._claim.release()

    def _set(self, ending: str | bytes | Error) -> bool:
        try:
            if isinstance(ending, Error):
                self.set_exception(ending)
            else:
                self.set_result(ending)
        except concurrent.futures.InvalidStateError:
            return False
        return True


class AsyncReply:
    """One reply, to be awaited. It may be awaited again, and from any event loop.

    Awaiting raises as `Reply.result` does. Cancelling the task that awaits does not end the
    listener: leaving the `async with` block does, and so do `cancel_async` and the timeout.

    Attributes:
        id: What to publish to.
    """

    def __init__(self, listener: Listener) -> None:
        self.id = listener.id
        self._listener = listener
        self._taken = False

    def __repr__(self) -> str:
        return f"<fanhub.AsyncReply {self.id!r} ({'done' if self.done() else 'pending'})>"

    def __await__(self) -> Generator[Any, None, Any]:
        yield from ready(self._listener.pending.ending).__await__()
        self._taken = True
        ending = self._listener.ending()
        if ending is None:
            raise ClosedError(f"the listener for {self.id!r} was cancelled")
        if isinstance(ending, Error):
            raise ending
        return ending

    def done(self) -> bool:
        """Whether awaiting would return or raise at once."""
        return self._listener.ended()

    async def cancel_async(self) -> bool:
        """Stops listening. Returns False if a reply, or another ending, came first."""
        await run_async(self._listener.withdraw())
        return self._listener.ending() is None

    async def _leave(self) -> None:
        if not self._taken:
            try:
                await run_async(self._listener.withdraw(_LEAVE_SECONDS))
            finally:
                self._listener.abandon()


class Expectation:
    """What `expect_async` returns: enter it with `async with`, or await it, for an AsyncReply."""

    def __init__(self, arm: Callable[[], Steps[Listener]]) -> None:
        self._arm = arm

    def __await__(self) -> Generator[Any, None, AsyncReply]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncReply:
        self._reply = AsyncReply(await run_async(self._arm()))
        return self._reply

    async def __aexit__(self, *_: object) -> None:
        await self._reply._leave()
