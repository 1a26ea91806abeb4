"""A hub's `history`, `current`, `series` and `topics`."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Generator, Iterable
from typing import TYPE_CHECKING

from fanhub import _core
from fanhub._core import tables
from fanhub._options import checks
from fanhub._options.layout import FromHub, field_or
from fanhub._options.subscription import ALL, Topics, make_spec
from fanhub._options.times import Since
from fanhub._options.where import Where
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.lifecycle import ConnectedLifecycle
from fanhub._runtime.waiting import Steps, run, run_async
from fanhub._tables import ordering, questions
from fanhub._tables.arrow import need_pyarrow, to_arrow
from fanhub._tables.scan import Scan, Start

if TYPE_CHECKING:
    import pyarrow

_SAMPLE_ENTRIES = 1000


@dataclasses.dataclass(frozen=True)
class Request:
    """What `history` is asked for, checked."""

    query: tables.Query
    fields: list[str] | None
    progress: bool | None


class History:
    def __init__(self, settings: _core.Settings, life: ConnectedLifecycle[HubEngine]) -> None:
        self._settings = settings
        self._life = life

    def query(
        self,
        topics: Topics,
        since: Since = None,
        until: Since = None,
        where: Where = None,
        limit: int | None = None,
        last: int | None = None,
    ) -> tables.Query:
        need_pyarrow()
        spec = make_spec(self._settings, topics, where=where)
        return questions.make_query(self._settings, spec, since, until, limit, last)

    def request(self, query: tables.Query, columns: object, progress: bool | None) -> Request:
        return Request(query, questions.fields_for(self._settings, columns), progress)

    def table(self, request: Request) -> "Steps[pyarrow.Table]":
        scan = yield from self._scan_history(request, None)
        table = yield from scan.whole()
        sample = yield from self._sample_for(table, request.query, self._settings.layout.name_field)
        return self._select(to_arrow(table, sample, doubts=scan.warnings_of(table)), request)

    def batches(self, request: Request, rows: int) -> "Generator[pyarrow.Table]":
        with contextlib.closing(run(self._scan_history(request, rows))) as scan:
            while (table := run(scan.next())) is not None:
                yield from self._cut(table, scan.warnings_of(table), request, rows)

    async def batches_async(self, request: Request, rows: int) -> "AsyncGenerator[pyarrow.Table]":
        with contextlib.closing(await run_async(self._scan_history(request, rows))) as scan:
            while (table := await run_async(scan.next())) is not None:
                for batch in self._cut(table, scan.warnings_of(table), request, rows):
                    yield batch
                await asyncio.sleep(0)

    def uneven_batches(
        self, request: Request, rows: int, texts: list[str], doubts: list[str]
    ) -> "Generator[pyarrow.Table]":
        """For a reader that evens out their types, and has these columns be text from the start.
        Warnings are added to `doubts`."""
        paths = questions.fields_for(self._settings, texts)
        with contextlib.closing(run(self._scan_history(request, rows, paths))) as scan:
            while (table := run(scan.next())) is not None:
                doubts += scan.warnings_of(table)
                yield from self._cut(table, [], request, rows)

    def current(self, query: tables.Query, progress: bool | None) -> "Steps[pyarrow.Table]":
        return self._whole(questions.current(), query, progress, "current")

    def series(
        self,
        query: tables.Query,
        names: str | Iterable[str] | None,
        every: object,
        agg: questions.Aggregate,
        progress: bool | None,
    ) -> "Steps[pyarrow.Table]":
        start = questions.series(names, every, agg)
        return (yield from self._whole(start, query, progress, "series")).replace_schema_metadata()

    def topics(
        self, topics: Topics, by: str | FromHub | None, entries: int | None, progress: bool | None
    ) -> "Steps[pyarrow.Table]":
        by = field_or("by", by, self._settings.layout.name_field)
        most = None if entries is None else checks.integer("entries", entries, 1)
        query = self.query(topics, limit=most)
        engine = yield from self._life.start()
        scan = Scan(engine, _summary(by), query, progress, "topics", with_archive=most is None)
        summary = yield from scan.whole()
        sample = yield from self._sample_for(summary, query, by)
        return ordering.order_summary(
            to_arrow(summary, sample, doubts=scan.warnings_of(summary)), by
        )

    def _whole(
        self, start: Start, query: tables.Query, progress: bool | None, label: str
    ) -> "Steps[pyarrow.Table]":
        scan = Scan((yield from self._life.start()), start, query, progress, label)
        table = yield from scan.whole()
        return to_arrow(table, doubts=scan.warnings_of(table))

    def _scan_history(
        self, request: Request, rows: int | None, texts: list[str] | None = None
    ) -> Steps[Scan]:
        start = questions.history(rows, request.fields, texts)
        engine = yield from self._life.start()
        return Scan(engine, start, request.query, request.progress, "history")

    def _select(self, table: "pyarrow.Table", request: Request) -> "pyarrow.Table":
        if request.fields is None:
            return table
        return ordering.select_fields(table, questions.own_columns(self._settings), request.fields)

    def _cut(
        self, table: tables.Table, doubts: list[str], request: Request, rows: int
    ) -> "list[pyarrow.Table]":
        whole = self._select(to_arrow(table, doubts=doubts), request)
        return [whole.slice(first, rows) for first in range(0, len(whole), rows)]

    def _sample_for(
        self, table: tables.Table, query: tables.Query, by: str | None
    ) -> Steps[tables.Table | None]:
        """An empty table gets the columns of its topics' recent records, or else of any."""
        if table.rows:
            return None
        engine = yield from self._life.start()
        own, any_ = query.sample(_SAMPLE_ENTRIES), self.query(ALL).sample(_SAMPLE_ENTRIES)
        sample = yield from Scan(engine, _summary(by), own, with_archive=False).whole()
        return sample if sample.rows else (yield from Scan(engine, _summary(by), any_).whole())


def _summary(by: str | None) -> Start:
    return lambda settings, query: tables.read_topics(settings, query, by)
