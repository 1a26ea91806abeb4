"""A subscriber's handle."""

import asyncio
import contextlib
import datetime
import inspect
import operator
import reprlib
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import ClosedError, Error, Gap, InvalidTypeError, TimedOutError
from fanhub._notebook import html
from fanhub._options.item_form import ItemForm
from fanhub._runtime import places, program
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import (
    FOREVER,
    SLICE,
    Steps,
    Turn,
    deadline_in,
    ready,
    result_of,
    run,
    run_async,
)
from fanhub._subscribe import items
from fanhub._tables.arrow import need_pyarrow, to_arrow
from fanhub._tables.gathering import gather, position_of
from fanhub._tables.windowing import Extent, Windowing

if TYPE_CHECKING:
    import pyarrow


_MAX_ROWS = 1_000_000


class Subscription[Item = _core.Event](Closing):
    """The events of some topics, in stream order, from `Hub.subscribe`.

    Without a handler, read it with `for`, `async for` or `get`. Each item is an Event or an
    instance of `model`, or with `batch` a list or a table. Or read it as columns, with `table` or
    `window`. It closes when it is no longer referenced.

    With a handler, this only gives the position and closes the subscription, which lasts as long
    as the hub even if this is dropped.
    """

    def __init__(
        self,
        hub: object,
        engine: HubEngine,
        mailbox: _core.Mailbox,
        name: str | None,
        topics: object,
    ) -> None:
        self.name = name
        self._topics = topics
        self._hub = hub  # Holding a subscription keeps its hub open.
        self._engine = engine
        self._mailbox = mailbox
        self._reader: Iterator[Item] = iter(())
        self._waiting_reader: Iterator[Item] = iter(())
        self._readable = False
        self._on_gap: Callable[[Gap], object] | None = None
        self._turn = Turn()
        self._builder: tables.TableBuilder | None = None
        self._before_table: str | None = None
        self._windowing: Windowing | None = None
        self._progress: places.Progress | None = None

    def _make_readable(self, form: ItemForm, on_gap: Callable[[Gap], object] | None) -> None:
        readers: Iterable[Iterator[Any]] = items.readers(self._engine, self._mailbox, form, SLICE)
        if convert := items.converter(self._engine, form):
            readers = [filter(operator.is_not_none, map(convert, reader)) for reader in readers]
        self._reader, self._waiting_reader = readers
        if self._engine.has_bookmark:
            self._progress = places.Progress(self._mailbox, named=self.name is not None)
            self._engine.iterators.add(self._progress)
        self._readable = True
        self._on_gap = on_gap
        weakref.finalize(self, self._engine.abandon, self._mailbox).atexit = False

    @property
    def position(self) -> str:
        """Text that, as `since=`, resumes just after the last event that this has handed out.

        It is valid in any process that reads the same streams, and can be read after `close`.
        """
        return run(self._position())

    async def position_async(self) -> str:
        """As `position`, without blocking the event loop."""
        return await run_async(self._position())

    @property
    def closed(self) -> bool:
        """Whether there will be no more events."""
        return self._mailbox.finished()

    def get(self, timeout: float | None = None) -> Item:
        """Returns the next item, waiting for at most `timeout` seconds.

        Raises:
            TimeoutError: Nothing arrived in time.
            Gap: Records are missing, and there is no `on_gap`. The next call carries on.
            ClosedError: The subscription has ended.
        """
        item = next(self._reader, None)
        if item is not None:
            return item
        deadline = deadline_in(timeout)
        return self._past_gaps(lambda: self._next(deadline))

    async def get_async(self, timeout: float | None = None) -> Item:
        """As `get`, without blocking the event loop. Cancelling it loses nothing."""
        if self._turn.over():
            await self._turn.rest()
        if self._progress:
            self._progress.note_task()
        item = next(self._reader, None)
        if item is not None:
            return item
        deadline = deadline_in(timeout)
        found: Item = await self._past_gaps_async(lambda: self._next(deadline))
        self._turn.begin()
        return found

    def table(self, timeout: float | None = 0) -> "pyarrow.Table":
        """Takes what has arrived, as a table like `Hub.history`'s. It may be empty.

        It waits for at most `timeout` seconds: for a first record, and for a subscription that is
        behind to catch up. From one table to the next, columns are only added or widen.

        Raises:
            Gap: Records are missing here, and there is no `on_gap`. No table spans a gap.
            ClosedError: The subscription has ended, and all of its records have been taken.
        """
        deadline = deadline_in(timeout)
        with self._gathering(self._withheld_rows):
            return to_arrow(self._past_gaps(lambda: self._fill_table(deadline)).table())

    async def table_async(self, timeout: float | None = 0) -> "pyarrow.Table":
        """As `table`, without blocking the event loop. If it is cancelled, the next table has
        the records that it took."""
        deadline = deadline_in(timeout)
        await asyncio.sleep(0)
        with self._gathering(self._withheld_rows, in_task=True):
            builder: tables.TableBuilder = await self._past_gaps_async(
                lambda: self._fill_table(deadline)
            )
            return to_arrow(builder.table())

    def window(
        self,
        span: datetime.timedelta | float | str,
        *,
        max_rows: int = _MAX_ROWS,
        timeout: float | None = 10,
    ) -> "pyarrow.Table":
        """Takes what has arrived, and returns the last `span` of all that such calls have taken.

        A record is left out when it arrived more than `span` ago, or when a later one of its topic
        is more than `span` ahead of it in `time`. Subscribe with `since=span` to start full.

        Args:
            span: A timedelta, seconds, or an age such as "5m".
            max_rows: The most rows, counted from the newest. It warns if the span has more.
            timeout: How long to wait for a subscription that is behind, before warning that it is.

        Raises:
            Gap: As `table` does. The next call carries on, with the window intact.
        """
        fill = self._window_filler(span, max_rows, timeout)
        with self._gathering(lambda: True):
            return to_arrow(self._past_gaps(fill).table())

    async def window_async(
        self,
        span: datetime.timedelta | float | str,
        *,
        max_rows: int = _MAX_ROWS,
        timeout: float | None = 10,
    ) -> "pyarrow.Table":
        """As `window`, without blocking the event loop."""
        fill = self._window_filler(span, max_rows, timeout)
        with self._gathering(lambda: True, in_task=True):
            window = await self._past_gaps_async(fill)
            return to_arrow(await asyncio.to_thread(window.table))

    def commit(self) -> None:
        """Moves this subscription's place past all that it has handed out, and returns once that is
        stored. Asking for more events does the same without waiting. In a hub with no `group` this
        does nothing.

        Raises:
            ConnectError: Redis cannot be reached. The place is stored when it can be.
            ClosedError: The hub has closed, or an exception has closed the subscription.
        """
        run(self._commit())

    async def commit_async(self) -> None:
        """As `commit`, without blocking the event loop."""
        await run_async(self._commit())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        item = next(self._waiting_reader, None)
        try:
            return self.get() if item is None else item
        except ClosedError:
            if self.closed:
                self._engine.core.raise_if_failed()
                raise StopIteration from None
            raise

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        # This is `get_async` for the usual cases, without the cost of its further coroutines.
        if self._readable and not self._progress:
            if self._turn.over():
                await self._turn.rest()
            if (item := next(self._reader, None)) is None:
                await ready(self._mailbox)
                self._turn.begin()
                item = next(self._reader, None)
            if item is not None:
                return item
        try:
            return await self.get_async()
        except ClosedError:
            if self.closed:
                self._engine.core.raise_if_failed()
                raise StopAsyncIteration from None
            raise

    def __repr__(self) -> str:
        return f"<fanhub.Subscription{f' {self.name!r}' if self.name else ''}>"

    def _repr_html_(self) -> str:
        state, position = "inherited", None
        with contextlib.suppress(Error):
            state = "closed" if self.closed else "open"
            position = self.position
        facts = {
            "name": self.name,
            "topics": reprlib.repr(self._topics),
            "read by": "for, get, table or window" if self._readable else "a handler",
            "position": position,
        }
        return html.card("Subscription", state, facts)

    def _past_gaps[T](self, attempt: Callable[[], Steps[T | Gap]]) -> T:
        while isinstance(found := run(attempt()), Gap):
            if inspect.iscoroutine(result := self._tell(found)):
                result.close()
                raise InvalidTypeError("an async on_gap needs `async for` or get_async") from found
        return found

    async def _past_gaps_async[T](self, attempt: Callable[[], Steps[T | Gap]]) -> T:
        while isinstance(found := await run_async(attempt()), Gap):
            if inspect.isawaitable(result := self._tell(found)):
                await result
        return found

    def _require_readable(self) -> None:
        if not self._readable:
            raise InvalidTypeError("this subscription has a handler, which gets all of its events")

    def _gathering(
        self, withheld: Callable[[], object], *, in_task: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        if self._progress is None:
            return contextlib.nullcontext()
        if in_task:
            self._progress.note_task()
        return self._progress.gathering(withheld)

    def _withheld_rows(self) -> int:
        """Those that a table has taken and not handed out."""
        return self._builder.rows() if self._builder else 0

    def _commit(self) -> Steps[None]:
        self._require_readable()
        if self._progress is None:
            return
        if self._progress.failed:
            raise ClosedError("the subscription was closed by a failure, so its place stays")
        self._progress.finish()
        yield from result_of(self._engine.core.store_place(self._mailbox))

    def _fill_table(self, deadline: float) -> Steps[tables.TableBuilder | Gap]:
        need_pyarrow()
        self._require_readable()
        builder = self._builder = self._builder or tables.TableBuilder(
            self._engine.settings, _MAX_ROWS
        )
        if not builder.rows():
            self._before_table = yield from position_of(self._engine, self._mailbox)
        yield from gather(self._engine, self._mailbox, builder, deadline, builder.rows)
        if not builder.rows():
            if gap := self._mailbox.take_gap():
                return self._engine.gap(gap)
            if self._mailbox.finished():
                raise self._engine.subscription_closed()
        return builder

    def _window_filler(
        self, span: object, max_rows: int, timeout: float | None
    ) -> Callable[[], Steps[Extent | Gap]]:
        self._require_readable()
        self._windowing = self._windowing or Windowing(self._engine, self._mailbox)
        return self._windowing.filler(span, max_rows, timeout)

    def _next(self, deadline: float) -> Steps[Item | Gap]:
        self._require_readable()
        last_look = False
        while True:
            if (item := next(self._reader, None)) is not None:
                return item
            if gap := self._mailbox.take_gap():
                return self._engine.gap(gap)
            if self._mailbox.finished():
                raise self._engine.subscription_closed()
            if last_look:
                raise TimedOutError("no event arrived in time")
            last_look = time.monotonic() >= deadline
            if not last_look:
                yield self._mailbox, deadline
            elif self._engine.in_memory or not self._engine.inbox.settled():
                # What this process has just sent itself must be found, however short the timeout.
                yield self._engine.core.sync(), FOREVER

    def _tell(self, gap: Gap) -> object:
        if self._on_gap is None:
            raise gap
        return self._on_gap(gap)

    def _position(self) -> Steps[str]:
        if self._before_table and self._withheld_rows():
            return self._before_table
        position: str = yield from result_of(self._engine.core.position(self._mailbox))
        return position

    def _conclude(self, *, clean: bool) -> None:
        if self._progress and not self._engine.inherited:
            # Another thread must take nothing more, which would then count as finished.
            self._mailbox.stop()
            self._progress.conclude(clean=clean and not program.is_failing())

    def _close(self, *, blocking: bool) -> Steps[None]:
        yield from self._engine.unsubscribe(self._mailbox)
        if self._progress and not self._engine.inherited:
            stored = self._engine.core.store_place(self._mailbox)
            yield stored, time.monotonic() + places.PATIENCE_SECONDS
