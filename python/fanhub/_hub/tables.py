"""A hub's tables, charts and replays."""

import asyncio
import contextlib
import datetime
import functools
import math
import operator
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._hub.base import HubBase
from fanhub._notebook import reruns
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.subscription import (
    ALL,
    Since,
    Topic,
    Topics,
    make_spec,
    nanoseconds,
    since_text,
    span_of,
)
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, result_of, run, run_async
from fanhub._tables import recording
from fanhub._tables.arrow import field_name, natural_order, need_pyarrow, to_arrow
from fanhub._tables.chart import Chart, ChartRenderer
from fanhub._tables.replay import Player, Replay
from fanhub._tables.scan import Scan

if TYPE_CHECKING:
    import pyarrow

_NO_LIMIT = 2**62
_SAMPLE_ENTRIES = 1000


class Tables(HubBase):
    def history(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """The records that the stream holds, oldest first, as a table: `topic`, `id`, `time`, and
        a column for each field. Ctrl-C stops it.

        Args:
            topics: As for `subscribe`.
            since: As for `subscribe`. The default is all there is.
            until: The same forms. A time is left out and an id is not, so ranges that meet do not
                overlap. The default is the stream's end when the reading starts.
            limit: The most rows, counted from the oldest.
            progress: Whether to show a bar. By default a notebook or a terminal gets one after a
                second.

        Warns:
            TableWarning: Trimming has cut into the range, entries were rejected, or values do not
                fit their declared types.
        """
        return run(self._history(self._query(topics, since, until, limit), progress))

    async def history_async(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `history`, without blocking the event loop."""
        return await run_async(self._history(self._query(topics, since, until, limit), progress))

    def history_batches(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        rows: int = 100_000,
        progress: bool | None = None,
    ) -> "Generator[pyarrow.Table, None, None]":
        """As `history`, in tables of at most `rows` rows, for a range that is larger than memory.

        From one table to the next, columns may be added or widen, unless `types` declares them.
        """
        query, rows = self._query(topics, since, until, limit), checks.integer("rows", rows, 1)

        def batches() -> "Generator[pyarrow.Table, None, None]":
            with contextlib.closing(run(self._scan_history(query, rows, progress))) as scan:
                while (table := run(scan.next())) is not None:
                    yield from _cut(to_arrow(table), rows)

        return batches()

    def history_batches_async(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        rows: int = 100_000,
        progress: bool | None = None,
    ) -> "AsyncGenerator[pyarrow.Table, None]":
        """As `history_batches`, for `async for`."""
        query, rows = self._query(topics, since, until, limit), checks.integer("rows", rows, 1)

        async def batches() -> "AsyncGenerator[pyarrow.Table, None]":
            scan = await run_async(self._scan_history(query, rows, progress))
            with contextlib.closing(scan):
                while (table := await run_async(scan.next())) is not None:
                    for batch in _cut(to_arrow(table), rows):
                        yield batch
                    await asyncio.sleep(0)

        return batches()

    def topics(
        self,
        topics: Topics = ALL,
        *,
        by: str | None = "Name",
        entries: int | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """What is in the stream: a row for each topic and value of the field `by`, with its
        `count` and its last record. Ctrl-C stops it.

        Args:
            topics: As for `subscribe`.
            by: The field that tells a topic's rows apart. With None, each topic has one row.
            entries: Read only this many of each stream's newest entries. The default is all.
            progress: As for `history`.

        Warns:
            TableWarning: No record has the field `by`, unless that is the default.
        """
        return run(self._topics(topics, by, entries, progress))

    async def topics_async(
        self,
        topics: Topics = ALL,
        *,
        by: str | None = "Name",
        entries: int | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `topics`, without blocking the event loop."""
        return await run_async(self._topics(topics, by, entries, progress))

    def live(
        self,
        topics: Topics = ALL,
        span: datetime.timedelta | float | str = "5m",
        *,
        by: str | None = "Name",
        values: str | Iterable[str] | None = None,
        time: str | None = "Timestamp",
        fps: float = 4,
        layout: Mapping[str, Any] | None = None,
    ) -> Chart:
        """A chart for a notebook, which starts with the last `span` and goes on by itself.

        Args:
            topics: As for `subscribe`.
            span: How much it shows: a timedelta, seconds, or an age such as "30s" or "2h".
            by: Each topic has a line for each value of this field.
            values: The fields to draw. The default is `Value`, or where there is none, every
                number.
            time: The field for the time axis. With None, records stand where they arrived.
            fps: The most redrawings in a second.
            layout: Plotly's layout options, such as {"height": 600, "title": "Plant 1"}.

        Warns:
            TableWarning: No record has a field that `by`, `values` or `time` names, unless that is
                the default.
        """
        return run(self._live(topics, span, by, values, time, fps, layout))

    async def live_async(
        self,
        topics: Topics = ALL,
        span: datetime.timedelta | float | str = "5m",
        *,
        by: str | None = "Name",
        values: str | Iterable[str] | None = None,
        time: str | None = "Timestamp",
        fps: float = 4,
        layout: Mapping[str, Any] | None = None,
    ) -> Chart:
        """As `live`, without blocking the event loop."""
        return await run_async(self._live(topics, span, by, values, time, fps, layout))

    def replay(
        self,
        table: object,
        speed: float | None = 1.0,
        *,
        topic: Topic | None = None,
        time: str | None = None,
        restamp: bool = False,
        stream: str | None = None,
    ) -> Replay:
        """Publishes a table's rows in the background, as its devices did.

        Args:
            table: From pandas, Polars, DuckDB or pyarrow. Each value that is not null is a field.
            speed: 1 is the recorded pace, and 60 a minute each second; rows go in the order of
                their times. None publishes them as they stand, with no pauses.
            topic: One topic for all rows. The default is each row's topic field, or its `topic`.
            time: The column with the times. The default is `Timestamp`, or the first of a time
                type.
            restamp: Set `Timestamp` to when each row is due.
            stream: As for `publish`.
        """
        options = _replay_options(speed, topic, time, restamp, stream)
        return run(self._replay(recording.prepare(self._settings, table, options)))

    async def replay_async(
        self,
        table: object,
        speed: float | None = 1.0,
        *,
        topic: Topic | None = None,
        time: str | None = None,
        restamp: bool = False,
        stream: str | None = None,
    ) -> Replay:
        """As `replay`, without blocking the event loop."""
        options = _replay_options(speed, topic, time, restamp, stream)
        rows = await asyncio.to_thread(recording.prepare, self._settings, table, options)
        return await run_async(self._replay(rows))

    def _past(self, engine: HubEngine) -> Steps[tables.Window | None]:
        """What stands in for the stream on a hub that has no Redis."""
        yield from ()
        return None

    def _spec_for(self, topics: Topics, since: Since = None) -> _core.SubscriptionSpec:
        return make_spec(
            self._settings, topics, name=None, since=since, snapshot=False, latest=None
        )

    def _query(self, topics: Topics, since: Since, until: Since, limit: int | None) -> tables.Query:
        need_pyarrow()
        query = functools.partial(tables.Query, self._settings, self._spec_for(topics))
        try:
            end = since_text(until)
            query(None, end, 0)
        except (InvalidValueError, TypeError) as error:
            raise type(error)(str(error).replace("since", "until", 1)) from None
        most = _NO_LIMIT if limit is None else checks.integer("limit", limit, 0)
        return query(since_text(since), end, most)

    def _scan(
        self,
        query: tables.Query,
        read: Callable[[], tables.TableChannel],
        collector: tables.TableBuilder | tables.TopicSummary,
        progress: bool | None,
    ) -> Steps[Scan]:
        engine = yield from self._life.start()
        is_summary = isinstance(collector, tables.TopicSummary)
        label = "topics" if is_summary else "history"
        if self._settings.address:
            return Scan(engine, read(), progress, label)
        if (past := (yield from self._past(engine))) is None:
            raise InvalidValueError("this needs Redis: a memory:// hub keeps no history")
        tables.recall(past, query, collector, is_summary)
        return Scan(engine, tables.TableChannel(collector.table()), progress, label)

    def _scan_history(
        self, query: tables.Query, rows: int | None, progress: bool | None
    ) -> Steps[Scan]:
        read = functools.partial(tables.read_history, self._settings, query, rows)
        return self._scan(query, read, tables.TableBuilder(self._settings, 0), progress)

    def _history(self, query: tables.Query, progress: bool | None) -> "Steps[pyarrow.Table]":
        scan = yield from self._scan_history(query, None, progress)
        return (yield from self._with_columns((yield from scan.whole()), query, "Name"))

    def _topics(
        self, topics: Topics, by: str | None, entries: int | None, progress: bool | None
    ) -> "Steps[pyarrow.Table]":
        by = checks.optional_text("by", by)
        most = None if entries is None else checks.integer("entries", entries, 1)
        query = self._query(topics, None, None, most)
        summary = yield from self._summary(query, by, progress)
        return _in_order((yield from self._with_columns(summary, query, by)), by)

    def _summary(
        self, query: tables.Query, by: str | None, progress: bool | None = False
    ) -> Steps[tables.Table]:
        read = functools.partial(tables.read_topics, self._settings, query, by)
        scan = yield from self._scan(query, read, tables.TopicSummary(self._settings, by), progress)
        return (yield from scan.whole())

    def _with_columns(
        self, table: tables.Table, query: tables.Query, by: str | None
    ) -> "Steps[pyarrow.Table]":
        """An empty table gets the columns of its topics' recent records, or else of any."""
        if _has_rows(table):
            return to_arrow(table)
        sample = yield from self._summary(query.unbounded(_SAMPLE_ENTRIES), by)
        if not _has_rows(sample):
            sample = yield from self._summary(self._query(ALL, None, None, _SAMPLE_ENTRIES), by)
        return to_arrow(table, sample)

    def _live(
        self,
        topics: Topics,
        span: object,
        by: str | None,
        values: str | Iterable[str] | None,
        time: str | None,
        fps: float,
        layout: Mapping[str, Any] | None,
    ) -> Steps[Chart]:
        for module in ("anywidget", "plotly"):
            need(module, "notebook")
        length = span_of(span)
        if not 0 < checks.seconds("fps", fps) <= 60:
            raise InvalidValueError(f"fps must be above 0 and at most 60, not {fps}")
        plot = tables.Downsampler(
            self._settings,
            nanoseconds(length),
            checks.optional_text("by", by),
            checks.texts("values", values),
            checks.optional_text("time", time),
        )
        spec = self._spec_for(topics, length if self._settings.address else None)
        engine = yield from self._life.start()
        mailbox = _core.Mailbox()
        renderer = ChartRenderer(engine, mailbox, plot, fps, dict(layout or {}))
        for old in reruns.earlier("chart", renderer):
            yield from old.close()
            old.widget.close()
        if past := (yield from self._past(engine)):
            query = tables.Query(self._settings, spec, since_text(length), None, _NO_LIMIT)
            tables.recall(past, query, plot, False)
        subscribed = engine.core.subscribe(mailbox, spec)
        try:
            yield from result_of(subscribed)
            yield from renderer.check_fields()
        except BaseException:  # A caller that is interrupted gets no handle to close it with.
            engine.abandon(mailbox)
            raise
        finally:
            renderer.start()
        return Chart(self, renderer)

    def _replay(self, rows: recording.Recording) -> Steps[Replay]:
        engine = yield from self._life.start()
        player = Player(engine, rows.size, rows.due[-1] if rows.due else 0.0)
        for old in reruns.earlier("replay", player):
            yield from old.close()
        player.start(rows)
        return Replay(self, player)


def _has_rows(table: tables.Table) -> bool:
    return len(need_pyarrow().array(table.own[0])) > 0


def _cut(table: "pyarrow.Table", rows: int) -> "list[pyarrow.Table]":
    return [table.slice(first, rows) for first in range(0, len(table), rows)]


def _in_order(summary: "pyarrow.Table", by: str | None) -> "pyarrow.Table":
    """Sorted by topic and name, with those two and the count first."""
    own = summary.column_names[: summary.column_names.index("count") + 1]
    fields = summary.column_names[len(own) :]
    keys = ["topic", *(n for n in fields if by and field_name(n, own).lower() == by.lower())]
    declared = [
        [natural_order(part) for part in row]
        for row in zip(*(summary[key].to_pylist() for key in keys), strict=True)
    ]
    rows = need_pyarrow().array(sorted(range(len(declared)), key=declared.__getitem__), "int64")
    columns = dict.fromkeys([*keys, "count", "time", *summary.column_names])
    return summary.select([name for name in columns if name != "id"]).take(rows)


def _replay_options(
    speed: float | None, topic: Any, time: str | None, restamp: bool, stream: str | None
) -> recording.Options:
    factor = math.inf if speed is None else checks.seconds("speed", speed)
    if factor <= 0:
        raise InvalidValueError(f"speed must be above 0, not {speed}; None means no pauses")
    if hasattr(topic, "__index__") and not isinstance(topic, bool):
        topic = str(operator.index(topic))
    return recording.Options(
        speed=factor,
        topic=topic if isinstance(topic, bytes) else checks.optional_text("topic", topic),
        time=checks.optional_text("time", time),
        restamp=bool(restamp),
        stream=checks.optional_text("stream", stream),
    )
