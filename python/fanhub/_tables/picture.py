"""A chart's lines, and a still picture of them for a notebook that has no kernel."""

import array
import base64
import dataclasses
import html
import itertools
import math
import time
from collections.abc import Iterator

COLOURS = [
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"),
]
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 34, 620, 280
_STROKE = 'fill="none" stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round"'
_MOST_NAMES = 14
# All lines share these, so that the picture stays small.
_MOST_POINTS = 4000


@dataclasses.dataclass(frozen=True)
class Line:
    label: str
    colour: int
    times: bytes
    """Doubles, in ms since 1970."""
    values: bytes
    """Doubles. NaN is a break."""

    def runs(self) -> Iterator[list[tuple[float, float]]]:
        points = zip(array.array("d", self.times), array.array("d", self.values), strict=True)
        for is_break, run in itertools.groupby(points, lambda point: math.isnan(point[1])):
            if not is_break:
                yield list(run)


def picture_html(lines: list[Line], gaps: list[float], note: str, name: str) -> str:
    """`name` is the class by which a live view hides it."""
    caption = f"As of {_moment(time.time() * 1000)} UTC. {note}".strip()
    parts = [_text(_LEFT, 20, caption[:130]), *_plot(lines, gaps)]
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 345" width="900" '
        'font-family="sans-serif" font-size="12"><rect width="900" height="345" fill="#fff"/>'
        f"{''.join(parts)}</svg>"
    )
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return f'<img class="{name}" alt="{html.escape(caption)}" src="{source}">'


def _plot(lines: list[Line], gaps: list[float]) -> Iterator[str]:
    runs = [list(line.runs()) for line in lines]
    points = [point for each in runs for run in each for point in run]
    if not points:
        return
    times, values = zip(*points, strict=True)
    first, last, low, high = min(times), max(times), min(values), max(values)

    def x(ms: float) -> int:
        return round(_LEFT + _WIDTH * _share(ms, first, last))

    def y(value: float) -> int:
        return round(_TOP + _HEIGHT * (1 - _share(value, low, high)))

    for value in {low, low / 2 + high / 2, high}:
        yield f'<path d="M{_LEFT} {y(value)}h{_WIDTH}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y(value) + 4, f"{value:.5g}", "end")
    yield _text(_LEFT, 335, _moment(first))
    yield _text(_LEFT + _WIDTH, 335, _moment(last), "end")
    for gap in gaps:
        yield f'<path d="M{x(gap)} {_TOP}v{_HEIGHT}" stroke="red" stroke-dasharray="2"/>'
    step = math.ceil(2 * len(points) / _MOST_POINTS)
    for index, (line, own) in enumerate(zip(lines, runs, strict=True)):
        colour = COLOURS[line.colour % len(COLOURS)]
        path = "".join(
            "M" + " ".join(f"{x(ms)} {y(value)}" for ms, value in _thinned(run, step)) + "h0"
            for run in own
        )
        yield f'<path d="{path}" stroke="{colour}" {_STROKE}/>'
        if index < _MOST_NAMES:
            yield _text(_LEFT + _WIDTH + 14, _TOP + 8 + 20 * index, line.label[-30:], colour=colour)


def _thinned(run: list[tuple[float, float]], step: int) -> Iterator[tuple[float, float]]:
    """The lowest and the highest of each stretch."""
    for stretch in itertools.batched(run, step, strict=False):
        yield from sorted({pick(stretch, key=lambda point: point[1]) for pick in (min, max)})


def _share(value: float, low: float, high: float) -> float:
    return (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5


def _moment(ms: float) -> str:
    return time.strftime("%F %T", time.gmtime(ms / 1000))


def _text(x: int, y: int, text: str, anchor: str = "start", colour: str = "#333") -> str:
    safe = html.escape("".join(filter(str.isprintable, text)))
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{safe}</text>'
