"""Running users' code, and what that may do to the thread or the event loop that runs it."""

import asyncio
import contextlib
import contextvars
import dataclasses
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from fanhub._runtime.waiting import running_loop

running_call: contextvars.ContextVar[object] = contextvars.ContextVar("fanhub_call", default=None)
"""Within a handler, or a queue's writing of a batch, what stands for that."""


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
    cancelled = isinstance(error, asyncio.CancelledError) and task.cancelling() > 0
    return cancelled or is_interrupt(error)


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


@dataclasses.dataclass(frozen=True, slots=True)
class Outcome:
    """What a callback returned, or raised."""

    value: Any = None
    error: BaseException | None = None


Schedule = Callable[[Coroutine[Any, Any, None]], "Future[None] | None"]
"""Has a coroutine run: on an event loop, whose future it returns, or at once."""


def run_callback(
    schedule: Schedule, function: Callable[..., object], *arguments: object
) -> Future[Outcome]:
    """Calls a user's `def` or `async def` here, and schedules the awaiting of what it returns. The
    future is cancelled if the task is. Only an interrupt is raised."""
    done = Future[Outcome]()

    async def finish(work: Awaitable[object]) -> None:
        task = asyncio.current_task()
        try:
            done.set_result(Outcome(await work))
        except BaseException as error:
            if is_for_task(error, task):
                raise
            done.set_result(Outcome(error=error))

    def end(_: object) -> None:
        if done.cancel() and inspect.iscoroutine(result):
            with contextlib.suppress(ValueError, RuntimeError):  # It is still running.
                result.close()  # It may never have begun.

    try:
        if not inspect.isawaitable(result := function(*arguments)):
            done.set_result(Outcome(result))
        elif scheduled := schedule(finish(result)):
            scheduled.add_done_callback(end)
    except BaseException as error:
        if is_interrupt(error):
            raise
        done.set_result(Outcome(error=error))
    return done


def describe[T](value: T, show: Callable[[T], str] = repr) -> str:
    """A user's object as text, even if its `__repr__` or `__str__` raises."""
    try:
        return show(value)
    except BaseException as error:
        if is_interrupt(error):
            raise
        return f"<{type(value).__name__}>"
