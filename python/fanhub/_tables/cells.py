"""Reads a DataFrame or an Arrow table as columns of the few types that the core can publish."""

import contextlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from fanhub._core.tables import Kind
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._tables import provenance
from fanhub._tables.arrow import need_pyarrow
from fanhub._values import to_plain


def columns_of(data: Any, time_name: str) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """Arrow arrays, in one piece each, and the notes on their provenance. A time index that has no
    name gets `time_name`."""
    pa, pandas = need_pyarrow(), sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        if isinstance(data.index, pandas.DatetimeIndex) and data.index.name is None:
            data = data.rename_axis(time_name)
        if levels := [n for n in data.index.names if n is not None and n not in data.columns]:
            data = data.reset_index(levels)
        named = [(str(name), _from_pandas(str(name), series)) for name, series in data.items()]
        notes = provenance.notes_of(data, None)
    elif hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        table = pa.RecordBatchReader.from_stream(data).read_all()
        named = list(zip(table.column_names, table.columns, strict=True))
        notes = provenance.notes_of(data, table.schema.metadata or {})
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
    return columns, notes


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


def cells_of(name: str, values: Any) -> tuple[Kind, Any]:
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
        return cells_of(name, _spelled(name, values.to_pylist()))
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
