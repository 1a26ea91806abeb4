"""Makes SIGTERM an orderly exit, in a program that has no handler of its own.

The main thread is unwound as by `sys.exit`, so its `with` blocks close things in their order. A
watching thread closes the rest, since the main thread may be stuck in C, may swallow the exception,
or may wait for threads that never end. The process then ends by the signal, as it would have.
"""

import contextlib
import os
import signal
import sys
import threading
import time
import traceback
import weakref

from fanhub import _core
from fanhub._runtime import shutdown
from fanhub._runtime.callbacks import Terminated
from fanhub._runtime.waiting import running_loop

_POLL_SECONDS = 0.1
_UNWIND_SECONDS = 3.0

# Reentrant, since a collection can close and start things anywhere.
_lock = threading.RLock()
_open: set[int] = set()
_watching = False
_unwinding = False


def protect[T](kind: weakref.WeakSet[T], thing: T) -> None:
    """Has `thing` closed at exit, as one of that kind in `shutdown`. Watches for SIGTERM until it,
    and all others, are released."""
    global _watching
    shutdown.track(kind, thing)
    with _lock:
        _open.add(id(thing))
        if shutdown.begun or not _take_signal() or _watching:
            return
        _watching = True
        try:
            threading.Thread(target=_watch, name="fanhub-sigterm", daemon=True).start()
        except RuntimeError:  # The system has no more threads, or the interpreter is exiting.
            _stop_watching()


def release(thing: object) -> None:
    _open.discard(id(thing))


def _take_signal() -> bool:
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not _unwind:
        # Python does not know of a handler that native code has set.
        if handler != signal.SIG_DFL or not _core.sigterm_is_free():
            return False
        with contextlib.suppress(ValueError):  # Only the main thread may set a Python handler.
            signal.signal(signal.SIGTERM, _unwind)
    _core.catch_sigterm()
    return True


def _unwind(*_: object) -> None:
    global _unwinding
    # A program that has set this handler aside and put it back has removed the core's.
    _core.note_sigterm()
    if not _watching:
        _core.die_of_sigterm()
    if _unwinding or shutdown.begun or _main_has_returned():
        return
    _unwinding = True
    if loop := running_loop():
        # Between two tasks, so that none of them takes the exception for its own.
        loop.call_soon_threadsafe(_terminate)
    else:
        _terminate()


def _main_has_returned() -> bool:
    """The main thread counts as alive while `threading` runs its exit hooks."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return not threading.main_thread().is_alive() or any(
        frame.f_globals is vars(threading) and frame.f_code.co_name == "_shutdown"
        for frame in frames
    )


def _terminate() -> None:
    raise Terminated(128 + signal.SIGTERM)


def _watch() -> None:
    while not _core.sigterm_received():
        time.sleep(_POLL_SECONDS)
        with _lock:
            # The program may have removed a handler of its own, as asyncio does when a loop closes.
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                _take_signal()
            if not _open and not _core.sigterm_received():
                _stop_watching()
                if not _core.sigterm_received():
                    return
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        deadline = time.monotonic() + _UNWIND_SECONDS
        while not shutdown.begun and not _awaits_threads() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    shutdown.close_all()


def _awaits_threads() -> bool:
    """Whether the main thread has ended, and the exit waits for others. They have had no signal."""
    if threading.main_thread().is_alive():
        return False
    return any(thread.is_alive() and not thread.daemon for thread in threading.enumerate())


def _stop_watching() -> None:
    global _watching
    _watching = False
    _core.release_sigterm()


def _forget_parent() -> None:
    global _lock, _watching, _unwinding
    _lock, _watching, _unwinding = threading.RLock(), False, False
    _open.clear()


os.register_at_fork(after_in_child=_forget_parent)
