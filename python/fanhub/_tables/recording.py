"""Turns a DataFrame or an Arrow table into rows that the core can publish."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._options.extras import need
from fanhub._tables import provenance
from fanhub._tables.arrow import field_name, need_pyarrow
from fanhub._tables.cells import cells_of, columns_of

_OWN = ("topic", "id", "time")


@dataclasses.dataclass(frozen=True)
class Options:
    speed: float
    topic: str | bytes | None
    time: str | None
    restamp: bool
    stream: str | None


@dataclasses.dataclass(frozen=True)
class Recording:
    rows: tables.Recording
    size: int
    due: Sequence[float] | None
    """For each row, the seconds from the start until it is published. None means at once."""


def prepare(settings: _core.Settings, data: object, options: Options) -> Recording:
    try:
        return _prepare(settings, data, options)
    except need_pyarrow().ArrowException as error:
        raise InvalidValueError(f"the table cannot be replayed: {error}") from None


def _prepare(settings: _core.Settings, data: object, options: Options) -> Recording:
    pa, pc = need_pyarrow(), need("pyarrow.compute", "tables")
    layout = settings.layout
    columns, notes = columns_of(data, layout.time_field or "Timestamp")
    size = len(next(iter(columns.values()), ()))
    own: dict[str, Any] = {}
    if _is_history(columns) or (notes and {"topic", "time"} <= set(columns)):
        own = {name: columns.pop(name) for name in _OWN if name in columns}
        columns = {field_name(name, _OWN): values for name, values in columns.items()}
    topics = _topics(layout, columns, own, options, size)

    paced = options.speed != math.inf
    clock_name, clock = _clock(layout, columns, own, options.time)
    if clock is None and paced:
        raise InvalidValueError(
            f"there is no time among the columns {list(columns)}; name one in time=, or publish "
            "with no pauses by speed=None"
        )
    order = due = None
    if paced and size:
        moments = _moments(layout, clock_name, clock)
        order = pc.sort_indices(moments)
        elapsed = pc.subtract(moments, pc.min(moments)).cast(pa.float64(), safe=False)
        due = pc.divide(elapsed, 1e9 * options.speed)

    stamp = _find(columns, layout.time_field)
    holder = next((name for name in columns if layout.time_field.startswith(f"{name}.")), None)
    if stamp is None and holder is not None:
        if options.restamp:
            raise InvalidValueError(
                f"restamp cannot reach a time_field inside the column {holder!r}"
            )
    elif layout.time_field and options.restamp:
        delays = pa.repeat(0.0, size) if due is None else due
        moved = pc.add(pc.multiply(delays, 1000.0), time.time() * 1000).cast(pa.int64(), safe=False)
        moved = pc.multiply(moved, 1_000_000)
        columns[stamp or layout.time_field] = _written(layout, moved)
    elif layout.time_field and stamp is None and clock is not None:
        as_it_is = not layout.time_format
        stamps = clock if as_it_is else _written(layout, _moments(layout, clock_name, clock))
        columns[layout.time_field] = stamps

    def arranged(values: Any) -> Any:
        return values if order is None or values is None else values.take(order)

    placed = (
        _placed(layout, columns, notes)
        if own
        else ((name, provenance.Provenance([name]), values) for name, values in columns.items())
    )
    fields = [
        (source.steps, source.beside, source.has_json, *cells_of(name, arranged(values)))
        for name, source, values in placed
    ]
    as_payloads = bool(own and notes.get("payloads"))
    rows = tables.Recording(settings, fields, arranged(topics), options.stream, as_payloads)
    if due is None:
        return Recording(rows, size, None)
    return Recording(rows, size, memoryview(arranged(due).buffers()[1]).cast("d")[:size])


def _placed(
    layout: _core.Layout, columns: dict[str, Any], notes: Mapping[str, Any]
) -> Iterator[tuple[str, provenance.Provenance, Any]]:
    """The columns of one of fanhub's tables, with where each was in its records."""
    pa, pc = need_pyarrow(), need("pyarrow.compute", "tables")
    value_field = layout.value_field.lower()
    for name, values in columns.items():
        source = provenance.of_column(name, notes)
        numbers = name.removesuffix(provenance.TEXT_SUFFIX)
        if numbers != name and numbers.lower() == value_field and not notes:
            source = provenance.of_column(numbers, notes)
        has_integers = name in notes.get("integers", ())
        if pa.types.is_float64(values.type) and (has_integers or name.lower() == value_field):
            whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
            if has_integers or (not notes and pc.all(whole).as_py()):
                yield name, source, pc.if_else(whole, values, None).cast(pa.int64())
                values = pc.if_else(whole, None, values)
        yield name, source, values


def _is_history(columns: dict[str, Any]) -> bool:
    """Whether `topic`, `id` and `time` are those that fanhub gave it, and not the user's data."""
    pa, pc = need_pyarrow(), need("pyarrow.compute", "tables")
    if not set(_OWN) <= set(columns):
        return False
    ids, typed = columns["id"].drop_null(), pa.types.is_timestamp(columns["time"].type)
    if len(ids) == 0:
        return bool(typed)
    # By way of CSV the times are text. Then only ids that a clock gave are proof enough.
    entry_id = r"^\d+-\d+$" if typed else r"^\d{13}-\d+$"
    is_text = pa.types.is_large_string(ids.type)
    return bool(is_text and pc.all(pc.match_substring_regex(ids, entry_id)).as_py())


def _find(columns: dict[str, Any], name: str) -> str | None:
    """As the core finds a field: letter case counts only if some name matches exactly."""
    alike = (column for column in columns if column.lower() == name.lower())
    return name if name in columns else next(alike, None)


def _topics(
    layout: _core.Layout,
    columns: dict[str, Any],
    own: dict[str, Any],
    options: Options,
    size: int,
) -> Any:
    """Each row's topic, or None if its fields hold it. This may change `columns` to suit."""
    pa = need_pyarrow()
    fields = layout.topic_fields
    found = [column for field in fields if (column := _find(columns, field))]
    if options.topic is not None:
        for column in found:
            if own and len(fields) == 1 and isinstance(options.topic, str):
                # The column knows where in the record the topic belongs.
                columns[column] = pa.repeat(pa.scalar(options.topic, pa.large_string()), size)
            else:
                del columns[column]
        return pa.repeat(pa.scalar(options.topic, pa.large_binary()), size)
    has_all = bool(fields) and len(found) == len(fields)
    if has_all and not (own and any(columns[column].null_count for column in found)):
        columns |= {column: _checked_topics(column, columns[column]) for column in found}
        return None
    if own or "topic" in columns:
        topics = _checked_topics("topic", own["topic"] if own else columns.pop("topic"))
        return cells_of("topic", topics)[1]
    for field in fields:
        if not _find(columns, field) and not _find(columns, field.partition(".")[0]):
            raise InvalidValueError(
                f"the table has no column {field!r} or 'topic', only {list(columns)}; rename one, "
                "or give all rows one topic with topic="
            )
    return None


def _checked_topics(name: str, topics: Any) -> Any:
    pa, pc = need_pyarrow(), need("pyarrow.compute", "tables")
    if pa.types.is_floating(topics.type):
        with contextlib.suppress(pa.ArrowInvalid):
            topics = topics.cast(pa.int64())
    missing = topics.is_null()
    if pa.types.is_large_string(topics.type):
        missing = pc.or_kleene(missing, pc.equal(topics, ""))
    if (row := missing.index(True).as_py()) >= 0:
        raise InvalidValueError(f"row {row} has no topic in {name!r}; nothing was published")
    return topics


def _clock(
    layout: _core.Layout, columns: dict[str, Any], own: dict[str, Any], name: str | None
) -> tuple[str, Any]:
    """The column that says when each row was recorded, if there is one, and its name."""
    pa = need_pyarrow()
    if name is not None:
        if name not in own | columns:
            raise InvalidValueError(f"there is no column {name!r}, only {list(own | columns)}")
        return name, (columns | own)[name]
    if own:
        return "", own["time"]
    typed = (name for name, values in columns.items() if pa.types.is_timestamp(values.type))
    found = _find(columns, layout.time_field) or next(typed, None) or _find(columns, "time")
    return ("", None) if found is None else (found, columns[found])


def _moments(layout: _core.Layout, name: str, clock: Any) -> Any:
    """Nanoseconds since 1970."""
    pa = need_pyarrow()
    if pa.types.is_timestamp(clock.type):
        moments = clock.cast(pa.timestamp("ns", clock.type.tz))
    else:
        moments = pa.array(tables.parse_times(layout, name, cells_of("time", clock)[1]))
    if (row := moments.is_null().index(True).as_py()) >= 0:
        raise InvalidValueError(
            f"row {row} has {clock[row].as_py()!r:.100} for its time; nothing was published. A "
            "count since 1970 must lie between 2000 and a year from now; to read others, give the "
            "hub a time_format, and name the column in its time_field"
        )
    return moments.cast(pa.int64())


def _written(layout: _core.Layout, moments: Any) -> Any:
    """Nanoseconds since 1970, as the hub's `time_format` writes them."""
    return need_pyarrow().array(tables.write_times(layout, cells_of("time", moments)[1]))
