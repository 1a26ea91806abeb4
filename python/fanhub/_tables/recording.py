"""Turns a DataFrame or an Arrow table into rows that the core can publish."""

import contextlib
import dataclasses
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from fanhub import _core
from fanhub._core import tables
from fanhub._core.tables import Kind
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._tables.arrow import field_name, need_pyarrow
from fanhub._values import to_plain

_OWN = ("topic", "id", "time")
_TIME_FIELD = "Timestamp"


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
    columns = _columns(data)
    size = len(next(iter(columns.values()), ()))
    own: dict[str, Any] = {}
    if _is_history(columns):
        own = {name: columns.pop(name) for name in _OWN}
    topics = _topics(settings, columns, own, options, size)
    if own:
        columns = {field_name(name, _OWN): values for name, values in columns.items()}

    paced = options.speed != math.inf
    clock = _clock(columns, own, options.time)
    if clock is None and paced:
        raise InvalidValueError(
            f"there is no time among the columns {list(columns)}; name one in time=, or publish "
            "with no pauses by speed=None"
        )
    order = due = None
    if paced and size:
        moments = _moments(clock)
        order = pc.sort_indices(moments)
        elapsed = pc.subtract(moments, pc.min(moments)).cast(pa.float64(), safe=False)
        due = pc.divide(elapsed, 1e9 * options.speed)

    stamp = _find(columns, _TIME_FIELD)
    if options.restamp:
        delays = pa.repeat(0.0, size) if due is None else due
        moved = pc.add(pc.multiply(delays, 1000.0), time.time() * 1000)
        columns[stamp or _TIME_FIELD] = moved.cast(pa.int64(), safe=False)
    elif stamp is None and clock is not None:
        columns[_TIME_FIELD] = clock

    def arranged(values: Any) -> Any:
        return values if order is None or values is None else values.take(order)

    fields = [(name, *_cells(name, arranged(values))) for name, values in columns.items()]
    rows = tables.Recording(settings, fields, arranged(topics), options.stream)
    if due is None:
        return Recording(rows, size, None)
    return Recording(rows, size, memoryview(arranged(due).buffers()[1]).cast("d")[:size])


def _columns(data: Any) -> dict[str, Any]:
    """Arrow arrays, in one piece each."""
    pa, pandas = need_pyarrow(), sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        if isinstance(data.index, pandas.DatetimeIndex) and data.index.name is None:
            data = data.rename_axis(_TIME_FIELD)
        if levels := [n for n in data.index.names if n is not None and n not in data.columns]:
            data = data.reset_index(levels)
        named = [(str(name), _from_pandas(str(name), series)) for name, series in data.items()]
    elif hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        table = pa.RecordBatchReader.from_stream(data).read_all()
        named = list(zip(table.column_names, table.columns, strict=True))
    else:
        raise checks.wrong_type("table", "a DataFrame or an Arrow table", data)
    columns = {}
    for name, values in named:
        if name in columns:
            raise InvalidValueError(f"the table has two columns called {name!r}")
        if pa.types.is_dictionary(values.type):
            values = values.combine_chunks() if _chunked(values) else values
            values = _widened(values.dictionary).take(values.indices)
        values = _widened(values)
        columns[name] = values.combine_chunks() if _chunked(values) else values
    return columns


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


def _chunked(values: Any) -> bool:
    return isinstance(values, need_pyarrow().ChunkedArray)


def _widened(values: Any) -> Any:
    """Texts in the one layout that every function takes, and that has room for any number."""
    pa = need_pyarrow()
    wider = {
        pa.string(): pa.large_string(),
        pa.string_view(): pa.large_string(),
        pa.binary(): pa.large_binary(),
        pa.binary_view(): pa.large_binary(),
    }
    return values.cast(wider[values.type]) if values.type in wider else values


def _from_pandas(name: str, series: Any) -> Any:
    pa = need_pyarrow()
    # Arrow would refuse mixed values, give each dict the keys of all the others, and make a bare
    # count of a Period.
    with contextlib.suppress(pa.ArrowException, OverflowError):
        values = pa.array(series, from_pandas=True)
        merged = series.dtype == object and pa.types.is_nested(values.type)
        if not merged and not isinstance(values.type, pa.BaseExtensionType):
            return values
    missing = series.isna()
    return _spelled(name, (None if gone else v for v, gone in zip(series, missing, strict=True)))


def _spelled(name: str, values: Iterable[object]) -> Any:
    """The values as `publish` writes them. If all are JSON, the array's type says so."""
    pa = need_pyarrow()
    plain = [to_plain((name, value)) for value in values]
    texts = [v if v is None or isinstance(v, str | bytes) else str(v) for _, v in plain]
    if all(is_json or value is None for is_json, value in plain):
        return pa.array(texts, pa.json_(pa.large_string()))
    return pa.array(texts, pa.large_binary())


def _cells(name: str, values: Any) -> tuple[Kind, Any]:
    """The values as binaries or doubles, which is what the core reads, and what they stand for."""
    pa, pc = need_pyarrow(), need("pyarrow.compute", "tables")
    types, kind = pa.types, values.type
    if types.is_floating(kind):
        # By way of text, a float32's 0.1 stays 0.1.
        wide = values if kind == pa.float64() else values.cast(pa.float32()).cast(pa.string())
        return Kind.real, wide.cast(pa.float64())
    if types.is_boolean(kind):
        return Kind.boolean, pc.if_else(values, "True", "False").cast(pa.large_binary())
    if types.is_large_binary(kind):
        return Kind.text, values
    if isinstance(kind, pa.JsonType):
        return Kind.json, values.storage.cast(pa.large_binary())
    if types.is_timestamp(kind):
        values = _coarsest(values)
    elif not any(test(kind) for test in (types.is_large_string, types.is_integer, types.is_date)):
        return _cells(name, _spelled(name, values.to_pylist()))
    texts = values.cast(pa.large_string()).cast(pa.large_binary())
    return Kind.integer if types.is_integer(kind) else Kind.text, texts


def _coarsest(moments: Any) -> Any:
    """In the coarsest unit that is exact, so that its text has no idle zeros."""
    pa = need_pyarrow()
    zone = moments.type.tz and "UTC"
    for unit in ("s", "ms", "us"):
        with contextlib.suppress(pa.ArrowInvalid):
            return moments.cast(pa.timestamp(unit, zone))
    return moments.cast(pa.timestamp("ns", zone))


def _find(columns: dict[str, Any], name: str) -> str | None:
    """As the core finds a field: letter case counts only if some name matches exactly."""
    alike = (column for column in columns if column.lower() == name.lower())
    return name if name in columns else next(alike, None)


def _topics(
    settings: _core.Settings,
    columns: dict[str, Any],
    own: dict[str, Any],
    options: Options,
    size: int,
) -> Any:
    """Each row's topic, or None if its fields hold it. This may change `columns` to suit."""
    pa = need_pyarrow()
    field = tables.topic_field(settings)
    column = _find(columns, field) if field else None
    if options.topic is not None:
        if column:
            del columns[column]
        return pa.repeat(pa.scalar(options.topic, pa.large_binary()), size)
    if column and (not own or not columns[column].null_count):
        columns[column] = _checked_topics(column, columns[column])
        return None
    if own or "topic" in columns:
        topics = _checked_topics("topic", own["topic"] if own else columns.pop("topic"))
        return _cells("topic", topics)[1]
    if field is None or _find(columns, field.partition(".")[0]):
        return None
    raise InvalidValueError(
        f"the table has no column {field!r} or 'topic', only {list(columns)}; rename one, or "
        "give all rows one topic with topic="
    )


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


def _clock(columns: dict[str, Any], own: dict[str, Any], name: str | None) -> Any:
    """The column that says when each row was recorded, if there is one."""
    pa = need_pyarrow()
    if name is not None:
        if name not in own | columns:
            raise InvalidValueError(f"there is no column {name!r}, only {list(own | columns)}")
        return (columns | own)[name]
    if own:
        return own["time"]
    typed = (name for name, values in columns.items() if pa.types.is_timestamp(values.type))
    found = _find(columns, _TIME_FIELD) or next(typed, None) or _find(columns, "time")
    return None if found is None else columns[found]


def _moments(clock: Any) -> Any:
    """Nanoseconds since 1970."""
    pa = need_pyarrow()
    if pa.types.is_timestamp(clock.type):
        moments = clock.cast(pa.timestamp("ns", clock.type.tz))
    else:
        moments = pa.array(tables.parse_times(_cells("time", clock)[1]))
    if (row := moments.is_null().index(True).as_py()) >= 0:
        raise InvalidValueError(
            f"row {row} has {clock[row].as_py()!r:.100} for its time; nothing was published"
        )
    return moments.cast(pa.int64())
