"""A hub's `history`, `current`, `series` and `topics`."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import TYPE_CHECKING, Literal

from fanhub import _core
from fanhub._archive.feeding import Feeder
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.layout import FromHub, field_or
from fanhub._options.subscription import ALL, Topics, make_spec
from fanhub._options.times import Since, nanoseconds, since_text, span_of
from fanhub._options.where import Where
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.lifecycle import ConnectedLifecycle
from fanhub._runtime.waiting import Steps, run, run_async
from fanhub._tables import ordering
from fanhub._tables.arrow import natural_order, need_pyarrow, to_arrow
from fanhub._tables.scan import Scan

if TYPE_CHECKING:
    import pyarrow

type Aggregate = Literal["mean", "min", "max", "sum", "count", "first", "last"]
type _Start = Callable[[tables.HistorySettings, tables.Query], tables.TableChannel]

_SAMPLE_ENTRIES = 1000


@dataclasses.dataclass(frozen=True)
class Request:
    """What `history` is asked for, checked."""

    query: tables.Query
    fields: list[str] | None
    progress: bool | None


class History:
    def __init__(
        self, settings: _core.Settings, life: ConnectedLifecycle[HubEngine], archive: str | None
    ) -> None:
        self.archive = archive
        self._settings = settings
        self._life = life
        self._own = ["topic", "id", "time", *(["stream"] if settings.tables_name_streams else [])]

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
        if limit is not None and last is not None:
            raise InvalidValueError("give limit, for the oldest rows, or last, for the newest")
        option, most = ("limit", limit) if last is None else ("last", last)
        return tables.Query(
            self._settings,
            make_spec(self._settings, topics, where=where),
            since_text(since),
            since_text(until, "until"),
            None if most is None else checks.integer(option, most, 0),
            last is not None,
        )

    def request(self, query: tables.Query, columns: object, progress: bool | None) -> Request:
        if columns is None:
            return Request(query, None, progress)
        names = checks.texts("columns", columns)
        fields = ordering.fields_for(names, self._own, self._settings.layout.value_field)
        return Request(query, fields, progress)

    def scan(
        self,
        label: str,
        start: _Start,
        query: tables.Query,
        progress: bool | None,
        *,
        with_archive: bool = True,
    ) -> Steps[Scan]:
        engine = yield from self._life.start()
        archive = self.archive if with_archive else None
        feeder = Feeder(archive, engine.settings, query) if archive else None
        settings = tables.HistorySettings(engine.settings, feeder.feed if feeder else None)
        return Scan(engine, start(settings, query), progress, label, feeder)

    def table(self, request: Request) -> "Steps[pyarrow.Table]":
        scan = yield from self._scan_history(request, None, None)
        table = yield from scan.whole()
        sample = yield from self._sample_for(table, request.query, self._settings.layout.name_field)
        return self._select(to_arrow(table, sample), request)

    def batches(
        self, request: Request, rows: int, texts: list[str] | None = None, *, warns: bool = True
    ) -> "Generator[pyarrow.Table]":
        """`texts` are columns to keep as text, for a reader that evens out the others' types."""
        with contextlib.closing(run(self._scan_history(request, rows, texts))) as scan:
            while (table := run(scan.next())) is not None:
                yield from _cut(self._select(to_arrow(table, warns=warns), request), rows)

    async def batches_async(self, request: Request, rows: int) -> "AsyncGenerator[pyarrow.Table]":
        with contextlib.closing(await run_async(self._scan_history(request, rows, None))) as scan:
            while (table := await run_async(scan.next())) is not None:
                for batch in _cut(self._select(to_arrow(table), request), rows):
                    yield batch
                await asyncio.sleep(0)

    def current(self, query: tables.Query, progress: bool | None) -> "Steps[pyarrow.Table]":
        scan = yield from self.scan("current", tables.read_current, query, progress)
        return ordering.sort_rows(to_arrow((yield from scan.whole())), ["topic", "name"])

    def series(
        self,
        query: tables.Query,
        names: str | Iterable[str] | None,
        every: object,
        agg: Aggregate,
        progress: bool | None,
    ) -> "Steps[pyarrow.Table]":
        wanted = checks.texts("names", names.to_pylist() if hasattr(names, "to_pylist") else names)
        if names is not None and not wanted:
            raise InvalidValueError("names has no reading; for all of them, give None")
        length, aggregates = nanoseconds(span_of(every, "every")), tables.Aggregate.__members__
        if checks.text("agg", agg) not in aggregates:
            raise InvalidValueError(f"agg must be one of {list(aggregates)}, not {agg!r}")

        def start(settings: tables.HistorySettings, query: tables.Query) -> tables.TableChannel:
            return tables.read_series(settings, query, length, aggregates[agg], wanted)

        scan = yield from self.scan("series", start, query, progress)
        table = to_arrow((yield from scan.whole())).replace_schema_metadata()
        own, readings = table.column_names[:2], table.column_names[2:]
        columns = own + (readings if wanted else sorted(readings, key=natural_order))
        return ordering.sort_rows(table.select(columns), ["topic"])

    def topics(
        self, topics: Topics, by: str | FromHub | None, entries: int | None, progress: bool | None
    ) -> "Steps[pyarrow.Table]":
        by = field_or("by", by, self._settings.layout.name_field)
        most = None if entries is None else checks.integer("entries", entries, 1)
        query = self.query(topics, limit=most)
        summary = yield from self._summary(query, by, progress, with_archive=most is None)
        sample = yield from self._sample_for(summary, query, by)
        return ordering.order_summary(to_arrow(summary, sample), by)

    def _scan_history(
        self, request: Request, rows: int | None, texts: list[str] | None
    ) -> Steps[Scan]:
        paths = texts and ordering.fields_for(texts, self._own, "")

        def start(settings: tables.HistorySettings, query: tables.Query) -> tables.TableChannel:
            return tables.read_history(settings, query, rows, request.fields, paths)

        return self.scan("history", start, request.query, request.progress)

    def _select(self, table: "pyarrow.Table", request: Request) -> "pyarrow.Table":
        if request.fields is None:
            return table
        return ordering.select_fields(table, self._own, request.fields)

    def _summary(
        self, query: tables.Query, by: str | None, progress: bool | None, *, with_archive: bool
    ) -> Steps[tables.Table]:
        def start(settings: tables.HistorySettings, query: tables.Query) -> tables.TableChannel:
            return tables.read_topics(settings, query, by)

        scan = yield from self.scan("topics", start, query, progress, with_archive=with_archive)
        return (yield from scan.whole())

    def _sample_for(
        self, table: tables.Table, query: tables.Query, by: str | None
    ) -> Steps[tables.Table | None]:
        """An empty table gets the columns of its topics' recent records, or else of any."""
        if table.rows:
            return None
        own, any_ = query.sample(_SAMPLE_ENTRIES), self.query(ALL).sample(_SAMPLE_ENTRIES)
        sample = yield from self._summary(own, by, False, with_archive=False)
        if sample.rows:
            return sample
        return (yield from self._summary(any_, by, False, with_archive=True))


def _cut(table: "pyarrow.Table", rows: int) -> "list[pyarrow.Table]":
    return [table.slice(first, rows) for first in range(0, len(table), rows)]
