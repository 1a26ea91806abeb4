"""Brings the core's log lines to `logging`, and puts Python's through the same rate limit."""

import logging

from fanhub import _core, _notebook

logger = logging.getLogger("fanhub")


class Logs:
    def __init__(self) -> None:
        self.core = _core.Log()
        self._origin = _notebook.Origin()

    def forward(self) -> None:
        for level, line in self.core.take():
            self._origin.run(logger.log, level, "%s", line)

    def write(self, level: int, kind: str, line: str, error: BaseException | None = None) -> None:
        """`kind` is what the rate is limited by, and must not come from users' data."""
        suffix = self.core.admit(kind)
        if suffix is not None:
            logger.log(level, "%s%s", line, suffix, exc_info=error)
