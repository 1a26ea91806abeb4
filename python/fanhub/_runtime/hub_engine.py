"""A started hub's machinery."""

import asyncio
import contextlib
import functools
import logging
import time
import weakref
from collections.abc import Iterator
from typing import Protocol

from fanhub import _core
from fanhub._errors import ClosedError, Gap
from fanhub._options.location import Location
from fanhub._runtime import places, program, shutdown, sigterm
from fanhub._runtime.access import Access
from fanhub._runtime.lifecycle import ConnectedEngine
from fanhub._runtime.runner import Runner
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, running_loop

# On close, handlers have this long to work through what has arrived, and as long again to return.
_GRACE_SECONDS = 1.0
# The core needs a second at most, unless a name lookup hangs.
_STOP_SECONDS = 3.0


class _Caller(Protocol):
    """It calls a user's function."""

    def is_caller(self) -> bool: ...
    def stuck_on(self, stalled: asyncio.AbstractEventLoop | None) -> bool: ...


class _Handler(_Caller, Protocol):
    mailbox: _core.Mailbox
    done: _core.Future


class GroupReader(_Caller, Protocol):
    def check(self, drain: _core.Drain) -> _core.Future: ...


class _Consumer(Protocol):
    def close(self, *, blocking: bool) -> Steps[None]: ...


class HubEngine(ConnectedEngine):
    def __init__(self, settings: _core.Settings, location: Location) -> None:
        super().__init__()
        self._access = Access(location)
        self.settings = settings.at(self._access.address, self._access.memory)
        self.core = _core.Runtime(self.settings, self.logs.core)
        self.inbox = self.core.inbox
        self.publisher = _core.Publisher(self.core)
        count_error = functools.partial(self.core.count, "handler_errors")
        self.runner = Runner(self.logs, count_error, running_loop())
        self.starting: _core.Future | None = None
        self.handlers: weakref.WeakSet[_Handler] = weakref.WeakSet()
        self.consumers: weakref.WeakSet[_Consumer] = weakref.WeakSet()
        """Workers and archivers."""
        self.workers: weakref.WeakSet[GroupReader] = weakref.WeakSet()
        self.archive = location.archive
        self.in_memory = location.address is None
        self.has_bookmark = settings.group is not None and not self.in_memory
        self.iterators: weakref.WeakSet[places.Progress] = weakref.WeakSet()
        """Only those of a hub with a bookmark."""
        self.adopted: dict[int, _core.Server] = {}
        """The sockets that each uvicorn has handed over, by the id of its set of connections."""
        self.advised_on_speed = False
        self.sealed = False
        self.published_at = -FOREVER
        self.sends = 0
        """Publishes and dispatches so far."""
        self._opening = self.core.open()
        self._concluded = False
        self._release_discards()
        sigterm.protect(shutdown.hubs, self)

    def open(self) -> Steps[None]:
        return result_of(self._opening)

    def raise_if_failed(self) -> None:
        self.core.raise_if_failed()

    def gap(self, gap: _core.Gap) -> Gap:
        key = None if gap.stream is None else self.core.stream_key(gap.stream)
        stream = None if key is None else key.decode(errors="surrogateescape")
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
            yield self.core.refresh_places(), time.monotonic() + places.PATIENCE_SECONDS

    def conclude(self, *, clean: bool) -> None:
        """A clean close finishes what iterators have in hand. The first call stands."""
        if clean and not (self._concluded or self.inherited or program.is_failing()):
            for progress in list(self.iterators):
                progress.conclude_with_hub()
        self._concluded = True

    def close(self, *, blocking: bool) -> Steps[None]:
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
        except BaseException:  # Even if the caller is interrupted or cancelled, everything ends.
            self._access.close()
            raise
        finally:
            self._stop()
        yield from self._await_stop()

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
        # What it has just published may be waiting for the next read.
        read_at = self.published_at + 2 * self.settings.linger
        if not self.in_memory and time.monotonic() < read_at:
            yield self.core.stopped, read_at
        yield self.core.seal(), FOREVER
        for consumer in list(self.consumers):
            yield from consumer.close(blocking=blocking)
        yield from self._finish_handlers(blocking)

    def _stop(self) -> None:
        self.closed = True
        for handler in list(self.handlers):
            handler.mailbox.stop()
        self.core.close()
        self.runner.close(cancel=True)
        sigterm.release(self)

    def _await_stop(self) -> Steps[None]:
        try:
            yield self.core.stopped, time.monotonic() + _STOP_SECONDS
        finally:
            self._access.close()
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

    def _release_discards(self) -> None:
        self.publisher.discards.release()
        self.runner.pool.when_ready(self.publisher.discards, self._release_discards)
