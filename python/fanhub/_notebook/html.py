"""What a notebook shows for fanhub's objects."""

from collections.abc import Mapping
from html import escape


def card(kind: str, state: str, facts: Mapping[str, object]) -> str:
    """A small table. Facts that are None are left out."""
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>'
        f'<td style="text-align:left">{escape(_text(value))}</td></tr>'
        for name, value in facts.items()
        if value is not None
    )
    return f"<div><b>fanhub.{escape(kind)}</b> ({escape(state)})<table>{rows}</table></div>"


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
