"""Brings the core's log lines to `logging`, and puts Python's through the same rate limit."""

import contextlib
import logging
import sys

from fanhub import _core
from fanhub._runtime.callbacks import describe, is_interrupt
from fanhub._runtime.kernel import Origin

_logger = logging.getLogger("fanhub")


def log(level: int, line: str, error: BaseException | None = None) -> None:
    """If a user's filter or handler raises, the line goes to standard error instead."""
    try:
        _logger.log(level, "%s", line, exc_info=error)
    except BaseException as failure:
        if is_interrupt(failure):
            raise
        cause = "" if error is None else f": {describe(error)}"
        with contextlib.suppress(Exception):
            sys.stderr.write(f"fanhub: {line}{cause} (logging raised {describe(failure)})\n")


class Logs:
    def __init__(self) -> None:
        self.core = _core.Log()
        self._origin = Origin()

    def forward(self) -> None:
        for level, line in self.core.take():
            self._origin.run(log, level, line)

    def write(self, level: int, kind: str, line: str, error: BaseException | None = None) -> None:
        """`kind` is what the rate is limited by, and must not come from users' data."""
        suffix = self.core.admit(kind)
        if suffix is not None:
            log(level, line + suffix, error)
