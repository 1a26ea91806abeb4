"""A hub's `history`, `topics`, `live` and `replay`."""

import asyncio
import contextlib
import math
import operator
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._notebook import reruns
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.layout import FromHub, field_or
from fanhub._options.subscription import ALL, Topics, make_spec
from fanhub._options.times import Since, nanoseconds, since_text, span_of
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.lifecycle import ConnectedLifecycle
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


class Queries:
    def __init__(self, settings: _core.Settings, life: ConnectedLifecycle[HubEngine]) -> None:
        self._settings = settings
        self._name_field = settings.layout.name_field
        self._life = life

    def query(self, topics: Topics, since: Since, until: Since, limit: int | None) -> tables.Query:
        need_pyarrow()
        most = _NO_LIMIT if limit is None else checks.integer("limit", limit, 0)
        spec = make_spec(self._settings, topics)
        return tables.Query(
            self._settings, spec, since_text(since), since_text(until, "until"), most
        )

    def batches(
        self, query: tables.Query, rows: int, progress: bool | None
    ) -> "Generator[pyarrow.Table]":
        with contextlib.closing(run(self._scan_history(query, rows, progress))) as scan:
            while (table := run(scan.next())) is not None:
                yield from _cut(to_arrow(table), rows)

    async def batches_async(
        self, query: tables.Query, rows: int, progress: bool | None
    ) -> "AsyncGenerator[pyarrow.Table]":
        scan = await run_async(self._scan_history(query, rows, progress))
        with contextlib.closing(scan):
            while (table := await run_async(scan.next())) is not None:
                for batch in _cut(to_arrow(table), rows):
                    yield batch
                await asyncio.sleep(0)

    def _scan_history(
        self, query: tables.Query, rows: int | None, progress: bool | None
    ) -> Steps[Scan]:
        engine = yield from self._life.start()
        return Scan(engine, tables.read_history(engine.settings, query, rows), progress, "history")

    def history(self, query: tables.Query, progress: bool | None) -> "Steps[pyarrow.Table]":
        scan = yield from self._scan_history(query, None, progress)
        return (yield from self._with_columns((yield from scan.whole()), query, self._name_field))

    def topics(
        self, topics: Topics, by: str | FromHub | None, entries: int | None, progress: bool | None
    ) -> "Steps[pyarrow.Table]":
        by = field_or("by", by, self._name_field)
        most = None if entries is None else checks.integer("entries", entries, 1)
        query = self.query(topics, None, None, most)
        summary = yield from self._summary(query, by, progress)
        return _in_order((yield from self._with_columns(summary, query, by)), by)

    def _summary(
        self, query: tables.Query, by: str | None, progress: bool | None = False
    ) -> Steps[tables.Table]:
        engine = yield from self._life.start()
        scan = Scan(engine, tables.read_topics(engine.settings, query, by), progress, "topics")
        return (yield from scan.whole())

    def _with_columns(
        self, table: tables.Table, query: tables.Query, by: str | None
    ) -> "Steps[pyarrow.Table]":
        """An empty table gets the columns of its topics' recent records, or else of any."""
        if _has_rows(table):
            return to_arrow(table)
        sample = yield from self._summary(query.sample(_SAMPLE_ENTRIES), by)
        if not _has_rows(sample):
            everything = self.query(ALL, None, None, None)
            sample = yield from self._summary(everything.sample(_SAMPLE_ENTRIES), by)
        return to_arrow(table, sample)

    def live(
        self,
        hub: object,
        topics: Topics,
        span: object,
        by: str | FromHub | None,
        values: str | Iterable[str] | None,
        time: str | FromHub | None,
        fps: float,
        layout: Mapping[str, Any] | None,
    ) -> Steps[Chart]:
        for module in ("anywidget", "plotly"):
            need(module, "notebook")
        length = span_of(span)
        if not 0 < checks.seconds("fps", fps) <= 60:
            raise InvalidValueError(f"fps must be above 0 and at most 60, not {fps}")
        downsampler = tables.Downsampler(
            self._settings,
            nanoseconds(length),
            field_or("by", by, self._name_field),
            checks.texts("values", values),
            field_or("time", time, self._settings.layout.time_field),
        )
        spec = make_spec(self._settings, topics, since=length)
        engine = yield from self._life.start()
        mailbox = _core.Mailbox()
        renderer = ChartRenderer(engine, mailbox, downsampler, fps, dict(layout or {}))
        for old in reruns.earlier("chart", renderer):
            yield from old.close()
            old.widget.close()
        subscribed = engine.core.subscribe(mailbox, spec)
        try:
            yield from result_of(subscribed)
            yield from renderer.check_fields()
        except BaseException:  # A caller that is interrupted gets no handle to close it with.
            engine.abandon(mailbox)
            raise
        finally:
            renderer.start()
        return Chart(hub, renderer)

    def replay(self, hub: object, rows: recording.Recording) -> Steps[Replay]:
        engine = yield from self._life.start()
        player = Player(engine, rows.size, rows.due[-1] if rows.due else 0.0)
        for old in reruns.earlier("replay", player):
            yield from old.close()
        player.start(rows)
        return Replay(hub, player)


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


def replay_options(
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
