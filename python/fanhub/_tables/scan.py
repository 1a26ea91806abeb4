"""Waits for the tables that the core reads from Redis, and shows how far it has come."""

import contextlib
import sys
import time
import warnings
from typing import Any

from fanhub._core import tables
from fanhub._errors import ClosedError
from fanhub._options.extras import need
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import in_kernel
from fanhub._runtime.waiting import Steps

_LONG_SECONDS = 1.0
_POLL_SECONDS = 0.1


class Scan:
    def __init__(
        self, engine: HubEngine, channel: tables.TableChannel, progress: bool | None, label: str
    ) -> None:
        self._label = label
        self._engine = engine
        self._channel = channel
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
                return self._channel.take()
            yield self._channel, time.monotonic() + _POLL_SECONDS

    def whole(self) -> Steps[tables.Table]:
        """The table of a reading that has only one."""
        with contextlib.closing(self):
            table = yield from self.next()
        assert table is not None
        return table

    def close(self) -> None:
        if not self._engine.inherited:
            self._channel.cancel()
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
