"""Python's part in a bookmark: who a reader is, and when an iterator has finished its events."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import weakref
from collections.abc import Callable, Iterator

from fanhub import _core
from fanhub._runtime import program

# How long subscribing waits to read the places, and closing to store one. Both go on without.
PATIENCE_SECONDS = 1.0


def identity(spec: _core.SubscriptionSpec, function: Callable[..., object] | None) -> str:
    """What a reader is known by from one run to the next. It is stored, so it must not change."""
    if spec.name:
        return f"name {spec.name}"
    topics = hashlib.blake2b(spec.selection_key, digest_size=8).hexdigest()
    if function is None:
        return f"iterator {topics}"
    while isinstance(function, functools.partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "builtins"
    # A spawned child imports the main script under another name.
    module = "__main__" if module == "__mp_main__" else module
    text = f"handler {module}:{named.__qualname__} {topics}"
    return text.encode(errors="replace").decode()


class Progress:
    """What an iterator has in hand. Asking for more finishes it, and so does a clean close."""

    def __init__(self, mailbox: _core.Mailbox, *, named: bool) -> None:
        self.failed = False
        self._mailbox = mailbox
        self._named = named
        self._concluded = False
        self._task: _TaskEnd | None = None
        program.observe()

    def note_task(self) -> None:
        """Says that the running task is the one that reads."""
        self._task = _end_of_running_task()

    def finish(self) -> None:
        self._mailbox.begin_work()

    @contextlib.contextmanager
    def gathering(self, withheld: Callable[[], object]) -> Iterator[None]:
        """Around the making of a table. If that is cut short, what has been `withheld` stays in
        hand until a later table has it."""
        self.finish()
        self._mailbox.keep_work(True)
        keep = False
        try:
            yield
        except BaseException:
            keep = bool(withheld())
            raise
        finally:
            self._mailbox.keep_work(keep or self.failed)

    def conclude(self, *, clean: bool) -> None:
        """For the subscription's own close. The first call stands."""
        if self._concluded:
            return
        self._concluded = True
        if clean:
            self.finish()
            if not self._named:
                self._mailbox.release_place()
        else:
            self.failed = True
            self._mailbox.keep_work(True)

    def conclude_with_hub(self) -> None:
        """For a hub's clean close, which cannot speak for another thread or task: that may be in
        the middle of an event, or have failed."""
        task = self._task
        if self._mailbox.worked_here() and (
            task is None or task.returned or task is _end_of_running_task()
        ):
            self.finish()


@dataclasses.dataclass
class _TaskEnd:
    """How a task ended. Holding the task itself would keep its subscriptions from closing."""

    returned: bool = False

    def note(self, task: asyncio.Task[object]) -> None:
        # `exception()` would keep asyncio from logging an exception that nobody retrieves.
        self.returned = not task.cancelled() and getattr(task, "_exception", task) is None


_task_ends: weakref.WeakKeyDictionary[asyncio.Task[object], _TaskEnd] = weakref.WeakKeyDictionary()


def _end_of_running_task() -> _TaskEnd | None:
    try:
        task = asyncio.current_task()
    except RuntimeError:  # There is no event loop.
        return None
    if task is None:
        return None
    end = _task_ends.get(task)
    if end is None:
        end = _task_ends[task] = _TaskEnd()
        task.add_done_callback(end.note)
    return end
