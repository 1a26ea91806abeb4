"""Which loan a `commit(key)` ends.

A key can have two values out at once: one that waits to be written until it is returned, and a new
one. `commit` is given only the key, so loans are kept by who took them.
"""

import asyncio
import dataclasses
import threading
from collections.abc import Hashable
from typing import Any

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._runtime.waiting import running_loop


@dataclasses.dataclass
class _Held:
    value: Any
    loan: _core.Loan
    times: int = 1
    removed: bool = False


@dataclasses.dataclass
class _Key:
    held: dict[object, _Held] = dataclasses.field(default_factory=dict)
    strangers: int = 0
    """Commits by a thread or task that had borrowed nothing, on behalf of who knows whom."""


class Borrowers:
    def __init__(self) -> None:
        self._keys: dict[Hashable, _Key] = {}
        self._lock = threading.RLock()

    def again(self, key: Hashable) -> list[Any]:
        """Lends the caller the value that it has already, if it has one."""
        with self._lock:
            record = self._keys.get(key)
            held = record.held.get(_caller()) if record else None
            if held is None or held.removed:
                return []
            held.times += 1
            return [held.value]

    def add(self, key: Hashable, value: Any, loan: _core.Loan) -> None:
        with self._lock:
            held, caller = self._keys.setdefault(key, _Key()).held, _caller()
            held[caller] = _Held(value, loan, held[caller].times + 1 if caller in held else 1)

    def forget_values(self, key: Hashable) -> None:
        """They have been removed from the queue. Their commits are still to come."""
        with self._lock:
            for held in self._keys.get(key, _Key()).held.values():
                held.removed = True

    def commit(self, key: Hashable) -> list[_core.Loan]:
        """Returns the loans that are now certain to have ended."""
        caller = _caller()
        with self._lock:
            record = self._keys.get(key)
            if record is None:
                raise InvalidValueError(f"the key {key!r:.200} is not borrowed")
            ended = []
            if held := record.held.get(caller):
                held.times -= 1
                if not held.times:
                    ended.append(record.held.pop(caller).loan)
            else:
                record.strangers += 1
            if record.strangers >= sum(held.times for held in record.held.values()):
                ended += [held.loan for held in self._keys.pop(key).held.values()]
            return ended


def _caller() -> object:
    return (running_loop() and asyncio.current_task()) or threading.current_thread()
