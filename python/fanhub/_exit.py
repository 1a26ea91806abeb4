"""Closes what is still open when the interpreter exits."""

import atexit
import os
import time
import weakref
from typing import TYPE_CHECKING

from fanhub._errors import Error

if TYPE_CHECKING:
    from fanhub._bus.engine import BusEngine
    from fanhub._engine import Engine
    from fanhub._queue.deferred import DeferredQueue

_FLUSH_SECONDS = 5.0

engines: weakref.WeakSet["Engine"] = weakref.WeakSet()
queues: weakref.WeakSet["DeferredQueue"] = weakref.WeakSet()
buses: weakref.WeakSet["BusEngine"] = weakref.WeakSet()

begun = False

# What a child inherits is its parent's to close.
os.register_at_fork(after_in_child=engines.clear)
os.register_at_fork(after_in_child=queues.clear)
os.register_at_fork(after_in_child=buses.clear)


@atexit.register
def _close_all() -> None:
    global begun
    begun = True
    # Hubs first, since their handlers and pipes write to queues.
    for engine in list(engines):
        engine.close_unattended()
    # One queue's `finish` may write to another, even a new one, which must still be open then.
    deadline = time.monotonic() + _FLUSH_SECONDS
    failed: list[DeferredQueue] = []
    while waiting := [queue for queue in list(queues) if len(queue) and queue not in failed]:
        try:
            waiting[0].flush(max(0, deadline - time.monotonic()))
        except Error:
            failed.append(waiting[0])
    while queues:
        queues.pop()._close_unattended()
    # Last, since handlers and `finish` may publish.
    for bus in list(buses):
        bus.close_unattended()
