"""`Hub.consume` and `Hub.pipe`. In both, the core reads a group into a queue, and acknowledges
what leaves it; a worker has a private queue in which every entry is its own key."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import itertools
import os
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Required, TypedDict

from fanhub import _core
from fanhub._errors import ClosedError, DeadlockError, InvalidValueError
from fanhub._notebook import reruns
from fanhub._options import checks
from fanhub._options.item_form import DEFAULT_BATCH, ItemForm, item_form
from fanhub._options.times import Since, since_text
from fanhub._options.where import Where, where_text
from fanhub._queue.deferred import DeferredQueue
from fanhub._queue.writer import Hooks, Partial, Writer
from fanhub._runtime.callbacks import is_for_task
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.logs import Logs
from fanhub._runtime.waiting import Steps, Turn, result_of, run, run_async, running_loop
from fanhub._stats import WorkerStats
from fanhub._subscribe.items import report_invalid
from fanhub._subscribe.lifecycle import HubLifecycle
from fanhub._tables.arrow import table_maker

# Workers and pipes have this long to finish. What they leave stays pending in Redis.
_CLOSE_SECONDS = 5.0
# A handler that turns slow reports this often, so that its work is acknowledged as it goes.
_TURN_SECONDS = 0.1
# The deliveries that an entry may end a pipe's process on. Each costs the wait for a lease.
_PIPE_ATTEMPTS = 5
_REMEMBERED_INVALID = 50_000


class ConsumeOptions(TypedDict, total=False):
    """The options of `Hub.consume`, which describes them."""

    group: Required[str]
    where: Where
    since: Since
    claim_after: float
    max_attempts: int
    give_up_after: float


@dataclasses.dataclass
class GroupOptions:
    group: str
    since: Since
    claim_after: float
    where: Where
    max_attempts: int = _PIPE_ATTEMPTS


class GroupConsumer:
    """A worker or a pipe at work. Its hub keeps it."""

    def __init__(
        self, life: HubLifecycle, engine: HubEngine, core: _core.Queue, writer: Writer, sink: object
    ) -> None:
        self.engine = engine
        self._worker = _core.Worker(engine.core)
        self._kept = life.kept
        self._core = core
        self._writer = writer
        self._sink = sink  # The writer holds it only weakly.
        self._group = ""
        self._closing = False
        self._last_stats: _core.Future | None = None

    def start(self, options: GroupOptions, key_fields: list[str], bare_key: bool) -> Steps[None]:
        self._kept.add(self)
        self.engine.consumers.add(self)
        self.engine.workers.add(self)
        try:
            group = self._group = checks.text("group", options.group)
            if group == self.engine.settings.group:
                raise InvalidValueError(f"the group {group!r} is this hub's bookmark; use another")
            for old in reruns.earlier(("member", group), self):
                yield from old.close(blocking=True)
            claim_after = min(checks.duration("claim_after", options.claim_after, 0.1), 1e6)
            opened = self._worker.open(
                queue=self._core,
                group=group,
                name=f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}",
                since=since_text(options.since),
                claim_after_ms=round(claim_after * 1000),
                max_attempts=options.max_attempts,
                where=where_text(options.where),
                key_fields=key_fields,
                bare_key=bare_key,
            )
            yield from result_of(opened)
        except BaseException:
            next(self.stop(), None)
            raise

    def __str__(self) -> str:
        return f"the group {self._group!r}"

    def is_caller(self) -> bool:
        return self._writer.is_caller()

    def stuck_on(self, stalled: asyncio.AbstractEventLoop | None) -> bool:
        return stalled is not None and self._writer.needs_this_loop()

    def check(self, drain: _core.Drain) -> _core.Future:
        """Has what waits written now. The answer is whether the group is done."""
        self._core.trigger()
        return drain.check_group(self.engine.core, self._group)

    def stats(self) -> Steps[WorkerStats]:
        try:
            stats: WorkerStats = yield from result_of(self._last_stats or self._worker.stats())
        except ClosedError:
            # If it was stopped meanwhile, the core may have forgotten it.
            if self._last_stats is None:
                raise
        if self._last_stats is not None:
            stats = yield from result_of(self._last_stats)
        return stats

    def redrive(self, force: bool, *, blocking: bool) -> Steps[int]:
        if self._writer.is_caller():
            raise DeadlockError("redrive would wait for the very call that it is made from")
        if blocking and self._writer.needs_this_loop():
            raise DeadlockError("redrive would block the loop that writes; await redrive_async")
        given: int = yield from result_of(self._worker.redrive(bool(force)))
        return given

    def pause(self) -> Steps[None]:
        with contextlib.suppress(ClosedError):
            yield from result_of(self._worker.stop_reading())

    def close(self, *, blocking: bool) -> Steps[None]:
        if self.engine.inherited or self._closing:
            return
        self._closing = True
        try:
            yield from self.pause()
            writer = self._writer
            if not writer.is_caller() and not (blocking and writer.needs_this_loop()):
                yield self._core.flush(), time.monotonic() + _CLOSE_SECONDS
        except BaseException:
            next(self.stop(), None)
            raise
        yield from self.stop()

    def stop(self) -> Steps[None]:
        self._closing = True
        self._kept.discard(self)
        self.engine.consumers.discard(self)
        self.engine.workers.discard(self)
        if isinstance(self._sink, _HandlerSink):
            self._writer.stop()
            self._sink.stop()
        self._last_stats = self._last_stats or self._worker.close()
        yield self._last_stats, time.monotonic() + _CLOSE_SECONDS


class Worker(Closing):
    """A member of a consumer group, from `Hub.consume` or `Hub.pipe`. It lasts as long as the hub
    even if this is dropped.

    Closing it stops the reading, gives what has been read five seconds to be done, acknowledges
    that, and lets other members take over the rest at once.
    """

    def __init__(self, hub: object, consumer: GroupConsumer, group: str) -> None:
        self.group = group
        self._hub = hub  # Holding a worker keeps its hub open.
        self._consumer = consumer

    def __repr__(self) -> str:
        return f"<fanhub.Worker of group {self.group!r}>"

    def stats(self) -> WorkerStats:
        """The worker's state and counters."""
        return run(self._consumer.stats())

    async def stats_async(self) -> WorkerStats:
        """As `stats`, without blocking the event loop."""
        return await run_async(self._consumer.stats())

    def redrive(self, *, force: bool = False) -> int:
        """Gives the group's dead letters to this member, and returns how many once they are queued.

        Each is removed when it has been handled, and stays if it fails again. No other group or
        subscriber sees them. A pipe must hold its lease, and drops those whose key has a newer
        entry.

        Args:
            force: A pipe also writes those whose newer entries, if any, have left the stream.
                That may put an old value over a newer one.
        """
        return run(self._consumer.redrive(force, blocking=True))

    async def redrive_async(self, *, force: bool = False) -> int:
        """As `redrive`, without blocking the event loop."""
        return await run_async(self._consumer.redrive(force, blocking=False))

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._consumer.close(blocking=blocking)


class _HandlerSink:
    """The sink of a worker's private queue."""

    def __init__(self, handler: Callable[[Any], object], batch: bool, group: str) -> None:
        self._handler = handler
        self._batch = batch
        self._deadline = 0.0
        self._hooks = Hooks(f"the handler of group {group!r}")

    def process(self, events: list[_core.Event]) -> object:
        handler = self._handler
        if self._batch or len(events) == 1:
            return handler(events if self._batch else events[0])
        errors: dict[int, BaseException] = {}
        self._deadline = time.monotonic() + _TURN_SECONDS
        now = time.monotonic
        for index, event in enumerate(events):
            try:
                result = handler(event)
                if result is not None and inspect.isawaitable(result):
                    return self._process_async(events, index, result, errors)
            except BaseException as error:
                errors[index] = error
            if now() > self._deadline:
                break
        raise Partial(errors, len(events) - index - 1)

    def stop(self) -> None:
        self._deadline = 0.0

    async def _process_async(
        self,
        events: list[_core.Event],
        start: int,
        first: Awaitable[object],
        errors: dict[int, BaseException],
    ) -> None:
        turn, task = Turn(), asyncio.current_task()
        for index in range(start, len(events)):
            try:
                result = first if index == start else self._handler(events[index])
                if inspect.isawaitable(result):
                    await result
            except BaseException as error:
                if is_for_task(error, task):
                    raise
                errors[index] = error
            if turn.over():
                await turn.rest()
            if time.monotonic() > self._deadline:
                break
        raise Partial(errors, len(events) - index - 1)


def _with_items(
    handler: Callable[[Any], object], engine: HubEngine, form: ItemForm
) -> Callable[[Any], object]:
    if form.as_table:
        # Each table starts afresh, so that one bad value cannot widen a column of all later ones.
        return lambda events: handler(table_maker(engine.settings)(events))
    if (validate := form.validate) is None:
        return handler
    # A record that does not validate fails like any other, and so is tried many times.
    attempts = functools.lru_cache(_REMEMBERED_INVALID)(lambda *record: itertools.count())

    def convert(event: _core.Event) -> object:
        try:
            return validate(event)
        except Exception as error:
            if next(attempts(event.stream, event.id, hash(event.json))) == 0:
                report_invalid(engine, form, event, error)
            raise

    if form.batch_size:
        return lambda events: handler(list(map(convert, events)))
    return lambda event: handler(convert(event))


def consume(
    hub: object,
    life: HubLifecycle,
    options: GroupOptions,
    handler: Callable[[Any], object],
    give_up_after: float,
    batch: object,
    model: object,
) -> Steps[Worker]:
    if not callable(handler):
        raise checks.wrong_type("handler", "a function", handler)
    options.max_attempts = checks.integer("max_attempts", options.max_attempts, 1, 1_000_000)
    give_up_after = checks.duration("give_up_after", give_up_after, 0)
    form = item_form(life.settings, batch, model)
    engine = yield from life.start()
    core = _core.Queue(
        period=0,
        batch_size=form.batch_size or DEFAULT_BATCH,
        max_keys=2**62,
        wait_for_busy=0,
        attempts=options.max_attempts,
        give_up_after=give_up_after,
    )
    sink = _HandlerSink(_with_items(handler, engine, form), form.batch_size > 0, options.group)
    writer = Writer(sink, keyed=False)
    writer.loop = running_loop() or engine.runner.home_loop
    writer.uses_loop = inspect.iscoroutinefunction(handler)
    writer.start(core, Logs())
    consumer = GroupConsumer(life, engine, core, writer, sink)
    yield from consumer.start(options, [], False)
    return Worker(hub, consumer, options.group)


def pipe(
    hub: object,
    life: HubLifecycle,
    options: GroupOptions,
    queue: DeferredQueue,
    key: str | Iterable[str] | None,
) -> Steps[Worker]:
    if not isinstance(queue, DeferredQueue):
        raise checks.wrong_type("queue", "a DeferredQueue", queue)
    fields = checks.texts("key", key)
    if key is not None and not fields:
        raise InvalidValueError("key must name at least one field")
    engine = yield from life.start()
    # The core takes an empty name for the topic field.
    fields = fields or ["", engine.settings.layout.name_field]
    consumer = GroupConsumer(life, engine, queue._started().core, queue._writer, queue)
    queue._started().feeders.add(consumer)
    yield from consumer.start(options, fields, isinstance(key, str))
    return Worker(hub, consumer, options.group)
