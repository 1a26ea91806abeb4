"""Finds the streams that are one for each device, and should be read by their prefix."""

import collections
import re
from collections.abc import Iterator, Sequence

from fanhub._core import tables
from fanhub._inspect.sample import Sample

_LEAST_STREAMS = 3
_MOST_ENTRIES = 400


def find_fleets(
    streams: Sequence[tables.SurveyedStream], prefix: str | None
) -> Iterator[tuple[str, list[tables.SurveyedStream]]]:
    """Each prefix with its streams: all under the given one, or else those that are alike."""
    if prefix:
        if members := [stream for stream in streams if not _is_dead_letters(stream)]:
            yield prefix, members
        return
    by_start = collections.defaultdict(list)
    for stream in streams:
        if not _is_dead_letters(stream):
            by_start[_start_of(stream.key.decode(errors="replace"))].append(stream)
    for start, members in by_start.items():
        # Streams of one fleet have a field in common, at the least.
        names = collections.Counter(name for member in members for name in _names_of(member))
        is_alike = 2 * max(names.values(), default=0) > len(members)
        if start and len(members) >= _LEAST_STREAMS and is_alike:
            yield start, members


def sample_of(members: Sequence[tables.SurveyedStream]) -> Sample:
    """The newest entries of some of them, under the key of the last."""
    each = max(10, _MOST_ENTRIES // len(members))
    chosen = sorted(members, key=lambda member: -member.length)[: _MOST_ENTRIES // each]
    entries = {i: (words, m.key) for m in chosen for i, words in m.samples[-each:] if words}
    ids = sorted(entries, key=lambda text: tuple(map(int, text.split("-"))))
    return Sample(entries[ids[-1]][1] if ids else members[0].key, [(i, entries[i][0]) for i in ids])


def _start_of(key: str) -> str:
    """What precedes the first part that has a digit, or else the last part."""
    start = re.match(r"[^0-9]*[:/._-](?=[^:/]*[0-9])|.*[:/]|[^0-9]+(?=[0-9])", key)
    return start[0] if start else ""


def _names_of(stream: tables.SurveyedStream) -> set[bytes]:
    return {name for _, words in stream.samples[-1:] for name in words[::2]}


def _is_dead_letters(stream: tables.SurveyedStream) -> bool:
    return b"fanhub:dead" in _names_of(stream)
