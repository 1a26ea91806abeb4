"""What `inspect` returns, and how it prints."""

import dataclasses
import datetime
import html
from collections.abc import Iterator, Sequence
from typing import Any

from fanhub._core import Event
from fanhub._errors import InvalidValueError
from fanhub._options.subscription import Prefix

_MOST_PRINTED = 20
_LONGEST_SAMPLE = 300


@dataclasses.dataclass(frozen=True, repr=False)
class StreamReport:
    """One stream. Printed, it is comments and the call that reads it.

    Attributes:
        stream: Its key.
        length: How many entries it holds.
        first: The time of its oldest entry's id, or None if that is no time.
        last: The same for its newest.
        rate: Entries a second between those two, or None.
        sample: Its newest records, as `options` read them.
        options: For `connect`. They are a guess.
        notes: What is in doubt.
    """

    stream: str
    length: int
    first: datetime.datetime | None
    last: datetime.datetime | None
    rate: float | None
    sample: list[Event]
    options: dict[str, Any]
    notes: list[str]
    _url: str
    """Python source for the URL."""

    @property
    def span(self) -> datetime.timedelta | None:
        """From `first` to `last`."""
        return self.last - self.first if self.first and self.last else None

    def __repr__(self) -> str:
        facts = f"{self.stream!r}: {self.length:,} {'entry' if self.length == 1 else 'entries'}"
        if self.first and self.last:
            facts += f", {self.first:%Y-%m-%d %H:%M:%S} to {self.last:%Y-%m-%d %H:%M:%S} UTC"
        if self.rate:
            facts += (
                f", {self.rate:,.0f} a second" if self.rate >= 10 else f", {self.rate:.2g} a second"
            )
        comments = [facts]
        for event in self.sample[-1:]:
            json = event.json
            comments.append(json[:_LONGEST_SAMPLE] + "..." * (len(json) > _LONGEST_SAMPLE))
            when = f" at {event.time:%Y-%m-%d %H:%M:%S} UTC" if event.time else ""
            comments.append(f"That is topic {event.topic!r}{when}.")
        comments += (f"Note: {note}." for note in self.notes)
        arguments = "".join(f", {name}={_source(value)}" for name, value in self.options.items())
        return "\n".join(
            [*map(_comment, comments), f"hub = fanhub.connect({self._url}{arguments})"]
        )


class Inspection:
    """A `StreamReport` for each stream, the longest first. Index it by number or by key."""

    def __init__(
        self,
        streams: Sequence[StreamReport],
        fleets: Sequence[tuple[StreamReport, set[str]]],
        notes: Sequence[str],
    ) -> None:
        covered = {key for _, keys in fleets for key in keys}
        others = [report for report in streams if report.stream not in covered]
        self.summary = sorted([*(fleet for fleet, _ in fleets), *others], key=lambda r: -r.length)
        """What is printed: a report for each set of like streams with one prefix, under a key such
        as "sensor:*", and one for each other stream."""
        self._streams = streams
        self._notes = notes

    @property
    def options(self) -> dict[str, Any]:
        """Those of the only stream, or the only prefix."""
        if len(self.summary) != 1:
            raise InvalidValueError(
                f"there is not one stream but {len(self)}; pick one by its key: {self._keys()}"
            )
        return self.summary[0].options

    def __len__(self) -> int:
        return len(self._streams)

    def __iter__(self) -> Iterator[StreamReport]:
        return iter(self._streams)

    def __contains__(self, key: object) -> bool:
        return any(key in (report.stream, report) for report in self)

    def __getitem__(self, key: int | str) -> StreamReport:
        if not isinstance(key, str):
            return self._streams[key]
        for report in (*self, *self.summary):
            if report.stream == key:
                return report
        raise KeyError(f"there is no stream {key!r}, only {self._keys()}")

    def __repr__(self) -> str:
        parts = list(map(repr, self.summary[:_MOST_PRINTED]))
        if (more := len(self.summary) - len(parts)) > 0:
            parts.append(f"# And {more:,} more. To see one, name it as the stream.")
        return "\n\n".join([*parts, *map(_comment, self._notes)])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'

    def _keys(self) -> str:
        keys = [repr(report.stream) for report in self.summary[:_MOST_PRINTED]]
        return ", ".join(keys + ["..."] * (len(self.summary) > len(keys))) or "none"


def _comment(text: str) -> str:
    """Records' text must neither end the comment nor drive a terminal."""
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _source(value: object) -> str:
    if isinstance(value, Prefix):
        return f"fanhub.Prefix({value.text!r})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{path!r}: {kind.__name__}" for path, kind in value.items()) + "}"
    return repr(value)
