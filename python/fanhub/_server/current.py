"""The current readings that a server's viewers share."""

import contextlib
import dataclasses
import logging
import secrets
import threading
import time

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import ClosedError, ConnectError, Error
from fanhub._options.subscription import ALL, make_spec
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import result_of, run, run_checking
from fanhub._tables.questions import NO_LIMIT, make_query
from fanhub._tables.scan import Scan

IDLE_SECONDS = 60.0
MOST_BYTES = 512 << 20
_STEP_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class Changes:
    table: tables.Table
    after: str
    has_more: bool


class SharedCurrent:
    """Follows the hub, while one scan fills in the past from the newest entry backwards. It ends
    once nobody has asked for a while."""

    def __init__(self, engine: HubEngine) -> None:
        self.filled = _core.Future()
        self.error: Error | None = None
        """Why the past cannot be read at present."""
        self.past_warnings: list[str] = []
        self.last_gap: str | None = None
        self._engine = engine
        self._name = secrets.token_hex(4)
        self._readings = tables.CurrentReadings(engine.settings, MOST_BYTES)
        self._mailbox = _core.Mailbox()
        self._spec = make_spec(engine.settings, ALL)
        self._asked_at = time.monotonic()
        self._lock = threading.Lock()
        self._past_was_empty = False
        run(result_of(engine.core.subscribe(self._mailbox, self._spec)))
        threading.Thread(target=self._run, name="fanhub-current", daemon=True).start()

    def keep(self) -> bool:
        """Notes that it is wanted. Returns False if it has ended."""
        with self._lock:
            self._asked_at = time.monotonic()
            return not self._mailbox.finished()

    def close(self) -> None:
        self._engine.abandon(self._mailbox)

    def changes(
        self, topics: _core.SubscriptionSpec, after: list[str], most_rows: int, most_text: int
    ) -> Changes:
        """`after` may have what several workers have given, of which this knows only its own."""
        self._drain()
        own = (each.partition(".")[2] for each in after if each.startswith(f"{self._name}."))
        version = next(
            (int(text) for text in own if text.isascii() and text.isdecimal() and len(text) < 19), 0
        )
        table, through, has_more = self._readings.select(topics, version, most_rows, most_text)
        return Changes(table, f"{self._name}.{through}", has_more)

    def _run(self) -> None:
        try:
            with contextlib.suppress(ClosedError):
                self._fill()
                while self._step():
                    time.sleep(_STEP_SECONDS)
        except Exception as error:
            self._engine.logs.write(logging.ERROR, "current", "/current has failed", error)
        finally:
            self.close()

    def _fill(self) -> None:
        def start(settings: tables.HistorySettings, query: tables.Query) -> tables.TableChannel:
            return tables.read_older(settings, query, self._readings)

        query = make_query(self._engine.settings, self._spec, last=NO_LIMIT)
        while self._step():
            scan = Scan(self._engine, start, query)
            try:
                end = run_checking(scan.whole(), self._require_wanted)
                self.error, self.past_warnings = None, scan.warnings_of(end)
                self._past_was_empty = not scan.entries
                self.filled.succeed()
                return
            except ClosedError:
                raise
            except Error as error:
                self.error = error
                if not isinstance(error, ConnectError):
                    self.past_warnings = [str(error)]
                    self.filled.succeed()
                    return
            finally:
                scan.close()

    def _require_wanted(self) -> None:
        if not self._step():
            raise ClosedError("nobody waits for the readings")

    def _step(self) -> bool:
        """Returns whether it is still wanted."""
        self._drain()
        with self._lock:
            if time.monotonic() - self._asked_at > IDLE_SECONDS:
                self.close()
        return not self._mailbox.finished()

    def _drain(self) -> None:
        while True:
            count, at_gap = self._readings.drain(self._mailbox)
            if count and self._past_was_empty:
                self.past_warnings = []
            if not at_gap or not (gap := self._mailbox.take_gap()):
                return
            moment = time.strftime("%F %T UTC", time.gmtime())
            self.last_gap = f"records were missed before {moment}: {gap.explanation}"
