"""Reads a database's streams, and reports on each."""

import asyncio
import collections
import datetime
import re
from collections.abc import Iterable

from fanhub._core import tables
from fanhub._inspect.guess import guess_options
from fanhub._inspect.report import Inspection, StreamReport
from fanhub._inspect.sample import Sample
from fanhub._options import checks
from fanhub._options.location import Credentials, Location, locate
from fanhub._runtime.access import Access
from fanhub._runtime.waiting import FOREVER, Steps, run, run_async

_SAMPLE_RECORDS = 5
_LEAST_FOR_PREFIX = 3
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def inspect(
    url: str, stream: str | Iterable[str] | None = None, *, credentials: Credentials | None = None
) -> Inspection:
    """What is in this Redis: each stream's length, time span, rate, a sample, and a guess at the
    options that read it. Printed, the result is the call to paste.

    It finds streams with SCAN, and reads at most 200 entries of each.

    Args:
        url: As for `Hub`.
        stream: A key or several, to look at only those. That needs no permission to SCAN.
        credentials: As for `Hub`.
    """
    return _report(url, *run(_survey(locate(url, credentials), stream)))


async def inspect_async(
    url: str, stream: str | Iterable[str] | None = None, *, credentials: Credentials | None = None
) -> Inspection:
    """As `inspect`, without blocking the event loop."""
    survey, notes = await run_async(_survey(locate(url, credentials), stream))
    return await asyncio.to_thread(_report, url, survey, notes)


def _survey(location: Location, stream: object) -> Steps[tuple[tables.Survey, list[str]]]:
    """The survey, and notes on it."""
    keys, survey, access = checks.texts("stream", stream), tables.Survey(), Access(location)
    channel = tables.read_survey(access.address, access.memory, keys, survey)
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
        notes.append(f"{database}{location.name} has no streams.")
    return survey, notes


def _report(url: str, survey: tables.Survey, notes: list[str]) -> Inspection:
    # A password must not reach a notebook's output, so such a URL is left to a variable.
    source = "url" if re.search(r"@|password", url, re.IGNORECASE) else repr(url)
    streams = [_report_stream(stream, source) for stream in survey.streams]
    starts = collections.Counter(
        re.sub(r"[^:/]*$", "", report.stream, count=1) for report in streams
    )
    notes += [
        f"{count:,} streams start with {start!r}. stream=fanhub.Prefix({start!r}) reads them all."
        for start, count in starts.most_common(3)
        if start and count >= _LEAST_FOR_PREFIX
    ]
    return Inspection(sorted(streams, key=lambda report: -report.length), notes)


def _report_stream(stream: tables.SurveyedStream, url: str) -> StreamReport:
    sample = Sample(stream.key, [entry for entry in stream.samples if entry[1]])
    options, notes = guess_options(sample)
    events, problems = sample.decode(options)
    if problems:
        notes.append(
            f"these options reject {len(problems)} of the newest entries, as {problems[0]}"
        )
    first = last = rate = None
    if stream.length and stream.samples:
        first = _time_of(stream.first_ms)
        last = _time_of(int(stream.samples[-1][0].partition("-")[0]))
    if first and last and last > first:
        rate = (stream.length - 1) / (last - first).total_seconds()
    key = stream.key.decode(errors="backslashreplace")
    options = {"stream": key} | options
    return StreamReport(
        key, stream.length, first, last, rate, events[-_SAMPLE_RECORDS:], options, notes, url
    )


def _time_of(ms: int) -> datetime.datetime | None:
    """None if it is not one that a clock gave."""
    return _EPOCH + datetime.timedelta(milliseconds=ms) if 10**12 <= ms < 10**13 else None
