"""Tells whether the program is ending in failure, which `atexit` does not say."""

import dis
import functools
import inspect
import os
import signal
import sys
import threading
import traceback
from types import FrameType

from fanhub import _core

_frame: FrameType | None = None


def observe() -> None:
    """On the main thread, keeps the frame of the main program, which will show how that ended."""
    global _frame
    if threading.current_thread() is not threading.main_thread():
        return
    frame = inspect.currentframe()
    while frame and frame.f_back and not _runs_child(frame.f_back):
        frame = frame.f_back
    _frame = frame


def returned() -> bool:
    """Whether the main program has ended without an exception, SystemExit included."""
    # The interactive interpreter goes on after an exception, and keeps it.
    if _frame is None or hasattr(sys, "last_value"):
        return False
    return dis.opname[_frame.f_code.co_code[_frame.f_lasti]].startswith("RETURN_")


def is_failing() -> bool:
    """Whether SIGTERM has come, or the caller has interrupted the program as a signal's handler,
    or runs at the exit of a program that has failed."""
    main = threading.main_thread()
    at_exit = threading.current_thread() is main and not main.is_alive()
    return _core.sigterm_received() or (at_exit and not returned()) or _in_signal_handler()


def _in_signal_handler() -> bool:
    codes = set()
    for number in signal.valid_signals():
        handler: object = signal.getsignal(number)
        while isinstance(handler, functools.partial):
            handler = handler.func
        if callable(handler) and not inspect.isroutine(handler):
            handler = handler.__call__
        codes.add(getattr(handler, "__code__", None))
    return any(frame.f_code in codes for frame, _ in traceback.walk_stack(sys._getframe()))


def _runs_child(frame: FrameType) -> bool:
    """In a child of multiprocessing, the main program is what this frame calls."""
    module = frame.f_globals.get("__name__")
    return frame.f_code.co_name == "_bootstrap" and module == "multiprocessing.process"


def _forget_parent() -> None:
    global _frame
    _frame = None


os.register_at_fork(after_in_child=_forget_parent)
