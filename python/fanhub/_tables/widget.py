"""The notebook widget that a chart is drawn in.

Its whole picture is one trait. Plotly's own FigureWidget sends changes instead, and a page that
opens late or reloads has missed some.

It uses the plotly.js that comes with the plotly package, so it needs no network. That is too large
for each widget to carry, so a page gets it once: with the first widget, or else by asking.
"""

import functools
import gzip
import secrets
from importlib import resources
from typing import Any

import anywidget
import plotly.offline
import traitlets

from fanhub._tables.picture import COLOURS

_LAST_MOMENT = 2**63 - 1
_MOST_ZOOMS = 4


@functools.cache
def _library() -> bytes:
    return gzip.compress(plotly.offline.get_plotlyjs().encode(), compresslevel=3)


class ChartWidget(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = resources.files(__package__).joinpath("chart.js").read_text()

    plot_layout = traitlets.Dict().tag(sync=True)
    colours = traitlets.List(traitlets.Unicode(), COLOURS).tag(sync=True)
    frame: Any = traitlets.Dict({"lines": [], "points": b"", "gaps": [], "zoomed": {}}).tag(
        sync=True
    )
    """`zoomed` has the like for each view that has zoomed in."""
    note = traitlets.Unicode().tag(sync=True)
    zooms: Any = traitlets.Dict(traitlets.List(traitlets.Float(), minlen=2, maxlen=2)).tag(
        sync=True
    )
    """By view, the times at its edges in ms."""
    beat = traitlets.Int(1).tag(sync=True)
    """Rises while the chart runs, so that a page can tell when the kernel has gone. Then 0."""
    picture = traitlets.Unicode().tag(sync=True)
    """The class of the still picture that stands in for this."""
    library = traitlets.Bytes().tag(sync=True)
    """The first widget has it for a while, since a busy kernel answers no request."""

    def __init__(self, plot_layout: dict[str, Any]) -> None:
        is_first = not _library.cache_info().currsize
        super().__init__(
            plot_layout=plot_layout,
            picture=f"fanhub-picture-{secrets.token_hex(8)}",
            library=_library() if is_first else b"",
        )
        self.on_msg(_send_library)

    def visible(self) -> dict[str, tuple[int, int]]:
        def moment(edge: float) -> int:
            return int(max(-_LAST_MOMENT, min(edge * 1e6, _LAST_MOMENT)))

        newest = list(self.zooms.items())[-_MOST_ZOOMS:]
        return {view: (moment(min(edges)), moment(max(edges))) for view, edges in newest}

    def __repr__(self) -> str:
        # A widget's own would print every trait, the script among them.
        return "<fanhub chart widget>"


def _send_library(widget: ChartWidget, content: object, _buffers: object) -> None:
    if content == {"wants": "library"}:
        widget.send({"gives": "library"}, [_library()])
