"""A started queue's machinery."""

import time
import weakref
from typing import Any, Protocol

from fanhub import _core
from fanhub._errors import DeadlockError, FlushError
from fanhub._queue.writer import Sink, Writer
from fanhub._runtime.callbacks import describe
from fanhub._runtime.lifecycle import Engine
from fanhub._runtime.waiting import Steps


class Feeder(Protocol):
    """A pipe. It stops reading before its queue closes, and acknowledges afterwards."""

    def pause(self) -> Steps[None]: ...
    def stop(self) -> Steps[None]: ...


class QueueEngine(Engine):
    def __init__(self, name: str, core: _core.Queue, writer: Writer) -> None:
        super().__init__()
        self.core = core
        self.done = _core.Future()
        self.feeders: weakref.WeakSet[Feeder] = weakref.WeakSet()
        self.sealed = False
        self._name = name
        self._writer = writer
        writer.start(core, self.logs)

    def refuse_on_loop(self, call: str) -> None:
        if self._writer.needs_this_loop() and not self._writer.is_caller():
            raise DeadlockError(
                f"{call} would block the event loop that writes; await {call}_async"
            )

    def flush(self, sink: Sink, deadline: float, blocking_call: str | None) -> Steps[bool]:
        flushed = self.core.flush()
        self._writer.stand_in(sink, flushed, deadline)
        while not flushed.wait(0) and (now := time.monotonic()) < deadline:
            if blocking_call:
                # A function that merely returns a coroutine shows that only once it is called.
                self.refuse_on_loop(blocking_call)
            yield flushed, min(deadline, now + 0.1)
        return flushed.wait(0) and bool(flushed.result())

    def drain(
        self, sink: Sink, grace: float, deadline: float, blocking_call: str | None
    ) -> Steps[None]:
        """Takes no more, and writes what is left. After `grace`, borrowed values too."""
        for feeder in list(self.feeders):
            yield from feeder.pause()
        self.sealed = True
        self.core.seal(grace)
        more = len(self.core) > 0
        while more and time.monotonic() < deadline:
            flushed = yield from self.flush(sink, deadline, blocking_call)
            # `finish` and `error` may queue more.
            more = flushed and bool(self.core.contents(False))

    def unwritten(self, *, piped: bool) -> FlushError | None:
        rows = self.core.contents(piped)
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
        message = f"{self._name} could not write {len(items)} keys ({why})"
        error = FlushError(message, items, [(key, value) for key, value, _ in rows])
        error.__cause__ = cause
        return error
