"""`Hub.archiver`: a thread that has the core read, and decides when to write."""

import atexit
import collections
import contextlib
import dataclasses
import logging
import threading
import time
from typing import cast

from fanhub import _core
from fanhub._archive.folder import Folder
from fanhub._archive.locks import Lock, lock_of
from fanhub._archive.writer import Writer
from fanhub._core import tables
from fanhub._errors import ArchiveError, ClosedError, ForkError, InvalidValueError, TimedOutError
from fanhub._notebook import html, reruns
from fanhub._options.extras import need
from fanhub._options.times import span_of
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin
from fanhub._runtime.lifecycle import ConnectedLifecycle
from fanhub._runtime.waiting import FOREVER, Steps, deadline_in, run, run_async
from fanhub._stats import ArchiverStats

_LEAST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_RETRY_SECONDS = 1.0
_FEW_ENTRIES = 10_000
_EXPIRY_SECONDS = 3600.0
# A smaller number is most likely meant as days, and would delete them.
_LEAST_KEEP = 3600.0
# On close, the last read has so long, and then the last write.
_LAST_READ_SECONDS, _LAST_WRITE_SECONDS = 2.0, 20.0


@dataclasses.dataclass(frozen=True)
class ArchiverOptions:
    location: str
    every: float
    keep: float | None


@dataclasses.dataclass
class _Request:
    done: _core.Future = dataclasses.field(default_factory=_core.Future)
    error: Exception | None = None

    def answer(self, error: Exception | None) -> None:
        if not self.done.wait(0):
            self.error = error
            self.done.succeed()


class ArchiverEngine:
    """An archiver at work. Its thread holds this and never the hub."""

    def __init__(self, engine: HubEngine, options: ArchiverOptions) -> None:
        self.name = "an archive"
        self.counts = collections.Counter(entries=0, gaps=0, unwritten=0)
        self.active = False
        self.error: Exception | None = None
        self.done = _core.Future()
        self.hub_engine = engine
        self._options = options
        self._started = _Request()
        self._flushes: list[_Request] = []
        self._woken = threading.Event()
        self._stopping = False
        self._copier: tables.Copier | None = None
        self._writer: Writer
        self._term = 0
        self._prepared: dict[str, int] = {}
        self._write_due = self._urgent_due = self._expiry_due = 0.0

    def start(self) -> Steps[None]:
        for old in reruns.earlier(("archiver", self._options.location), self):
            yield from old.close(blocking=True)
        self.hub_engine.consumers.add(self)
        threading.Thread(
            target=Origin().run, args=(self._run,), name="fanhub-archiver", daemon=True
        ).start()
        try:
            yield self._started.done, FOREVER
        except BaseException:  # A caller that is interrupted gets no handle to close it with.
            next(self.close(blocking=False), None)
            raise
        if self._started.error:
            raise self._started.error

    def flush(self, timeout: float | None) -> Steps[None]:
        deadline, request = deadline_in(timeout), _Request()
        if self.hub_engine.inherited:
            raise ForkError("the archiver was started in the parent of this process")
        self._flushes.append(request)
        if self._stopping:
            request.answer(ClosedError("the archiver is closed"))
        self._woken.set()
        yield request.done, deadline
        if not request.done.wait(0):
            raise TimedOutError("the archiver has not caught up in time, and goes on")
        if request.error:
            raise request.error

    def close(self, *, blocking: bool) -> Steps[None]:
        if self.hub_engine.inherited:
            return
        self._stopping = True
        self._woken.set()
        yield self.done, time.monotonic() + _LAST_READ_SECONDS
        if self._copier:
            self._copier.cancel()
        yield self.done, time.monotonic() + _LAST_WRITE_SECONDS

    def _close_at_exit(self) -> None:
        run(self.close(blocking=True))

    def _run(self) -> None:
        try:
            self._folder = Folder(self._options.location)
            self.name = self._folder.name
            with contextlib.ExitStack() as running:
                with self._folder.naming("open"):
                    self._lock: Lock = lock_of(self._folder)
                running.callback(self._lock.release)
                if not self._hold():
                    self._log(logging.WARNING, f"another archiver has {self.name}; standing by")
                self._register(running)
                self._started.answer(None)
                self._work()
        except Exception as error:
            self.error = error
            self._started.answer(error)
        finally:
            self._stopping, self.active = True, False
            self._answer_flushes(len(self._flushes), ClosedError("the archiver is closed"))
            self.done.succeed()

    def _register(self, running: contextlib.ExitStack) -> None:
        if not self._folder.is_local:
            # pyarrow shuts S3 down in an exit hook that runs before the one that closes hubs.
            atexit.register(self._close_at_exit)
            running.callback(atexit.unregister, self._close_at_exit)
        self.hub_engine.core.count_archivers(1)
        running.callback(self.hub_engine.core.count_archivers, -1)

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._woken.clear()
            is_last = self._stopping or self.hub_engine.closed
            flushes = len(self._flushes)
            try:
                pause = self._step(completely=is_last or flushes > 0)
                if self.error:
                    self._log(logging.WARNING, f"archiving to {self.name} again")
                self.error = None
            except Exception as error:
                pause, self.error = _RETRY_SECONDS, error
                outlook = "what is unwritten is only in Redis" if is_last else "retrying"
                self._log(logging.ERROR, f"the archiver has failed: {error}; {outlook}")
            standby = ArchiveError(f"another archiver has {self.name}")
            self._answer_flushes(flushes, self.error or (None if self.active else standby))
            if not is_last:
                self._woken.wait(pause)

    def _step(self, *, completely: bool) -> float:
        """Returns how long to pause."""
        copier = self._hold()
        if copier is None:
            return 2 * _LEAST_PAUSE
        self._commit()
        began = time.monotonic()
        # With several streams, the first read only shows how far the second may go.
        reads = 2 if completely or not self._write_due else 1
        try:
            while reads:
                began = time.monotonic()
                if copier.read():
                    reads -= 1
                elif self._goes_back_again(copier) and not completely:
                    return min(self._write_due - time.monotonic(), _LONGEST_PAUSE)
                elif not self._write(copier):
                    return 0
        except ClosedError:
            self._answer_flushes(len(self._flushes), ClosedError("the archiver is closed"))
        finally:
            spent = time.monotonic() - began
            self.counts["unwritten"] = copier.entries + self._prepared.get("entries", 0)
            due = self._urgent_due if copier.is_urgent else self._write_due
            if not self._prepared and (completely or time.monotonic() >= due):
                self._write(copier)
        if self._options.keep and (completely or time.monotonic() >= self._expiry_due):
            self._expiry_due = time.monotonic() + _EXPIRY_SECONDS
            if self._hold() is copier:
                self._writer.expire(self._options.keep)
        # Asking many streams is work for Redis, of which this takes a fifth at most.
        return min(max(4 * spent, _LEAST_PAUSE), _LONGEST_PAUSE, self._options.every)

    def _goes_back_again(self, copier: tables.Copier) -> bool:
        """Streams whose ids are days apart would otherwise get new files with each read."""
        return bool(self._writer.went_back and copier.entries < _FEW_ENTRIES) and (
            time.monotonic() < self._write_due
        )

    def _hold(self) -> tables.Copier | None:
        """None if another archiver has the folder."""
        with self._folder.naming("lock"):
            self.active = self._lock.hold()
        if self.active and self._term != self._lock.term:
            writer = Writer(self._folder, self.hub_engine.logs)
            if not self._copier or _text(writer.manifest) != _text(self._writer.manifest):
                settings = tables.HistorySettings(self.hub_engine.settings, None)
                self._writer, self._prepared = writer, {}
                self._copier = tables.Copier(settings, writer.manifest)
            self._term = self._lock.term
        return self._copier if self.active else None

    def _write(self, copier: tables.Copier) -> bool:
        """Returns whether the copier is still the one to go on with."""
        began = time.monotonic()
        self._write_due = began + self._options.every
        if copier.has_news:
            self._prepared = {"entries": copier.entries, "gaps": copier.gaps}
            table, manifest = copier.take()
            for warning in table.warnings:
                self.hub_engine.logs.write(logging.WARNING, "archived", warning)
            try:
                self._writer.prepare(table, manifest)
            except BaseException:  # What was taken must be read again.
                self._copier, self._term, self._prepared = None, 0, {}
                raise
        if self._hold() is not copier:
            return False
        self._commit()
        self._urgent_due = began + max(1.0, 5 * (time.monotonic() - began))
        return True

    def _commit(self) -> None:
        self._writer.commit()
        if self._prepared:
            self.counts.update(self._prepared)
            self.counts["unwritten"], self._prepared = 0, {}

    def _answer_flushes(self, count: int, error: Exception | None) -> None:
        for request in self._flushes[:count]:
            request.answer(error)
        self._flushes[:count] = []

    def _log(self, level: int, line: str) -> None:
        self.hub_engine.logs.write(level, f"archiver {level}", line)


def start_archiver(
    hub: object,
    life: ConnectedLifecycle[HubEngine],
    location: str | None,
    keep: object,
    every: object,
) -> "Steps[Archiver]":
    if location is None:
        raise InvalidValueError(
            "an archiver needs a hub that has an archive: Hub(url, archive=PATH)"
        )
    need("pyarrow.parquet", "tables")
    options = ArchiverOptions(
        location,
        every=span_of(every, "every").total_seconds(),
        keep=None if keep is None else span_of(keep, "keep").total_seconds(),
    )
    if options.keep is not None and options.keep < _LEAST_KEEP:
        raise InvalidValueError(f'keep must be an hour or more, not {keep!r}; days are as in "90d"')
    engine = ArchiverEngine((yield from life.start()), options)
    yield from engine.start()
    return Archiver(hub, engine)


def _text(manifest: tables.Manifest | None) -> str | None:
    return manifest.text() if manifest else None


class Archiver(Closing):
    """Copies a hub's streams to its archive, from `Hub.archiver`. It goes on as long as the hub
    even if this is dropped. Closing it writes what it has read."""

    def __init__(self, hub: object, engine: ArchiverEngine) -> None:
        self._hub = hub  # Holding an archiver keeps its hub open.
        self._engine = engine

    def flush(self, timeout: float | None = None) -> None:
        """Returns once all that the streams hold now is in the archive.

        Raises:
            ArchiveError: The files cannot be written, or another archiver has the folder.
            ConnectError: Redis cannot be reached.
            TimeoutError: It has not caught up. After any of these, it goes on.
        """
        run(self._engine.flush(timeout))

    async def flush_async(self, timeout: float | None = None) -> None:
        """As `flush`, without blocking the event loop."""
        await run_async(self._engine.flush(timeout))

    def stats(self) -> ArchiverStats:
        """The archiver's state and counters."""
        engine = self._engine
        error = str(engine.error) if engine.error else None
        return cast("ArchiverStats", {"active": engine.active, **engine.counts, "error": error})

    def __repr__(self) -> str:
        return f"<fanhub.Archiver to {self._engine.name} ({self._state()})>"

    def _repr_html_(self) -> str:
        stats = {name: value for name, value in self.stats().items() if name != "active"}
        return html.card("Archiver", self._state(), {"archive": self._engine.name} | stats)

    def _state(self) -> str:
        if self._engine.hub_engine.inherited:
            return "inherited"
        return (
            "closed"
            if self._engine.done.wait(0)
            else "running"
            if self._engine.active
            else "standing by"
        )

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._engine.close(blocking=blocking)
