"""Calls a user's function with a subscription's events."""

import asyncio
import contextvars
import dataclasses
import inspect
import logging
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from fanhub import _core, _notebook
from fanhub._engine import Engine
from fanhub._errors import Gap
from fanhub._waiting import Turn, ready, running_loop

MAX_BATCH = 5000

_running: contextvars.ContextVar[object] = contextvars.ContextVar("fanhub_handler", default=None)


@dataclasses.dataclass(eq=False)
class Order:
    """A subscription with a handler, as the user asked for it."""

    request: _core.Request
    function: Callable[[Any], object]
    batch: bool
    on_gap: Callable[[Gap], object] | None
    loop: asyncio.AbstractEventLoop | None = dataclasses.field(default_factory=running_loop)
    origin: _notebook.Origin = dataclasses.field(default_factory=_notebook.Origin)
    keeper: Callable[[], Any] = lambda: None
    """A weak reference to the life cycle that has taken it."""

    @property
    def label(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)


class Handler:
    """An order at work. It runs on the pool, and moves to an event loop for good once its function
    returns a coroutine. Nothing but the hub's `keeper` holds it while it waits."""

    def __init__(self, engine: Engine, order: Order, keeper: set["Handler"]) -> None:
        self.order = order
        self.mailbox = _core.Mailbox()
        self.done = _core.Outcome()
        self.subscribed = engine.core.subscribe(self.mailbox, order.request)
        self._engine = engine
        self._keeper = keeper
        self._reader = self.mailbox.reader(
            batch=MAX_BATCH if order.batch else 0, works=engine.settings.group is not None
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        keeper.add(self)
        engine.handlers.add(self)
        if inspect.iscoroutinefunction(order.function):
            self._move_to_loop(None)
        else:
            engine.pool.when_ready(self.mailbox, self._run)

    def __str__(self) -> str:
        return f"the handler {self.order.label}"

    def is_caller(self) -> bool:
        return _running.get() is self.done

    def stuck_on(self, stalled: asyncio.AbstractEventLoop | None) -> bool:
        """Whether this cannot run, given that the loop `stalled` does not."""
        return self._loop is not None and (self._loop is stalled or self._loop.is_closed())

    def _run(self) -> None:
        self.order.origin.run(self._work)

    def _work(self) -> None:
        token = _running.set(self.done)
        try:
            self._drain()
        finally:
            _running.reset(token)

    def _drain(self) -> None:
        function = self.order.function
        while True:
            for item in self._reader:
                try:
                    result = function(item)
                except BaseException as error:
                    self._report(error)
                    continue
                if result is not None and inspect.iscoroutine(result):
                    self._move_to_loop(result)
                    return
            gap = self.mailbox.take_gap()
            if gap is None:
                break
            if coroutine := self._tell(gap):
                loop = self._engine.loop(self.order.loop)
                asyncio.run_coroutine_threadsafe(self._await(coroutine), loop).exception()
        if self.mailbox.finished():
            self._finish()
        else:
            self._engine.pool.when_ready(self.mailbox, self._run)

    def _move_to_loop(self, first: Coroutine[Any, Any, object] | None) -> None:
        self._start_on(self._engine.loop(self.order.loop), first)

    def _start_on(
        self, loop: asyncio.AbstractEventLoop, first: Coroutine[Any, Any, object] | None
    ) -> None:
        self._loop = loop
        weak = weakref.ref(self)
        if loop is running_loop():
            self.order.origin.run(_start_task, weak, first)
        else:
            loop.call_soon_threadsafe(_start_task, weak, first, context=self.order.origin.context())

    async def _drain_async(self, turn: Turn) -> None:
        function = self.order.function
        while True:
            for item in self._reader:
                try:
                    result = function(item)
                    if inspect.isawaitable(result):
                        await result
                except BaseException as error:
                    self._report_async(error)
                if turn.over():
                    await turn.rest()
            gap = self.mailbox.take_gap()
            if gap is None:
                return
            if coroutine := self._tell(gap):
                await self._await(coroutine)

    async def _await(self, coroutine: Coroutine[Any, Any, object]) -> None:
        try:
            await coroutine
        except BaseException as error:
            self._report_async(error)

    def _tell(self, found: _core.Gap) -> Coroutine[Any, Any, object] | None:
        gap = self._engine.gap(found)
        if self.order.on_gap is None:
            self._engine.logs.write(logging.ERROR, "handler gap", f"{self} missed records: {gap}")
            return None
        try:
            result = self.order.on_gap(gap)
        except BaseException as error:
            self._report(error)
            return None
        return result if inspect.iscoroutine(result) else None

    def _report_async(self, error: BaseException) -> None:
        """Raises the error if it is meant for the task, and not the handler's own."""
        task = asyncio.current_task() if running_loop() else None
        if task is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
            raise error
        if isinstance(error, asyncio.CancelledError) and task.cancelling():
            raise error
        # Before Python 3.13, a TaskGroup that fails leaves its task marked as being cancelled.
        while task.uncancel():
            pass
        self._report(error)

    def _report(self, error: BaseException) -> None:
        self._engine.handler_errors += 1
        self._engine.logs.write(logging.ERROR, str(self), f"{self} raised an exception", error)

    def _finish(self) -> None:
        self._engine.abandon(self.mailbox)
        self._keeper.discard(self)
        self.done.succeed()


def _start_task(weak: weakref.ref[Handler], first: Coroutine[Any, Any, object] | None) -> None:
    def finish(task: asyncio.Task[None]) -> None:
        _ = task.cancelled() or task.exception()
        handler = weak()
        if handler is None or handler._engine.inherited:
            return
        if handler.mailbox.finished() or handler._engine.sealed:
            handler._finish()
        else:  # The loop is shutting down, and the hub is not.
            handler._start_on(handler._engine.own_loop(), None)

    asyncio.get_running_loop().create_task(_drive(weak, first)).add_done_callback(finish)


async def _drive(weak: weakref.ref[Handler], first: Coroutine[Any, Any, object] | None) -> None:
    turn = Turn()
    while handler := weak():
        _running.set(handler.done)
        if first:
            await handler._await(first)
            first = None
        turn.begin()
        await handler._drain_async(turn)
        mailbox = handler.mailbox
        if mailbox.finished():
            return
        del handler
        await ready(mailbox)
