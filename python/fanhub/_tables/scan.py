"""Waits for the tables that the core reads, and shows how far it has come."""

import contextlib
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from fanhub._archive.feeding import Feeder
from fanhub._core import tables
from fanhub._errors import ClosedError
from fanhub._options.extras import need
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import in_kernel
from fanhub._runtime.waiting import Steps

type Start = Callable[[tables.HistorySettings, tables.Query], tables.TableChannel]

_LONG_SECONDS = 1.0
_POLL_SECONDS = 0.1


class Scan:
    def __init__(
        self,
        engine: HubEngine,
        start: Start,
        query: tables.Query,
        progress: bool | None = False,
        label: str = "",
        *,
        with_archive: bool = True,
    ) -> None:
        archive = engine.archive if with_archive else None
        self._feeder = Feeder(archive, engine.settings, query) if archive else None
        feed = self._feeder.feed if self._feeder else None
        self._label = label
        self._engine = engine
        self._channel = start(tables.HistorySettings(engine.settings, feed), query)
        self._bar: Any = None
        self._bar_due: float | None = None
        if progress:
            self._bar_due = 0.0
        elif progress is None and (in_kernel() or (sys.stderr and sys.stderr.isatty())):
            self._bar_due = time.monotonic() + _LONG_SECONDS

    def next(self) -> Steps[tables.Table | None]:
        while True:
            if self._engine.closed:
                raise ClosedError("the hub is closed")
            ready = self._channel.wait(0)
            self._show_progress()
            if ready:
                return self._take()
            yield self._channel, time.monotonic() + _POLL_SECONDS

    def _take(self) -> tables.Table | None:
        try:
            return self._channel.take()
        except ClosedError:
            if self._feeder and self._feeder.error:
                raise self._feeder.error from self._feeder.error.__cause__
            raise

    def warnings_of(self, table: tables.Table) -> list[str]:
        """The table's own, and those about the archive that have not been given yet."""
        found, own = [], self._feeder.warnings if self._feeder else []
        while own:
            found.append(own.pop())
        return found + table.warnings

    @property
    def entries(self) -> int:
        """How many it has read."""
        return self._channel.entries

    def whole(self) -> Steps[tables.Table]:
        """The table of a reading that has only one."""
        with contextlib.closing(self):
            table = yield from self.next()
        assert table is not None
        return table

    def close(self) -> None:
        if not self._engine.inherited:
            self._channel.cancel()
            if self._feeder:
                self._feeder.feed.close()
        if self._bar is not None:
            self._bar.close()

    def _show_progress(self) -> None:
        if self._bar_due is None or time.monotonic() < self._bar_due:
            return
        if self._bar is None:
            with warnings.catch_warnings():
                # That a notebook has no widgets is nothing to act on: the bar is then text.
                warnings.simplefilter("ignore", need("tqdm", "tables").TqdmWarning)
                tqdm = need("tqdm.auto", "tables").tqdm
            layout = "{l_bar}{bar}| {remaining} left{postfix}"
            self._bar = tqdm(
                desc=self._label,
                total=1,
                initial=self._channel.share,
                leave=False,
                bar_format=layout,
            )
        self._bar.set_postfix_str(f"{self._channel.entries:,} entries read", refresh=False)
        self._bar.update(self._channel.share - self._bar.n)
