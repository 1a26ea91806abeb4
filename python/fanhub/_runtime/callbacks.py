"""What users' code may do to the thread or the event loop that runs it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fanhub._runtime.waiting import running_loop

T = TypeVar("T")


class Terminated(SystemExit):
    """Unwinds the main thread after SIGTERM."""


def is_interrupt(error: BaseException) -> bool:
    """Whether the error may come from a signal, and must therefore not be swallowed."""
    on_main = threading.current_thread() is threading.main_thread()
    return on_main and isinstance(error, KeyboardInterrupt | Terminated)


def is_for_task(error: BaseException, task: "asyncio.Task[object] | None") -> bool:
    """Whether an error that passed through users' code is meant to end the task that awaits it."""
    # The garbage collector closes a coroutine from outside its task.
    current = asyncio.current_task() if running_loop() else None
    if task is None or current is None or current is not task:
        return True
    if is_interrupt(error) or (isinstance(error, asyncio.CancelledError) and task.cancelling()):
        return True
    # Before Python 3.13, a TaskGroup that fails leaves its task marked as being cancelled.
    while task.uncancel():
        pass
    return False


async def error_of(work: Awaitable[object]) -> BaseException | None:
    """Awaits users' work, and returns what it raised. A task that raised SystemExit would stop its
    event loop."""
    task = asyncio.current_task()
    try:
        await work
    except BaseException as error:
        if is_for_task(error, task):
            raise
        return error
    return None


def describe(value: T, show: Callable[[T], str] = repr) -> str:
    """A user's object as text, even if its `__repr__` or `__str__` raises."""
    try:
        return show(value)
    except BaseException as error:
        if is_interrupt(error):
            raise
        return f"<{type(value).__name__}>"
