"""A subscriber's handle."""

import inspect
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, Self, TypeVar

from fanhub import _checks, _core
from fanhub._closing import Closing
from fanhub._engine import Engine
from fanhub._errors import ClosedError, Gap, InvalidTypeError, TimedOutError
from fanhub._handler import MAX_BATCH
from fanhub._waiting import FOREVER, Steps, Turn, answer, run, run_async

Item = TypeVar("Item")


class Subscription(Closing, Generic[Item]):
    """The events of some topics, in stream order, from `Hub.subscribe`.

    Without a handler, read it with `for`, `async for` or `get`. Each item is an Event, or a list
    of them with `batch=True`. It closes when it is no longer referenced.

    With a handler, this only gives the position and closes the subscription, which lasts as long
    as the hub even if this is dropped.
    """

    def __init__(self, hub: object, engine: Engine, mailbox: _core.Mailbox, name: str | None):
        self.name = name
        self._hub = hub  # Holding a subscription keeps its hub open.
        self._engine = engine
        self._mailbox = mailbox
        self._reader: Iterator[Item] = iter(())
        self._readable = False
        self._on_gap: Callable[[Gap], object] | None = None
        self._turn = Turn()

    def _make_readable(self, batch: bool, on_gap: Callable[[Gap], object] | None) -> None:
        self._reader = self._mailbox.reader(batch=MAX_BATCH if batch else 0)
        self._readable = True
        self._on_gap = on_gap
        weakref.finalize(self, self._engine.abandon, self._mailbox).atexit = False

    @property
    def position(self) -> str | None:
        """Text that, as `since=`, resumes just after the last event that this has handed out.

        It is valid in any process that reads the same streams, and can be read after `close`.
        It is None on a memory:// hub.
        """
        return run(self._position())

    async def position_async(self) -> str | None:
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
        deadline = _deadline(timeout)
        while isinstance(found := run(self._next(deadline)), Gap):
            if inspect.iscoroutine(result := self._tell(found)):
                result.close()
                raise InvalidTypeError("an async on_gap needs `async for` or get_async") from found
        return found

    async def get_async(self, timeout: float | None = None) -> Item:
        """As `get`, without blocking the event loop. Cancelling it loses nothing."""
        if self._turn.over():
            await self._turn.rest()
        item = next(self._reader, None)
        if item is not None:
            return item
        deadline = _deadline(timeout)
        while isinstance(found := await run_async(self._next(deadline)), Gap):
            if inspect.isawaitable(result := self._tell(found)):
                await result
        self._turn.begin()
        return found

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        item = next(self._reader, None)
        try:
            return self.get() if item is None else item
        except ClosedError:
            if self.closed:
                raise StopIteration from None
            raise

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        try:
            return await self.get_async()
        except ClosedError:
            if self.closed:
                raise StopAsyncIteration from None
            raise

    def __repr__(self) -> str:
        return f"<fanhub.Subscription{f' {self.name!r}' if self.name else ''}>"

    def _next(self, deadline: float) -> Steps[Item | Gap]:
        if not self._readable:
            raise InvalidTypeError("this subscription has a handler, which gets all of its events")
        last_look = False
        while True:
            if (item := next(self._reader, None)) is not None:
                return item
            if gap := self._mailbox.take_gap():
                return self._engine.gap(gap)
            if self._mailbox.finished():
                raise ClosedError("the subscription is closed")
            if last_look:
                raise TimedOutError("no event arrived in time")
            last_look = time.monotonic() >= deadline
            if not last_look:
                yield self._mailbox, deadline
            elif not self._engine.inbox.settled():
                # What `dispatch` has counted as delivered must be found, however short the timeout.
                yield self._engine.core.sync(), FOREVER

    def _tell(self, gap: Gap) -> object:
        if self._on_gap is None:
            raise gap
        return self._on_gap(gap)

    def _position(self) -> Steps[str | None]:
        if self._engine.settings.address is None:
            return None
        position: str = yield from answer(self._engine.core.position(self._mailbox))
        return position

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._engine.unsubscribe(self._mailbox)


def _deadline(timeout: float | None) -> float:
    return FOREVER if timeout is None else time.monotonic() + _checks.seconds("timeout", timeout)
