"""A live chart: the core keeps and thins the lines, and a thread sends them to a widget."""

import array
import contextlib
import dataclasses
import html
import itertools
import logging
import math
import time
from typing import Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import ClosedError, InvalidValueError
from fanhub._options.extras import need
from fanhub._runtime import shutdown
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin, in_kernel, thread_type
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run
from fanhub._tables.arrow import natural_order, warn
from fanhub._tables.gathering import gather
from fanhub._tables.picture import Line, picture_html

# A mailbox holds several times this much of a feed of 100,000 records a second.
_DRAIN_SECONDS = 0.1
# However often it is asked to draw, it spends no more than this share of the time on that.
_DRAWING_SHARE = 0.05
_SILENCE_SECONDS = 5
# Records need not all have the same fields, so one that an option names has this long to appear.
_FIELD_SECONDS = 2.0
_LIBRARY_BEATS, _PICTURE_BEATS = 5, 30
_MOST_DISPLAYS = 4

type _Key = tuple[str, str, str]

_LAYOUT = {
    "height": 420,
    "margin": {"l": 50, "r": 10, "t": 40, "b": 45},
    "xaxis": {"type": "date", "title": {"text": "UTC"}},
    "showlegend": True,
}


@dataclasses.dataclass(frozen=True)
class ChartOptions:
    span: float
    values: list[str]
    fps: float
    layout: dict[str, Any]


class ChartRenderer:
    """A chart at work. Its thread holds this and never the hub."""

    def __init__(
        self,
        engine: HubEngine,
        mailbox: _core.Mailbox,
        downsampler: tables.Downsampler,
        options: ChartOptions,
    ) -> None:
        from fanhub._tables.widget import ChartWidget

        graph = need("plotly.graph_objects", "notebook")
        try:
            self.layout = graph.Layout(_LAYOUT).update(options.layout)
        except ValueError as error:
            raise InvalidValueError(f"layout is not valid: {str(error).strip():.300}") from None
        self.widget = ChartWidget(plot_layout=self.layout.to_plotly_json())
        self.lines: list[Line] = []
        self.gaps: list[float] = []
        self.displays: list[Any] = []
        """The handles of the outputs that have its still picture."""
        self.done = _core.Future()
        self._stop = _core.Future()
        self._started = False
        self._engine = engine
        self._mailbox = mailbox
        self._downsampler = downsampler
        self._options = options
        self._colours: dict[_Key, int] = {}
        self._views: dict[str, tuple[int, int]] = {}
        self._crowded = False
        self._last_gap = ""
        self._outage: str | None = None
        self._pictured_lines = False
        self._doubted_since: float | None = None
        self._warned = False

    def catch_up(self) -> Steps[None]:
        """Before `start`. Draws the span's records, and warns the caller of the fields that they
        lack. If there are none yet, or too many to wait for, that is left to the thread."""
        deadline = time.monotonic() + _FIELD_SECONDS
        while (now := time.monotonic()) < deadline and not self._mailbox.finished():
            until = min(deadline, now + _DRAIN_SECONDS)
            caught_up = yield from gather(
                self._engine, self._mailbox, self._downsampler, until, lambda: True
            )
            if not self._pass_gap() and caught_up:
                self._warn()
                break
        self._draw()

    def start(self) -> None:
        thread_type()(
            target=Origin().run, args=(self._run,), name="fanhub-chart", daemon=True
        ).start()
        self._started = True

    def picture(self) -> dict[str, str]:
        """As a notebook's output."""
        markup = picture_html(self.lines, self.gaps, self.widget.note, self.widget.picture)
        return {"text/html": markup, "text/plain": f"A chart of {len(self.lines)} lines"}

    def discard(self) -> Steps[None]:
        self.displays.clear()
        yield from self.close()
        self.widget.close()

    def close(self) -> Steps[None]:
        yield from self._engine.unsubscribe(self._mailbox)
        if self._started and not self._engine.inherited:
            self._stop.succeed()
            yield self.done, FOREVER

    def _run(self) -> None:
        try:
            due = beat_due = 0.0
            while not self._mailbox.finished():
                self._drain()
                self._warn_when_due()
                if time.monotonic() >= beat_due:
                    beat_due = time.monotonic() + 1
                    self._beat()
                if (start := time.monotonic()) >= due:
                    spent = time.thread_time()
                    self._draw()
                    due = start + max(
                        1 / self._options.fps, (time.thread_time() - spent) / _DRAWING_SHARE
                    )
                self._stop.wait(min(_DRAIN_SECONDS, due - time.monotonic()))
            self._draw()
        except Exception as error:
            self._engine.logs.write(logging.ERROR, "chart", "a chart has failed", error)
            self._engine.abandon(self._mailbox)
        finally:
            try:
                self.widget.note, self.widget.beat, self.widget.library = "Stopped.", 0, b""
                if not shutdown.begun:
                    self._renew_pictures()
            finally:
                self.done.succeed()

    def _drain(self) -> None:
        while True:
            _, at_gap = self._downsampler.drain(self._mailbox)
            if not at_gap or not self._pass_gap():
                return

    def _pass_gap(self) -> bool:
        if gap := self._mailbox.take_gap():
            self._downsampler.add_gap()
            self._last_gap = gap.explanation
        return gap is not None

    def _warn_when_due(self) -> None:
        if not self._warned and self._downsampler.warnings():
            self._doubted_since = self._doubted_since or time.monotonic()
            if time.monotonic() - self._doubted_since >= _FIELD_SECONDS:
                self._warn()

    def _warn(self) -> None:
        for warning in self._downsampler.warnings():
            self._warned = True
            warn(warning)

    def _draw(self) -> None:
        views = self.widget.visible()
        if self._downsampler.age() or views != self._views:
            self._views = views
            traces, self.gaps, self._crowded = self._downsampler.draw(None)
            self._choose_colours(sorted((key for key, _, _ in traces), key=_order_of))
            self.lines = self._lines_of(traces)
            zoomed = {
                name: _frame_of(self._lines_of(self._downsampler.draw(view)[0]))
                for name, view in views.items()
            }
            self.widget.frame = _frame_of(self.lines) | {"gaps": self.gaps, "zoomed": zoomed}
        self.widget.note = self._note()

    def _lines_of(self, traces: list[tuple[_Key, bytes, bytes]]) -> list[Line]:
        return [
            Line(" ".join(filter(None, key)), self._colours[key], times, values)
            for key, times, values in sorted(traces, key=lambda trace: _order_of(trace[0]))
        ]

    def _choose_colours(self, keys: list[_Key]) -> None:
        """A line keeps its colour while others come and go."""
        kept = {key: self._colours[key] for key in keys if key in self._colours}
        taken = set(kept.values())
        free = (colour for colour in itertools.count() if colour not in taken)
        self._colours = {key: kept[key] if key in kept else next(free) for key in keys}

    def _beat(self) -> None:
        """What is done once a second."""
        self.widget.beat += 1
        if self.widget.beat > _LIBRARY_BEATS:
            self.widget.library = b""
        with contextlib.suppress(ClosedError):
            stats = run(result_of(self._engine.core.stats()))
            self._outage = None if stats["connected"] or self._engine.sealed else stats["error"]
        is_first = self.lines and not self._pictured_lines
        if is_first or self.widget.beat % _PICTURE_BEATS == 0:
            self._renew_pictures()

    def _renew_pictures(self) -> None:
        self._pictured_lines = bool(self.lines)
        for display in self.displays[-_MOST_DISPLAYS:]:
            display.update(self.picture(), raw=True)

    def _note(self) -> str:
        heard = self._downsampler.last_heard()
        silence = None if heard is None else time.time() - heard / 1e9
        notes = [f"{warning}." for warning in self._downsampler.warnings()]
        if self._outage:
            notes.append(f"Redis cannot be read: {self._outage}.")
        elif silence is None:
            notes.append(f"No record in the last {_duration(self._options.span)}.")
        elif silence >= _SILENCE_SECONDS:
            notes.append(f"No record for {_duration(silence)}.")
        if silence is not None and silence < self._options.span and not self.lines:
            fields = ", ".join(map(repr, self._options.values))
            notes.append(f"The records have no numbers to draw{f' in {fields}' if fields else ''}.")
        if self._downsampler.in_gap():
            notes.append(f"Records may be missing since the last one: {self._last_gap}.")
        elif self.gaps:
            notes.append(f"Records are missing at the dotted line: {self._last_gap}.")
        if self._crowded:
            notes.append(f"Only {tables.MAX_LINES} lines are drawn; choose fewer topics.")
        return " ".join(notes)


class Chart(Closing):
    """A live chart, from `Hub.live`. A notebook shows it as a widget. It goes on as long as the hub
    even if this is dropped. Closing it leaves its last picture."""

    def __init__(self, hub: object, renderer: ChartRenderer) -> None:
        self._hub = hub  # Holding a chart keeps its hub open.
        self._renderer = renderer

    @property
    def widget(self) -> Any:
        """The ipywidgets widget, to put in a box with others."""
        return self._renderer.widget

    @property
    def closed(self) -> bool:
        """Whether it has stopped."""
        return self._renderer.done.wait(0)

    def figure(self) -> Any:
        """What it shows now, as a plotly Figure to style or save."""
        graph, pandas = (need(name, "notebook") for name in ("plotly.graph_objects", "pandas"))
        figure = graph.Figure(layout=self._renderer.layout)
        for line in self._renderer.lines:
            times = pandas.to_datetime(array.array("d", line.times).tolist(), unit="ms")
            values = array.array("d", line.values).tolist()
            figure.add_scatter(x=times, y=values, name=_as_text(line.label), **_marks_of(values))
        for gap in self._renderer.gaps:
            figure.add_vline(pandas.to_datetime(gap, unit="ms"), line_dash="dot", line_color="red")
        return figure

    def __repr__(self) -> str:
        state = "stopped" if self.closed else "live"
        return f"<fanhub.Chart of {len(self._renderer.lines)} lines ({state})>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = self.widget._repr_mimebundle_(**options)
        if bundle:
            bundle[0]["text/plain"] = "The live chart needs its kernel."
        return bundle

    def _ipython_display_(self) -> None:
        """The picture is an output of its own, since JupyterLab shows nothing else of an output
        whose widget has gone."""
        display = need("IPython.display", "notebook").display
        if not in_kernel():
            display({"text/plain": repr(self)}, raw=True)
            return
        display(self._repr_mimebundle_()[0], raw=True)
        self._renderer.displays.append(display(self._renderer.picture(), raw=True, display_id=True))

    def _display_(self) -> Any:
        """For marimo."""
        return self.widget

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._renderer.close()


def _as_text(label: str) -> str:
    """Plotly reads tags and entities in a name."""
    return html.escape(label[:100], quote=False)


def _marks_of(values: list[float]) -> dict[str, object]:
    """A value with no neighbour would be a line of no length, so it gets a dot."""
    broken = [True, *map(math.isnan, values), True]
    sizes = [5 * (broken[i] and broken[i + 2]) for i in range(len(values))]
    return {"mode": "lines+markers", "marker_size": sizes} if any(sizes) else {"mode": "lines"}


def _order_of(key: _Key) -> list[bytes]:
    return [natural_order(part) for part in key]


def _frame_of(lines: list[Line]) -> dict[str, object]:
    return {
        "lines": [
            {"name": _as_text(line.label), "colour": line.colour, "size": len(line.times)}
            for line in lines
        ],
        "points": b"".join(line.times + line.values for line in lines),
    }


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}"
    return f"{seconds:.3g} s" if seconds < 1 else f"{seconds:.0f} s"
