"""Reads a database's streams, and reports on each."""

import asyncio
import datetime
import re
from collections.abc import Iterable
from typing import Any

from fanhub._core import tables
from fanhub._inspect.fleets import find_fleets, sample_of
from fanhub._inspect.guess import guess_options
from fanhub._inspect.report import Inspection, StreamReport
from fanhub._inspect.sample import Sample
from fanhub._options import checks
from fanhub._options.location import Credentials, Location, locate
from fanhub._options.subscription import Prefix
from fanhub._runtime.access import Access
from fanhub._runtime.waiting import FOREVER, Steps, run, run_async

_SAMPLE_RECORDS = 5
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def inspect(
    url: str,
    stream: str | Iterable[str] | Prefix | None = None,
    *,
    credentials: Credentials | None = None,
) -> Inspection:
    """What is in this Redis: each stream's length, time span, rate, a sample, and a guess at the
    options that read it. Printed, the result is the call to paste.

    It finds streams with SCAN, and reads at most 200 entries of each.

    Args:
        url: As for `Hub`.
        stream: A key or several, to look at only those. That needs no permission to SCAN.
            Or a Prefix.
        credentials: As for `Hub`.
    """
    return _report(url, stream, *run(_survey(locate(url, credentials), stream)))


async def inspect_async(
    url: str,
    stream: str | Iterable[str] | Prefix | None = None,
    *,
    credentials: Credentials | None = None,
) -> Inspection:
    """As `inspect`, without blocking the event loop."""
    survey, notes = await run_async(_survey(locate(url, credentials), stream))
    return await asyncio.to_thread(_report, url, stream, survey, notes)


def _survey(location: Location, stream: object) -> Steps[tuple[tables.Survey, list[str]]]:
    """The survey, and notes on it."""
    keys, prefix = (
        ([], stream.text) if isinstance(stream, Prefix) else (checks.texts("stream", stream), None)
    )
    survey, access = tables.Survey(), Access(location)
    channel = tables.read_survey(access.address, access.memory, keys, prefix, survey)
    try:
        yield channel, FOREVER
        table = channel.take()
    finally:
        channel.cancel()
        access.close()
    notes = table.warnings if table else []
    if survey.partial:
        notes.append("There may be more streams: the search ends at 1,000, or at 2 million keys.")
    elif not survey.streams and not notes:
        database = f"Database {location.address.database} at " if location.address else ""
        notes.append(f"{database}{location.name} has no {'such ' if prefix else ''}streams.")
    return survey, notes


def _report(url: str, stream: object, survey: tables.Survey, notes: list[str]) -> Inspection:
    # A password must not reach a notebook's output, so such a URL is left to a variable.
    source = "url" if re.search(r"@|password", url, re.IGNORECASE) else repr(url)
    prefix = stream.text if isinstance(stream, Prefix) else None
    streams = [_report_stream(each, source) for each in survey.streams]
    fleets = [
        (_report_fleet(start, members, source), {_key_of(member) for member in members})
        for start, members in find_fleets(survey.streams, prefix)
    ]
    return Inspection(sorted(streams, key=lambda report: -report.length), fleets, notes)


def _report_stream(stream: tables.SurveyedStream, url: str) -> StreamReport:
    sample, key = sample_of([stream]), _key_of(stream)
    options, notes = guess_options(sample)
    return _report_on(key, [stream], sample, {"stream": key} | options, notes, url)


def _report_fleet(prefix: str, members: list[tables.SurveyedStream], url: str) -> StreamReport:
    sample = sample_of(members)
    options, notes = guess_options(sample)
    # Streams that each have several devices are shards, and keep their topic field.
    longest = sample_of([max(members, key=lambda member: member.length)])
    if len({event.topic for event in longest.decode(options)[0]}) <= 1:
        options, notes = guess_options(sample, key_is_topic=True)
    notes.insert(0, f"these are {len(members):,} streams")
    return _report_on(
        f"{prefix}*", members, sample, {"stream": Prefix(prefix)} | options, notes, url
    )


def _report_on(
    name: str,
    streams: list[tables.SurveyedStream],
    sample: Sample,
    options: dict[str, Any],
    notes: list[str],
    url: str,
) -> StreamReport:
    events, problems = sample.decode(
        {key: value for key, value in options.items() if key != "stream"}
    )
    if problems:
        notes.append(
            f"these options reject {len(problems)} of the newest entries, as {problems[0]}"
        )
    length = sum(stream.length for stream in streams)
    first = last = rate = None
    if filled := [stream for stream in streams if stream.length and stream.samples]:
        first = _time_of(min(stream.first_ms for stream in filled))
        last = _time_of(max(int(stream.samples[-1][0].partition("-")[0]) for stream in filled))
    if first and last and last > first:
        rate = (length - 1) / (last - first).total_seconds()
    return StreamReport(
        name, length, first, last, rate, events[-_SAMPLE_RECORDS:], options, notes, url
    )


def _key_of(stream: tables.SurveyedStream) -> str:
    return stream.key.decode(errors="backslashreplace")


def _time_of(ms: int) -> datetime.datetime | None:
    """None if it is not one that a clock gave."""
    return _EPOCH + datetime.timedelta(milliseconds=ms) if 10**12 <= ms < 10**13 else None
