"""Waiting for the core, from a thread or from an event loop.

An operation that may wait is written once, as a generator of the signals that it waits for.
`run` and `run_async` drive it, and give the blocking call and its `_async` twin.
"""

import asyncio
import collections
import contextlib
import itertools
import math
import os
import time
import weakref
from collections.abc import Callable, Generator
from typing import Any

from fanhub import _core
from fanhub._options import checks
from fanhub._runtime.kernel import in_kernel

type Steps[T] = Generator[tuple[_core.Signal, float], None, T]
"""Yields a signal and a deadline on the monotonic clock. It is resumed by whichever comes first."""

FOREVER = math.inf

# Python runs signal handlers only between bytecodes, so this is how soon Ctrl-C ends a wait.
SLICE = 0.05
_TURN_SECONDS = 0.2
# One batch can have news for thousands of tasks. If all woke in one turn of their loop, its other
# work, such as HTTP requests, would wait for them all.
_WAKES_A_TURN = 10

tokens = itertools.count()


def deadline_in(timeout: float | None) -> float:
    return FOREVER if timeout is None else time.monotonic() + checks.seconds("timeout", timeout)


def seconds_until(deadline: float) -> float | None:
    """None if it never comes, and 0 once it has passed."""
    return None if deadline == FOREVER else max(deadline - time.monotonic(), 0)


def result_of(future: _core.Future) -> Steps[Any]:
    yield future, FOREVER
    return future.result()


def run[T](steps: Steps[T]) -> T:
    try:
        while True:
            signal, deadline = next(steps)
            while not signal.wait(min(SLICE, left := deadline - time.monotonic())) and left > 0:
                pass
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        steps.close()


def run_checking[T](steps: Steps[T], check: Callable[[], object]) -> T:
    """As `run`, for steps with no deadline. `check` is called between waits, and raises to end."""
    with contextlib.closing(steps):
        try:
            while True:
                check()
                next(steps)[0].wait(SLICE)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]


async def run_async[T](steps: Steps[T]) -> T:
    try:
        while True:
            await ready(*next(steps))
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        steps.close()


def watch(signal: _core.Signal) -> tuple[int, asyncio.Future[None]]:
    """A future for when the signal is ready, and the token by which it is watched."""
    loop = asyncio.get_running_loop()
    waker = _wakers.get(loop) or _wakers.setdefault(loop, _Waker(loop))
    token = next(tokens)
    future = waker.futures[token] = loop.create_future()
    signal.watch(waker.notifier, token)
    if waker.needs_turning:
        waker.keep_turning(loop)
    return token, future


async def ready(signal: _core.Signal, deadline: float = FOREVER) -> None:
    """Returns when the signal is ready or the deadline has passed."""
    if signal.wait(0):
        return
    token, future = watch(signal)
    loop = future.get_loop()
    waker = _wakers[loop]
    timer = None
    if deadline != FOREVER:
        timer = loop.call_later(deadline - time.monotonic(), waker.wake, token)
    try:
        await future
    finally:
        if timer:
            timer.cancel()
        if waker.futures.pop(token, None) or timer:
            signal.unwatch(token)


class Turn:
    """Keeps a coroutine that always has work from starving the rest of its loop."""

    def __init__(self) -> None:
        self._end = 0.0

    def over(self) -> bool:
        return time.monotonic() > self._end

    async def rest(self) -> None:
        await asyncio.sleep(0)
        self.begin()

    def begin(self) -> None:
        self._end = time.monotonic() + 0.001


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def release_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Closes a closed loop's notifier now, rather than when the loop is collected."""
    _wakers.pop(loop, None)


class _Waker:
    """One loop's notifier. It lives as long as the loop does."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.notifier = _core.LoopNotifier()
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.needs_turning = in_kernel()
        self._notified: collections.deque[int] = collections.deque()
        loop.add_reader(self.notifier.fileno(), self._on_notified)

    def keep_turning(self, loop: asyncio.AbstractEventLoop) -> None:
        """Keeps the loop turning while anyone waits. ipykernel answers an interrupt by queueing a
        callback, without waking the loop to run it."""
        self.needs_turning = not self.futures
        if self.futures:
            loop.call_later(_TURN_SECONDS, self.keep_turning, loop)

    def _on_notified(self) -> None:
        idle = not self._notified
        self._notified.extend(self.notifier.take())
        if idle:
            self._wake_some()

    def _wake_some(self) -> None:
        for _ in range(min(len(self._notified), _WAKES_A_TURN)):
            self.wake(self._notified.popleft())
        if self._notified:
            asyncio.get_running_loop().call_soon(self._wake_some)

    def wake(self, token: int) -> None:
        future = self.futures.pop(token, None)
        if future and not future.done():
            future.set_result(None)


_wakers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Waker] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_wakers.clear)
