"""The notebook widget that a chart is drawn in.

It carries the plotly.js that comes with the plotly package, so it needs no network. Its whole
picture is one trait. Plotly's own FigureWidget sends changes instead, and a page that opens late
or reloads has missed some.
"""

from importlib import resources
from typing import Any

import anywidget
import plotly.offline
import traitlets

_LAST_MOMENT = 2**63 - 1


class ChartWidget(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = "\n".join(
        (
            plotly.offline.get_plotlyjs(),
            resources.files(__package__).joinpath("chart.js").read_text(),
        )
    )

    plot_layout = traitlets.Dict().tag(sync=True)
    frame: Any = traitlets.Dict({"lines": [], "points": b"", "gaps": []}).tag(sync=True)
    note = traitlets.Unicode().tag(sync=True)
    zoom: Any = traitlets.List(traitlets.Float(), maxlen=2).tag(sync=True)
    """The times at the edges, in ms, while the reader has zoomed in."""

    def visible(self) -> tuple[int, int] | None:
        edges = sorted(int(max(-_LAST_MOMENT, min(edge * 1e6, _LAST_MOMENT))) for edge in self.zoom)
        return (edges[0], edges[1]) if len(edges) == 2 else None

    def __repr__(self) -> str:
        # A widget's own would print every trait, the script among them.
        return "<fanhub chart widget>"
