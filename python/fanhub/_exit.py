"""Closes what is still open when the interpreter exits."""

import atexit
import contextlib
import weakref
from typing import TYPE_CHECKING

from fanhub._errors import Error

if TYPE_CHECKING:
    from fanhub._engine import Engine
    from fanhub._queue.deferred import DeferredQueue

_FLUSH_SECONDS = 5.0

engines: weakref.WeakSet["Engine"] = weakref.WeakSet()
queues: weakref.WeakSet["DeferredQueue"] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    # Hubs first, since their handlers and pipes write to queues.
    for engine in list(engines):
        engine.close_unattended()
    # One queue's `finish` may write to another, which must still be open then.
    for queue in list(queues) if len(queues) > 1 else []:
        with contextlib.suppress(Error):
            queue.flush(_FLUSH_SECONDS)
    for queue in list(queues):
        queue._close_unattended()
