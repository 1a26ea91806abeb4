"""Answers a server's `/current`, `/history` and `/series`, off the I/O thread."""

import concurrent.futures
import contextlib
import dataclasses
import logging
import threading
import time

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import (
    ClosedError,
    ConnectError,
    Error,
    InvalidValueError,
    MissingExtraError,
    TimedOutError,
)
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import result_of, run, run_checking
from fanhub._server import current
from fanhub._server.answers import JSON, Answer, answer_with, media_type
from fanhub._server.query_request import QueryRequest
from fanhub._tables import questions
from fanhub._tables.scan import Scan, Start

MOST_ROWS = 100_000
_MOST_CELLS = 2_000_000
_MOST_CUT = 16 << 20
MOST_SCANS = 4
# Each request in hand has a thread.
_MOST_IN_HAND = 64
_LONGEST_SECONDS = 120.0
_POLL_SECONDS = 0.05


@dataclasses.dataclass
class _Work:
    """One scan, and all who wait for it."""

    requests: list[QueryRequest]
    deadline: float = dataclasses.field(default_factory=lambda: time.monotonic() + _LONGEST_SECONDS)
    answer: concurrent.futures.Future[Answer] = dataclasses.field(
        default_factory=concurrent.futures.Future
    )

    def require_wanted(self) -> None:
        if all(request.abandoned.wait(0) for request in self.requests):
            raise ClosedError("nobody waits for the answer")
        if time.monotonic() > self.deadline:
            raise TimedOutError(f"the query has taken {_LONGEST_SECONDS:g} s; ask for less")


class Queries:
    def __init__(self, engine: HubEngine, server: _core.Server) -> None:
        self.requests = _core.QueryRequests()
        self._engine = engine
        self._server = server
        self._lock = threading.Lock()
        self._places = threading.Semaphore(_MOST_IN_HAND)
        self._scans = threading.Semaphore(MOST_SCANS)
        self._under_way: dict[object, _Work] = {}
        self._current: current.SharedCurrent | None = None
        engine.runner.pool.when_ready(self.requests, self._take)

    def close(self) -> None:
        if self._current:
            self._current.close()

    def _take(self) -> None:
        while taken := self.requests.take():
            request = QueryRequest(*taken)
            if self._places.acquire(blocking=False):
                break
            self._send(request, Answer.refusal(503, "too many queries are under way"))
        self._engine.runner.pool.when_ready(self.requests, self._take)
        if taken:
            try:
                self._send(request, self._share(request))
            finally:
                self._places.release()

    def _send(self, request: QueryRequest, answer: Answer) -> None:
        self._server.answer(request.number, answer.status, answer.headers, answer.body)

    def _share(self, request: QueryRequest) -> Answer:
        """Requests that are the same, and overlap in time, get one answer."""
        asked = (request.path, request.spec.selection_key, request.is_confined)
        key = (*asked, media_type(request.accept), *request.parameters)
        own = _Work([request])
        with self._lock:
            work = self._under_way.setdefault(key, own)
            if work is not own:
                work.requests.append(request)
        if work is own:
            try:
                own.answer.set_result(self._answer(request, own))
            finally:
                with self._lock:
                    del self._under_way[key]
                own.answer.cancel()
        return work.answer.result()

    def _answer(self, request: QueryRequest, work: _Work) -> Answer:
        try:
            request.require_known_parameters()
            if request.path == "/current" and not (request.text("since") or request.text("where")):
                return self._look_up(request, work)
            if request.texts("after") is not None or request.text("cut"):
                raise InvalidValueError("after and cut cannot go with since or where")
            return self._read(request, work)
        except InvalidValueError as error:
            return Answer.refusal(400, error)
        except MissingExtraError as error:
            return Answer.refusal(406, error)
        except (ConnectError, TimedOutError, ClosedError) as error:
            return Answer.refusal(503, error)
        except Exception as error:
            self._engine.logs.write(logging.ERROR, "query", f"{request.path} has failed", error)
            is_told = isinstance(error, Error) and not request.is_confined
            return Answer.refusal(500, error if is_told else "the server's log has the cause")

    def _read(self, request: QueryRequest, work: _Work) -> Answer:
        settings, limit, last = self._engine.settings, None, None
        start: Start = questions.current(current.MOST_BYTES // MOST_SCANS)
        if request.path == "/history":
            limit, last = (request.count(name, MOST_ROWS) for name in ("limit", "last"))
            fields = questions.fields_for(settings, request.texts("columns"))
            start = questions.history(MOST_ROWS, fields)
        elif request.path == "/series":
            every, agg = request.text("every") or "1m", request.text("agg") or "mean"
            start = questions.series(request.texts("names"), every, agg, _MOST_CELLS)
        since, until = request.text("since"), request.text("until")
        query = questions.make_query(
            settings, request.spec, since, until, limit, last, is_confined=request.is_confined
        )
        while not self._scans.acquire(timeout=_POLL_SECONDS):
            work.require_wanted()
        try:
            with contextlib.closing(Scan(self._engine, start, query)) as scan:

                def next_table() -> tables.Table | None:
                    return run_checking(scan.next(), work.require_wanted)

                table = next_table()
                if table is None or table.rows > MOST_ROWS or next_table() is not None:
                    raise _too_many()
            return answer_with(table, scan.warnings_of(table), media_type(request.accept))
        finally:
            self._scans.release()

    def _look_up(self, request: QueryRequest, work: _Work) -> Answer:
        with self._lock:
            if not (self._current and self._current.keep()):
                self._current = current.SharedCurrent(self._engine)
            shared = self._current
        after = request.texts("after")
        while after is None and not shared.filled.wait(_POLL_SECONDS):
            work.require_wanted()
            if shared.error or not shared.keep():
                raise shared.error or ClosedError("the server is closing")
        is_complete = shared.filled.wait(0)
        changes = shared.changes(
            request.spec,
            after or [],
            MOST_ROWS,
            request.count("cut", _MOST_CUT) or questions.NO_LIMIT,
        )
        warnings = _warnings_of(shared, changes.table, is_confined=request.is_confined)
        stats = run(result_of(self._engine.core.stats()))
        if after is None:
            if not stats["connected"]:
                return Answer.refusal(503, f"Redis cannot be read: {stats['error']}")
            if changes.has_more or changes.table.rows > MOST_ROWS:
                raise _too_many()
            return answer_with(changes.table, warnings, media_type(request.accept))
        return answer_with(
            changes.table,
            warnings,
            JSON,
            after=changes.after,
            more=changes.has_more,
            complete=is_complete,
            now=round(time.time() * 1000),
            **{name: stats[name] for name in ("connected", "entries", "lag_ms")},
            # Why entries do not fit is told in their own words, which may be another client's.
            error=None if request.is_confined and stats["connected"] else stats["error"],
        )


def _warnings_of(
    shared: current.SharedCurrent, table: tables.Table, *, is_confined: bool
) -> list[str]:
    found = shared.past_warnings + table.warnings + ([shared.last_gap] if shared.last_gap else [])
    if is_confined and found:
        found = ["some of the stream's records are missing or in doubt, and may be of your topics"]
    return found


def _too_many() -> InvalidValueError:
    return InvalidValueError(
        f"the answer would have over {MOST_ROWS:,} rows, or be too large; "
        "ask for fewer topics or a shorter range"
    )
