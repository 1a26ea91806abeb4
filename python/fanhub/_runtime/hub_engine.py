"""A started hub's machinery. Threads hold this and never the Hub, which can therefore be
collected, and close this when it is."""

import asyncio
import contextlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fanhub import _core
from fanhub._errors import ClosedError, Gap
from fanhub._runtime import program, sigterm
from fanhub._runtime.logs import Logs
from fanhub._runtime.threads import OwnLoop, Pool
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, running_loop
from fanhub._subscribe import places

if TYPE_CHECKING:
    from fanhub._groups.workers import GroupConsumer
    from fanhub._subscribe.handler import Handler

# On close, handlers have this long to work through what has arrived, and as long again to return.
_GRACE_SECONDS = 1.0
# The core needs a second at most, unless a name lookup hangs.
_STOP_SECONDS = 3.0


class HubEngine:
    def __init__(self, settings: _core.Settings) -> None:
        self.settings = settings
        self.logs = Logs()
        self.core = _core.Runtime(settings, self.logs.core)
        self.inbox = self.core.inbox
        self.publisher = _core.Publisher(self.core)
        self.opening = self.core.open()
        self.starting: _core.Future | None = None
        self.pool = Pool(self.logs)
        self.handlers: weakref.WeakSet[Handler] = weakref.WeakSet()
        self.consumers: weakref.WeakSet[GroupConsumer] = weakref.WeakSet()
        self.has_bookmark = settings.group is not None and settings.address is not None
        self.iterators: weakref.WeakSet[places.Progress] = weakref.WeakSet()
        """Only those of a hub with a bookmark."""
        self._concluded = False
        self.handler_errors = 0
        self.advised_on_speed = False
        self.sealed = False
        self.closed = False
        self._pid = os.getpid()
        self.home_loop = running_loop()
        self._own_loop: OwnLoop | None = None
        self._own_loop_lock = threading.RLock()
        self._forward_logs()
        self._release_discards()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which may do nothing with the engine."""
        return self._pid != os.getpid()

    def loop(self, preferred: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop:
        """Where a coroutine handler runs."""
        for loop in (preferred, self.home_loop):
            if loop and not loop.is_closed():
                return loop
        return self.own_loop()

    def own_loop(self) -> asyncio.AbstractEventLoop:
        with self._own_loop_lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            self._own_loop = self._own_loop or OwnLoop(self.logs)
            return self._own_loop.loop

    def is_own_loop(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        return self._own_loop is not None and loop is self._own_loop.loop

    def gap(self, gap: _core.Gap) -> Gap:
        stream = None if gap.stream is None else self.settings.streams[gap.stream]
        where = f" in stream {stream!r} after {gap.after or 'its start'}" if stream else ""
        return Gap(f"gap{where}: {gap.explanation}", gap.reason, stream, gap.after, gap.until)

    def subscription_closed(self) -> ClosedError:
        """The error for reading a subscription that has ended. Raises if the hub has failed."""
        self.core.raise_if_failed()
        return ClosedError("the subscription is closed")

    def unsubscribe(self, mailbox: _core.Mailbox) -> Steps[None]:
        if not self.inherited:
            mailbox.stop()
            with contextlib.suppress(ClosedError):
                yield from result_of(self.core.unsubscribe(mailbox))

    def abandon(self, mailbox: _core.Mailbox) -> None:
        """Unsubscribes without waiting."""
        next(self.unsubscribe(mailbox), None)

    def refresh_places(self) -> Steps[None]:
        """For a reader that is about to resume, and may follow one of another process."""
        if self.has_bookmark:
            yield _core.refresh_places(self.core), time.monotonic() + places.PATIENCE_SECONDS

    def conclude(self, *, clean: bool) -> None:
        """A clean close finishes what iterators have in hand. The first call stands."""
        if clean and not (self._concluded or self.inherited or program.is_failing()):
            for progress in list(self.iterators):
                progress.conclude_with_hub()
        self._concluded = True

    def close(self, *, blocking: bool) -> Steps[None]:
        """`blocking` says that the caller's event loop, if it has one, stands still meanwhile."""
        if self.inherited:
            return
        if self.sealed:
            # Someone else is closing, and may be waiting for this very caller.
            callers = [handler for handler in list(self.handlers) if handler.is_caller()]
            for handler in callers:
                handler.mailbox.stop()
            if not callers:
                yield self.core.stopped, time.monotonic() + 2 * _GRACE_SECONDS + _STOP_SECONDS
            return
        try:
            yield from self._drain(blocking)
        finally:  # Even if the caller is interrupted or cancelled, everything ends.
            self._stop()
        yield from self._await_stop()

    def close_unattended(self) -> None:
        """For a hub that is collected."""
        run(self.close(blocking=True))

    @contextlib.contextmanager
    def closing_at_exit(self) -> Iterator[None]:
        """Within this, handlers and workers have finished, and publishing still works."""
        if self.inherited or self.sealed:
            self.close_unattended()
            yield
            return
        try:
            run(self._drain(True))
            yield
        finally:
            self._stop()
        run(self._await_stop())

    def _drain(self, blocking: bool) -> Steps[None]:
        self.sealed = True
        yield self.core.seal(), FOREVER
        for consumer in list(self.consumers):
            yield from consumer.close(blocking=blocking)
        yield from self._finish_handlers(blocking)

    def _stop(self) -> None:
        with self._own_loop_lock:
            self.closed = True
        for handler in list(self.handlers):
            handler.mailbox.stop()
        self.core.close()
        self.pool.close()
        if self._own_loop:
            self._own_loop.close()
        sigterm.release(self)

    def _await_stop(self) -> Steps[None]:
        yield self.core.stopped, time.monotonic() + _STOP_SECONDS
        self.logs.forward()
        self.publisher.discards.release()

    def _finish_handlers(self, blocking: bool) -> Steps[None]:
        # A handler that closes the hub cannot be waited for, and wants no more.
        others = [handler for handler in list(self.handlers) if not handler.is_caller()]
        stalled = running_loop() if blocking else None
        running = [handler for handler in others if not handler.stuck_on(stalled)]

        def await_running() -> Steps[None]:
            deadline = time.monotonic() + _GRACE_SECONDS
            for handler in running:
                yield handler.done, deadline

        yield from await_running()
        for handler in others:
            if handler.mailbox.stop():
                line = f"the hub closed before {handler} had handled all that had arrived"
                self.logs.write(logging.WARNING, "unhandled", line)
        yield from await_running()

    def _forward_logs(self) -> None:
        self.logs.forward()
        self.pool.when_ready(self.logs.core, self._forward_logs)

    def _release_discards(self) -> None:
        self.publisher.discards.release()
        self.pool.when_ready(self.publisher.discards, self._release_discards)
