"""Moves a subscription's records into columns."""

import contextlib
import time
import weakref
from collections.abc import Callable

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import ClosedError
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, result_of

# Catching up past other topics' records wakes nobody.
_POLL_SECONDS = 0.01

# By mailbox, the search that its first table waits for, or None once that is over.
_searches: weakref.WeakKeyDictionary[_core.Mailbox, int | None] = weakref.WeakKeyDictionary()


def gather(
    engine: HubEngine,
    mailbox: _core.Mailbox,
    collector: tables.Collector,
    deadline: float,
    enough: Callable[[], object],
) -> Steps[bool]:
    """Drains the mailbox until it has caught up with where the hub is now and there is `enough`,
    or the collector is full, or a gap or the end is next. Returns False if it is still behind at
    the deadline."""
    found = yield from _await_streams(engine, mailbox, deadline)
    # What has been dispatched is delivered before this is answered, however short the timeout.
    goal = yield from position_of(engine, _core.Mailbox())
    while True:
        mailbox.hurry()
        _, at_gap = collector.drain(mailbox)
        if at_gap or collector.full() or mailbox.finished():
            return True
        if goal is not None:
            position = yield from position_of(engine, mailbox)
            if position is None or tables.reaches(position, goal):
                goal = None
        now = time.monotonic()
        if now >= deadline or (goal is None and enough()):
            return found and goal is None
        yield mailbox, deadline if goal is None else min(deadline, now + _POLL_SECONDS)


def _await_streams(engine: HubEngine, mailbox: _core.Mailbox, deadline: float) -> Steps[bool]:
    """With a prefix, the past may lie in streams that the hub has yet to find."""
    if engine.settings.stream_prefix is None or engine.in_memory:
        return True
    with contextlib.suppress(ClosedError):
        if mailbox not in _searches:
            _searches[mailbox] = yield from result_of(engine.core.ask_for_search())
        while (search := _searches[mailbox]) and not mailbox.finished():
            if (yield from result_of(engine.core.has_found(search))):
                _searches[mailbox] = None
            elif time.monotonic() >= deadline:
                return False
            else:
                yield engine.core.stopped, min(deadline, time.monotonic() + _POLL_SECONDS)
    return True


def position_of(engine: HubEngine, mailbox: _core.Mailbox) -> Steps[str | None]:
    """That of a mailbox that never subscribed is the hub's own."""
    with contextlib.suppress(ClosedError):
        position: str = yield from result_of(engine.core.position(mailbox))
        return position
    return None
