"""Closes what is still open when the process exits."""

import atexit
import concurrent.futures.thread  # noqa: F401  # Its exit hook must be older than this module's.
import contextlib
import os
import sys
import threading
import time
import weakref
from typing import Protocol

from fanhub import _core
from fanhub._errors import Error
from fanhub._runtime import program

_FLUSH_SECONDS = 5.0
_EARLY_FLUSH_SECONDS = 2.0
# multiprocessing closes its own queues at priority 10, and `finish` may write to one.
_CHILD_EXIT_PRIORITY = 100
# Standard output may be a pipe that nobody reads.
_OUTPUT_SECONDS = 2


class _Bus(Protocol):
    def close_unattended(self) -> None: ...


class _Hub(Protocol):
    def conclude(self, *, clean: bool) -> None: ...
    def closing_at_exit(self) -> contextlib.AbstractContextManager[None]: ...


class _Queue(Protocol):
    def __len__(self) -> int: ...
    def flush(self, timeout: float) -> None: ...
    def _close_unattended(self) -> None: ...


hubs: weakref.WeakSet[_Hub] = weakref.WeakSet()
queues: weakref.WeakSet[_Queue] = weakref.WeakSet()
buses: weakref.WeakSet[_Bus] = weakref.WeakSet()

begun = False
_dying = False
_closing = threading.Lock()
_hooked_child = False


def track[T](kind: weakref.WeakSet[T], thing: T) -> None:
    """Adds something that has started to `hubs`, `queues` or `buses`."""
    kind.add(thing)
    _hook_child()


def _hook_child(*_: object) -> None:
    """A child of multiprocessing ends through os._exit, which skips atexit."""
    global _hooked_child
    util = sys.modules.get("multiprocessing.util")
    if util is None or _hooked_child:
        return
    if util.process.parent_process():
        _hooked_child = True
        util.Finalize(None, _close_child, exitpriority=_CHILD_EXIT_PRIORITY)
    elif getattr(util.process.current_process(), "_inheriting", False):
        # The child is still importing the main script, and will then drop its finalizers.
        util.register_after_fork(_hook_child, _hook_child)


@atexit.register
def close_all() -> None:
    """After SIGTERM this does not return: the process ends by that signal."""
    global begun, _dying
    begun = True
    if not _dying:  # Each thing that is closed has a timeout of its own.
        _core.limit_sigterm(0)
    with _closing:
        try:
            _conclude()
            _close_in_order()
        finally:
            if _core.sigterm_received():
                _dying = True
                _core.limit_sigterm(_OUTPUT_SECONDS)
                for stream in (sys.stdout, sys.stderr):
                    with contextlib.suppress(Exception):
                        stream.flush()
                _core.die_of_sigterm()


def _conclude() -> None:
    for engine in list(hubs):
        engine.conclude(clean=program.returned())


def _close_in_order() -> None:
    # Hubs stop reading first, since their handlers and pipes write to queues. They and the buses
    # end last, since handlers and `finish` may publish.
    with contextlib.ExitStack() as closing:
        for engine in list(hubs):
            closing.enter_context(engine.closing_at_exit())
        _flush_queues(_FLUSH_SECONDS)
        while queues:
            queues.pop()._close_unattended()
    for bus in list(buses):
        bus.close_unattended()


def _flush_queues(seconds: float) -> None:
    # One queue's `finish` may write to another, even a new one, which must still be open then.
    deadline = time.monotonic() + seconds
    failed: list[_Queue] = []
    while waiting := [queue for queue in list(queues) if len(queue) and queue not in failed]:
        # Another thread may fill a queue as fast as it is flushed.
        if (left := deadline - time.monotonic()) <= 0:
            break
        try:
            waiting[0].flush(left)
        except Error:
            failed.append(waiting[0])


def _close_child() -> None:
    """multiprocessing calls this before it waits for the child's threads, which may still work."""
    _conclude()
    threads = [t for t in threading.enumerate() if not t.daemon and t != threading.main_thread()]

    def close_after_threads() -> None:
        for thread in threads:
            thread.join()
        close_all()

    if threads and not _core.sigterm_received():
        threading.Thread(target=close_after_threads, name="fanhub-exit").start()
    else:
        close_all()


def _forget_parent() -> None:
    """What a child inherits is its parent's to close."""
    global begun, _closing, _hooked_child
    begun, _closing, _hooked_child = False, threading.Lock(), False
    for kind in (hubs, queues, buses):
        kind.clear()


os.register_at_fork(after_in_child=_forget_parent)
# `finish` may need an executor, and those stop before `atexit`. Only this hook is earlier.
threading._register_atexit(_flush_queues, _EARLY_FLUSH_SECONDS)  # type: ignore[attr-defined]
