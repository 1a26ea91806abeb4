"""Keeps a subscription's rolling window filled."""

import contextlib
import dataclasses
from collections.abc import Callable

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import ClosedError, Gap
from fanhub._options import checks
from fanhub._options.times import nanoseconds, span_of
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, deadline_in, result_of
from fanhub._tables.arrow import need_pyarrow, warn
from fanhub._tables.gathering import gather


@dataclasses.dataclass(frozen=True)
class Extent:
    """The part of a window that one call asks for."""

    window: tables.Window
    nanoseconds: int
    max_rows: int

    def table(self) -> tables.Table:
        return self.window.table(self.nanoseconds, self.max_rows)


class Windowing:
    """Moves the records of one mailbox into one window."""

    def __init__(self, engine: HubEngine, mailbox: _core.Mailbox) -> None:
        need_pyarrow()
        self._engine = engine
        self._mailbox = mailbox
        self._window = tables.Window(engine.settings)

    def filler(
        self, span: object, max_rows: int, timeout: float | None
    ) -> Callable[[], Steps[Extent | Gap]]:
        """Returns an operation that takes what has arrived, and stops early at a gap."""
        deadline = deadline_in(timeout)
        extent = Extent(
            self._window, nanoseconds(span_of(span)), checks.integer("max_rows", max_rows, 1)
        )
        self._window.resize(extent.nanoseconds, extent.max_rows)
        return lambda: self._fill(extent, deadline)

    def _fill(self, extent: Extent, deadline: float) -> Steps[Extent | Gap]:
        if self._mailbox.finished():
            raise self._engine.subscription_closed()
        caught_up = yield from gather(
            self._engine, self._mailbox, self._window, deadline, lambda: True
        )
        if gap := self._mailbox.take_gap():
            return self._engine.gap(gap)
        if cause := (yield from self._outage()):
            warn(f"the hub is not connected, so the window may lack the newest records: {cause}")
        elif not caught_up:
            warn("the subscription is still catching up, so the window lacks the newest records")
        return extent

    def _outage(self) -> Steps[str | None]:
        with contextlib.suppress(ClosedError):
            stats = yield from result_of(self._engine.core.stats())
            if not stats["connected"] and not self._engine.sealed:
                return str(stats["error"])
        return None
