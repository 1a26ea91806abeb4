"""Guesses `time_field`, `time_format` and `time_zone`, by how values compare with their ids."""

import dataclasses
import re
import statistics
import time
from collections.abc import Iterator
from typing import Any

from fanhub import _core
from fanhub._inspect.sample import Column
from fanhub._options.layout import make_layout

_YEAR_2001_MS = 10**12
_YEAR_2000 = 946_684_800
_DAY = 86_400
_DATES = ["%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d %b %Y"]
_CLOCKS = [" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", ", %H:%M:%S", "T%H:%M:%S", ""]
_PATTERNS = [
    *(date + clock for date in _DATES for clock in _CLOCKS),
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a, %d %b %Y %H:%M:%S %z",
    "%a %b %d %H:%M:%S %Y",
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y-%m-%d %H:%M:%S GMT",
]
# By the number of digits.
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 18: "ticks"}
_TIME_WORDS = re.compile(r"timestamp|ts|tst|time|t|date|datetime|dt|datum|at|utc|epoch|seen|when")
_OTHER_TIMES = re.compile(r"start|boot|expires|next|old|first|since|up|uptime|born|before|metadata")
# These say when a message was passed on, not when it was made.
_RELAY_TIMES = re.compile(r"created|server|received|recv|enqueued|ingest.*|processed|inserted")


@dataclasses.dataclass(frozen=True)
class _Parsed:
    """How a column comes out by one format."""

    time_format: str | None
    seconds: list[float]
    leads: list[float]
    """How far each is ahead of its entry."""
    naive: bool

    @property
    def offset(self) -> int:
        """The zone's, in seconds, if the leads show one."""
        lead = statistics.median(self.leads)
        quarters = round(lead / 900)
        shows = self.naive and abs(lead - 900 * quarters) < 120 and 4 <= abs(quarters) <= 56
        return 900 * quarters if shows else 0

    @property
    def distance(self) -> float:
        return statistics.median(abs(lead - self.offset) for lead in self.leads)


def guess_time(
    columns: list[Column], events: list[_core.Event], device_parent: str
) -> tuple[dict[str, Any], list[str]]:
    """The options, and notes on them. `device_parent` is the object that names the device."""
    stamps = (int(str(event.id).partition("-")[0]) for event in events)
    arrivals = [
        ms / 1000 if _YEAR_2001_MS <= ms < 9 * _YEAR_2001_MS else time.time() for ms in stamps
    ]
    found = [
        (_score(column, parsed) + (column.parent == device_parent), column.path, parsed)
        for column in columns
        if 2 * len(column.present) >= len(events)
        and (parsed := min(_parsings(column, arrivals), key=lambda r: r.distance, default=None))
    ]
    score, path, best = max(found, key=lambda each: each[0], default=(0, "", None))
    if best is None or score < 3:
        return {"time_field": None}, []
    if len(set(best.seconds)) < len(best.seconds) / 10 and all(s % _DAY == 0 for s in best.seconds):
        return {"time_field": None}, [f"{path!r} has only dates, so the time is the entry's"]
    options: dict[str, Any] = {"time_field": path, "time_format": best.time_format}
    if best.offset:
        hours, minutes = divmod(abs(best.offset) // 60, 60)
        options["time_zone"] = f"{'+' if best.offset > 0 else '-'}{hours:02}:{minutes:02}"
        return options, [
            "time_zone has the offset of these records; name the true zone, for its summer time"
        ]
    if best.naive and best.distance > 120:
        return options, [
            f"{path!r} has no offset and is read as UTC; if it is local, give time_zone"
        ]
    return options, []


def _parsings(column: Column, arrivals: list[float]) -> Iterator[_Parsed]:
    pairs = [
        (str(v), at) for v, at in zip(column.values, arrivals, strict=True) if v not in (None, "")
    ]
    last = pairs[-1][0]
    formats: list[str | None] = [None]
    if last.isdigit():
        formats += [_COMPACT[len(last)]] if len(last) in _COMPACT else []
    elif len(last) < 40 and re.search(r"20\d\d", last):
        formats += _PATTERNS
    for time_format in formats:
        layout = make_layout(time_format=time_format)
        # Most formats fail on every value.
        if not any(layout.read_time(text, int(at * 1e9)) for text, at in (pairs[0], pairs[-1])):
            continue
        times = [
            (read[0] / 1e9, at, read[1])
            for text, at in pairs
            if (read := layout.read_time(text, int(at * 1e9)))
            and _YEAR_2000 <= read[0] / 1e9 <= at + 366 * _DAY
        ]
        if len(times) >= 0.8 * len(pairs):
            seconds, leads = [own for own, _, _ in times], [own - at for own, at, _ in times]
            yield _Parsed(time_format, seconds, leads, naive=times[-1][2])


def _score(column: Column, parsed: _Parsed) -> float:
    named = any(map(_TIME_WORDS.fullmatch, column.words)) or "time" in column.name
    is_count = parsed.time_format is None and re.fullmatch(r"[\d.e+]+", str(column.present[-1]))
    score = 3.0 * named + (0 if is_count else 2) * (not named)
    score += 4 if parsed.distance < 120 else 2 if parsed.distance < _DAY else 0
    # Of two that are both right, the finer tells more records apart.
    score += 2 * len(set(parsed.seconds)) / len(column.values)
    score += 0.3 * any(second % 1 for second in parsed.seconds) - 0.5 * parsed.naive
    score += 0.5 * (column.name in ("timestamp", "time", "ts", "tst"))
    score -= 3 * any(map(_OTHER_TIMES.fullmatch, re.split(r"[._]", column.path.lower())))
    score -= any(map(_RELAY_TIMES.fullmatch, column.words))
    return score - 0.2 * column.path.count(".") - 1.5 * column.in_array
