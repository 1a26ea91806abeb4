"""Keeps a subscription's rolling window filled."""

from collections.abc import Callable

from fanhub import _checks, _core
from fanhub._core import tables
from fanhub._engine import Engine
from fanhub._errors import Gap
from fanhub._request import nanoseconds, span_of
from fanhub._tables.arrow import need_pyarrow, warn
from fanhub._tables.gathering import gather
from fanhub._waiting import Steps, deadline_in


class Windowing:
    """Moves the records of one mailbox into one window."""

    def __init__(self, engine: Engine, mailbox: _core.Mailbox) -> None:
        need_pyarrow()
        self._engine = engine
        self._mailbox = mailbox
        self._window = tables.Window(engine.settings)

    def filler(
        self, span: object, max_rows: int, timeout: float | None
    ) -> Callable[[], Steps[tables.Window | Gap]]:
        """Returns an operation that takes what has arrived, and stops early at a gap."""
        deadline = deadline_in(timeout)
        self._window.resize(nanoseconds(span_of(span)), _checks.integer("max_rows", max_rows, 1))
        return lambda: self._fill(deadline)

    def _fill(self, deadline: float) -> Steps[tables.Window | Gap]:
        if self._mailbox.finished():
            raise self._engine.subscription_closed()
        if not (
            yield from gather(self._engine, self._mailbox, self._window, deadline, lambda: True)
        ):
            warn("the subscription is still catching up, so the window lacks the newest records")
        gap = self._mailbox.take_gap()
        return self._engine.gap(gap) if gap else self._window
