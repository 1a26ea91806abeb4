"""A live chart: the core keeps and thins the lines, and a thread sends them to a widget."""

import array
import dataclasses
import html
import itertools
import logging
import threading
import time
from typing import Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._options.extras import need
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin
from fanhub._runtime.waiting import FOREVER, Steps
from fanhub._tables.arrow import natural_order, warn
from fanhub._tables.gathering import gather

# A mailbox holds several times this much of a feed of 100,000 records a second.
_DRAIN_SECONDS = 0.1
# However often it is asked to draw, it spends no more than this share of the time on that.
_DRAWING_SHARE = 0.05
_SILENCE_SECONDS = 5
# Records need not all have the same fields, so one that an option names has this long to appear.
_FIELD_SECONDS = 2.0

_LAYOUT = {
    "height": 420,
    "margin": {"l": 50, "r": 10, "t": 40, "b": 45},
    "xaxis": {"type": "date", "title": {"text": "UTC"}},
    "showlegend": True,
}


@dataclasses.dataclass(frozen=True)
class Line:
    label: str
    colour: int
    times: bytes
    """Doubles, in ms since 1970."""
    values: bytes


class ChartRenderer:
    """A chart at work. Its thread holds this and never the hub."""

    def __init__(
        self,
        engine: HubEngine,
        mailbox: _core.Mailbox,
        downsampler: tables.Downsampler,
        fps: float,
        layout: dict[str, Any],
    ) -> None:
        from fanhub._tables.widget import ChartWidget

        graph = need("plotly.graph_objects", "notebook")
        try:
            self.layout = graph.Layout(_LAYOUT).update(layout)
        except ValueError as error:
            raise InvalidValueError(f"layout is not valid: {str(error).strip():.300}") from None
        self.widget = ChartWidget(plot_layout=self.layout.to_plotly_json())
        self.lines: list[Line] = []
        self.gaps: list[float] = []
        self.done = _core.Future()
        self._stop = _core.Future()
        self._started = False
        self._engine = engine
        self._mailbox = mailbox
        self._downsampler = downsampler
        self._period = 1 / fps
        self._colours: dict[tuple[str, str, str], int] = {}
        self._view: tuple[int, int] | None = None
        self._crowded = False
        self._last_gap = ""
        self._last_record: float | None = None
        self._doubted_since: float | None = None
        self._warned = False

    def check_fields(self) -> Steps[None]:
        """Before `start`. Warns the caller of the fields that the span's records lack. If there
        are no records yet, or too many to wait for, that is left to the thread."""
        deadline = time.monotonic() + _FIELD_SECONDS
        while not self._downsampler.has_fields() and (now := time.monotonic()) < deadline:
            until = min(deadline, now + _DRAIN_SECONDS)
            caught_up = yield from gather(
                self._engine, self._mailbox, self._downsampler, until, lambda: True
            )
            if not self._pass_gap() and caught_up:
                self._warn()
                break
        if self._downsampler.has_records():
            self._last_record = time.monotonic()

    def start(self) -> None:
        origin = Origin()
        threading.Thread(
            target=origin.run, args=(self._run,), name="fanhub-chart", daemon=True
        ).start()
        self._started = True

    def close(self) -> Steps[None]:
        yield from self._engine.unsubscribe(self._mailbox)
        if self._started and not self._engine.inherited:
            self._stop.succeed()
            yield self.done, FOREVER

    def _run(self) -> None:
        try:
            due = 0.0
            while not self._mailbox.finished():
                self._drain()
                self._warn_when_due()
                if (start := time.monotonic()) >= due:
                    spent = time.thread_time()
                    self._draw()
                    due = start + max(self._period, (time.thread_time() - spent) / _DRAWING_SHARE)
                self._stop.wait(min(_DRAIN_SECONDS, due - time.monotonic()))
            self._draw()
        except Exception as error:
            self._engine.logs.write(logging.ERROR, "chart", "a chart has failed", error)
            self._engine.abandon(self._mailbox)
        finally:
            self.widget.note = "Stopped."
            self.done.succeed()

    def _drain(self) -> None:
        while True:
            count, at_gap = self._downsampler.drain(self._mailbox)
            if count:
                self._last_record = time.monotonic()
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
        view = self.widget.visible()
        if self._downsampler.age() or view != self._view:
            self._view = view
            traces, self.gaps, self._crowded = self._downsampler.draw(view)
            traces.sort(key=lambda trace: [natural_order(part) for part in trace[0]])
            self._choose_colours([key for key, _, _ in traces])
            self.lines = [
                Line(" ".join(filter(None, key)), self._colours[key], times, values)
                for key, times, values in traces
            ]
            self.widget.frame = {
                "lines": [
                    {"name": _as_text(line.label), "colour": line.colour, "size": len(line.times)}
                    for line in self.lines
                ],
                "points": b"".join(line.times + line.values for line in self.lines),
                "gaps": self.gaps,
            }
        self.widget.note = self._note()

    def _choose_colours(self, keys: list[tuple[str, str, str]]) -> None:
        """A line keeps its colour while others come and go."""
        kept = {key: self._colours[key] for key in keys if key in self._colours}
        taken = set(kept.values())
        free = (colour for colour in itertools.count() if colour not in taken)
        self._colours = {key: kept[key] if key in kept else next(free) for key in keys}

    def _note(self) -> str:
        silence = None if self._last_record is None else time.monotonic() - self._last_record
        notes = [f"{warning}." for warning in self._downsampler.warnings()]
        if silence is not None and silence >= _SILENCE_SECONDS:
            notes.append(f"No record for {silence:,.0f} s.")
        elif not self.lines:
            waiting = "Waiting for records."
            notes.append(waiting if silence is None else "The records have no numbers to draw.")
        if self.gaps:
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
            figure.add_scatter(x=times, y=values, name=_as_text(line.label), mode="lines")
        for gap in self._renderer.gaps:
            figure.add_vline(pandas.to_datetime(gap, unit="ms"), line_dash="dot", line_color="red")
        return figure

    def __repr__(self) -> str:
        state = "stopped" if self.closed else "live"
        return f"<fanhub.Chart of {len(self._renderer.lines)} lines ({state})>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = self.widget._repr_mimebundle_(**options)
        if bundle:
            bundle[0]["text/plain"] = repr(self)
        return bundle

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._renderer.close()


def _as_text(label: str) -> str:
    """Plotly reads tags and entities in a name."""
    return html.escape(label[:100], quote=False)
