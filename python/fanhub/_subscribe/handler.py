"""Calls a user's function with a subscription's events."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import inspect
import itertools
import logging
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from fanhub import _core
from fanhub._errors import Gap
from fanhub._options.item_form import ItemForm
from fanhub._runtime import places
from fanhub._runtime.callbacks import error_of, is_for_task, running_call
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin
from fanhub._runtime.waiting import Turn, ready, running_loop
from fanhub._subscribe import items

# In a steady flow, waiting on the handler's own thread costs less than going through the pool.
_PATIENCE_SECONDS = 0.02


@dataclasses.dataclass(eq=False)
class HandlerSpec:
    """A subscription with a handler, as the user asked for it."""

    spec: _core.SubscriptionSpec
    function: Callable[[Any], object]
    form: ItemForm
    on_gap: Callable[[Gap], object] | None
    loop: asyncio.AbstractEventLoop | None = dataclasses.field(default_factory=running_loop)
    origin: Origin = dataclasses.field(default_factory=Origin)
    lifecycle: Callable[[], Any] = lambda: None
    """A weak reference to the life cycle that has taken it."""
    handler: "Callable[[], Handler | None]" = lambda: None
    """A weak reference to the handler that works on it."""

    @property
    def label(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)


class Handler:
    """Calls a function with a mailbox's events: on the pool, and on an event loop for good once the
    function returns a coroutine. Nothing but the hub's `kept` holds it while it waits."""

    def __init__(self, engine: HubEngine, declared: HandlerSpec, kept: set[object]) -> None:
        self.declared = declared
        self.mailbox = _core.Mailbox()
        self.done = _core.Future()
        if engine.has_bookmark:
            self.mailbox.identify(places.identity(declared.spec, declared.function))
        self.subscribed = engine.core.subscribe(self.mailbox, declared.spec)
        self._engine = engine
        self._kept = kept
        self._reader, self._waiting_reader = items.readers(
            engine, self.mailbox, declared.form, _PATIENCE_SECONDS
        )
        self._function = declared.function
        if convert := items.converter(engine, declared.form):
            function = declared.function
            self._function = lambda read: (
                None if (item := convert(read)) is None else function(item)
            )
        self._interrupted: list[object] = []
        """The item that was being handled when the user's event loop shut down."""
        self._gap: _core.Gap | None = None
        """The gap that a task is to tell, or was telling when the user's event loop shut down."""
        self._loop: asyncio.AbstractEventLoop | None = None
        declared.handler = weakref.ref(self)
        kept.add(self)
        engine.handlers.add(self)
        if inspect.iscoroutinefunction(declared.function):
            self._move_to_loop(None)
        else:
            engine.runner.pool.when_ready(self.mailbox, self._run)

    def __str__(self) -> str:
        return f"the handler {self.declared.label}"

    def is_caller(self) -> bool:
        return running_call.get() is self.done

    def stuck_on(self, stalled: asyncio.AbstractEventLoop | None) -> bool:
        """Whether this cannot run, given that the loop `stalled` does not."""
        return self._loop is not None and (self._loop is stalled or self._loop.is_closed())

    def _run(self) -> None:
        self.declared.origin.run(self._work)

    def _work(self) -> None:
        token = running_call.set(self.done)
        may_wait = self._engine.runner.pool.may_wait
        waits = may_wait.acquire(blocking=False)
        try:
            self._drain(self._waiting_reader if waits else self._reader)
        finally:
            if waits:
                may_wait.release()
            running_call.reset(token)

    def _drain(self, reader: _core.Reader) -> None:
        function = self._function
        while True:
            for item in reader:
                try:
                    result = function(item)
                except BaseException as error:
                    self._report(error)
                    continue
                if result is not None and inspect.iscoroutine(result):
                    # The task may be cancelled before the coroutine has ended, or even begun.
                    self._interrupted = [item] if self._engine.has_bookmark else []
                    self._move_to_loop(result)
                    return
            gap = self.mailbox.take_gap()
            if gap is None:
                break
            told = self._engine.runner.call(self.declared.loop, self._tell, gap)
            with contextlib.suppress(concurrent.futures.CancelledError):
                self._report(told.result().error)
        if self.mailbox.finished():
            self._finish()
        else:
            self._engine.runner.pool.when_ready(self.mailbox, self._run)

    def _move_to_loop(
        self, first: Coroutine[Any, Any, object] | None, *, own: bool = False
    ) -> None:
        weak = weakref.ref(self)
        try:
            loop = (
                self._engine.runner.own_loop()
                if own
                else self._engine.runner.loop(self.declared.loop)
            )
            self._loop = loop
            if loop is running_loop():
                self.declared.origin.run(_start_task, weak, first)
            else:
                context = self.declared.origin.context()
                loop.call_soon_threadsafe(_start_task, weak, first, context=context)
        except RuntimeError:  # The loop, or the hub, has just closed.
            if own:
                self._finish()
            else:
                self._move_to_loop(first, own=True)

    async def _drain_async(self, turn: Turn) -> None:
        function, task = self._function, asyncio.current_task()
        while True:
            if gap := self._gap:
                if not self._repeats_interrupted():
                    self._gap = None
                await self._await(self._tell_async(gap))
                self._gap = None
            again, self._interrupted = self._interrupted, []
            for item in itertools.chain(again, self._reader):
                try:
                    result = function(item)
                    if inspect.isawaitable(result):
                        await result
                except BaseException as error:
                    if is_for_task(error, task):
                        self._note_interruption(item, error)
                        raise
                    self._report(error)
                if turn.over():
                    await turn.rest()
            self._gap = self.mailbox.take_gap()
            if self._gap is None:
                return

    def _repeats_interrupted(self) -> bool:
        """A bookmark must not pass what was cut short, which comes again on the hub's own loop."""
        return self._engine.has_bookmark and not self._engine.runner.is_own_loop(self._loop)

    def _note_interruption(self, item: object, error: BaseException) -> None:
        if self._repeats_interrupted():
            self._interrupted = [item]
        elif isinstance(error, asyncio.CancelledError):
            self._engine.runner.count_error()
            line = f"{self} was cancelled in the middle of an event"
            self._engine.logs.write(logging.WARNING, "cancelled", line)

    async def _await(self, coroutine: Coroutine[Any, Any, object]) -> None:
        self._report(await error_of(coroutine))

    def _tell(self, found: _core.Gap) -> Coroutine[Any, Any, object] | None:
        gap = self._engine.gap(found)
        if self.declared.on_gap is not None:
            # A task that it starts runs beside the handler, and is not waited for.
            result = self.declared.on_gap(gap)
            return result if inspect.iscoroutine(result) else None
        self._engine.logs.write(logging.ERROR, "handler gap", f"{self} missed records: {gap}")
        return None

    async def _tell_async(self, found: _core.Gap) -> None:
        if coroutine := self._tell(found):
            await coroutine

    def _report(self, error: BaseException | None) -> None:
        if error is not None:
            self._engine.runner.report(str(self), error)

    def _finish(self) -> None:
        self._engine.abandon(self.mailbox)
        self._kept.discard(self)
        self.done.succeed()


def _start_task(weak: weakref.ref[Handler], first: Coroutine[Any, Any, object] | None) -> None:
    def finish(task: asyncio.Task[None]) -> None:
        _ = task.cancelled() or task.exception()
        handler = weak()
        if handler is None or handler._engine.inherited:
            return
        if handler.mailbox.finished():
            handler._finish()
        else:  # The task was cancelled, as when its loop shuts down.
            handler._move_to_loop(None, own=True)

    asyncio.get_running_loop().create_task(_drive(weak, first)).add_done_callback(finish)


async def _drive(weak: weakref.ref[Handler], first: Coroutine[Any, Any, object] | None) -> None:
    turn = Turn()
    while handler := weak():
        running_call.set(handler.done)
        if first:
            await handler._await(first)
            first, handler._interrupted = None, []
        turn.begin()
        await handler._drain_async(turn)
        mailbox = handler.mailbox
        if mailbox.finished():
            return
        del handler
        await ready(mailbox)
