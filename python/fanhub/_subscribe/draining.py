"""`Hub.drain`."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import Any

from fanhub import _core
from fanhub._errors import DeadlockError, TimedOutError
from fanhub._runtime.hub_engine import GroupReader, HubEngine
from fanhub._runtime.waiting import Steps, deadline_in, running_loop
from fanhub._subscribe.lifecycle import HubLifecycle

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.0005, 0.02
# Each round waits for what was sent during the last. A thread that keeps publishing must not make
# that endless.
_MOST_ROUNDS = 32


def drain(life: HubLifecycle, timeout: float | None, *, blocking: bool) -> Steps[None]:
    deadline = deadline_in(timeout)
    engine = yield from life.start()
    stalled = running_loop() if blocking else None
    for _ in range(_MOST_ROUNDS):
        sends, readers = engine.sends, {*engine.handlers, *engine.workers}
        yield from _Round(engine, deadline).run(stalled)
        if engine.sends == sends and readers >= {*engine.handlers, *engine.workers}:
            return


class _Round:
    """Waits for what the streams hold when it begins."""

    def __init__(self, engine: HubEngine, deadline: float) -> None:
        self._engine = engine
        self._deadline = deadline
        self._drain = _core.Drain()

    def run(self, stalled: asyncio.AbstractEventLoop | None) -> Steps[None]:
        engine, core = self._engine, self._engine.core
        handlers, workers = list(engine.handlers), list(engine.workers)
        for each in (*handlers, *workers):
            if each.is_caller():
                raise DeadlockError(f"drain would wait for {each}, which has called it")
            if stalled and each.stuck_on(stalled):
                raise DeadlockError(f"drain would block the loop of {each}; await drain_async")
        if engine.settings.stream_prefix is not None:
            search = yield from self._answer(core.ask_for_search(), "the hub")
            yield from self._until(lambda: core.has_found(search), "the search for streams")
        yield from self._until(functools.partial(self._drain.begin, core), "Redis")
        # A mailbox that is not subscribed stands where the live reader does.
        yield from self._until(functools.partial(self._check, _core.Mailbox()), "reading Redis")
        for handler in handlers:
            yield from self._until(functools.partial(self._check, handler.mailbox), handler)
        for worker in workers:
            awaited = f"{worker}, in which an entry that fails stays pending for give_up_after"
            yield from self._until(functools.partial(self._check_group, worker), awaited)

    def _check_group(self, worker: GroupReader) -> _core.Future | None:
        return worker.check(self._drain) if worker in self._engine.workers else None

    def _check(self, mailbox: _core.Mailbox) -> _core.Future:
        mailbox.hurry()
        return self._drain.check_handler(self._engine.core, mailbox)

    def _until(self, check: Callable[[], _core.Future | None], awaited: object) -> Steps[None]:
        """Checks until the answer is true, or there is nothing left to check."""
        pause = _FIRST_PAUSE_SECONDS
        while (asked := check()) and not (yield from self._answer(asked, awaited)):
            if time.monotonic() > self._deadline:
                raise _timed_out(awaited)
            yield self._engine.core.stopped, time.monotonic() + pause
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    def _answer(self, future: _core.Future, awaited: object) -> Steps[Any]:
        # Even with no time left, an answer that takes no waiting counts.
        yield future, max(self._deadline, time.monotonic() + 1)
        if not future.wait(0):
            raise _timed_out(awaited)
        return future.result()


def _timed_out(awaited: object) -> TimedOutError:
    return TimedOutError(f"drain has timed out while it waited for {awaited}")
