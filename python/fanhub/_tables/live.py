"""A hub's `live` and `replay`."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._notebook import reruns
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.layout import FromHub, field_or
from fanhub._options.subscription import Topics, make_spec
from fanhub._options.times import nanoseconds, span_of
from fanhub._options.where import Where
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.lifecycle import ConnectedLifecycle
from fanhub._runtime.waiting import Steps, result_of, run
from fanhub._tables import recording
from fanhub._tables.arrow import warn
from fanhub._tables.chart import Chart, ChartOptions, ChartRenderer
from fanhub._tables.questions import make_query
from fanhub._tables.replay import Player, Replay
from fanhub._tables.scan import Scan


class Live:
    def __init__(self, settings: _core.Settings, life: ConnectedLifecycle[HubEngine]) -> None:
        self._settings = settings
        self._name_field = settings.layout.name_field
        self._life = life

    def live(
        self,
        hub: object,
        topics: Topics,
        span: object,
        where: Where,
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
            fields := checks.texts("values", values),
            field_or("time", time, self._settings.layout.time_field),
        )
        spec = make_spec(self._settings, topics, where=where, since=length)
        engine = yield from self._life.start()
        if engine.archive:
            query = make_query(self._settings, spec, length)
            if position := (yield from _draw_past(engine, downsampler, query)):
                spec = make_spec(self._settings, topics, where=where, since=position)
        mailbox = _core.Mailbox()
        options = ChartOptions(length.total_seconds(), fields, fps, dict(layout or {}))
        renderer = ChartRenderer(engine, mailbox, downsampler, options)
        for old in reruns.earlier("chart", renderer, lambda old: run(old.discard())):
            yield from old.discard()
        subscribed = engine.core.subscribe(mailbox, spec)
        try:
            yield from result_of(subscribed)
            yield from renderer.catch_up()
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


def _draw_past(
    engine: HubEngine, downsampler: tables.Downsampler, query: tables.Query
) -> Steps[str]:
    """Returns the position from which to go on, if there is any stream."""

    def start(settings: tables.HistorySettings, query: tables.Query) -> tables.TableChannel:
        return tables.read_into(settings, query, downsampler)

    scan = Scan(engine, start, query, None, "chart")
    end = yield from scan.whole()
    for warning in scan.warnings_of(end):
        warn(warning)
    return end.position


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
