"""Hands the core's columns to pyarrow, which takes them without a copy."""

import inspect
import json
import warnings
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import TableWarning
from fanhub._options.extras import need
from fanhub._tables import exact, provenance

if TYPE_CHECKING:
    import pyarrow


def need_pyarrow() -> Any:
    return need("pyarrow", "tables")


def column_names(table: tables.Table, sample: tables.Table | None = None) -> list[str]:
    own = [array.name.decode() for array in table.own]
    names = dict.fromkeys(own)
    for array in (sample or table).fields:
        name = column_name(provenance.name_of(array.name), own)
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def to_arrow(
    table: tables.Table, sample: tables.Table | None = None, *, doubts: list[str] | None = None
) -> "pyarrow.Table":
    """Also warns, of the table's doubts unless others are given. An empty one may take its columns
    from a sample."""
    pa = need_pyarrow()
    names = column_names(table, sample)
    own = names[: len(table.own)]
    columns = {name: pa.array(array) for name, array in zip(own, table.own, strict=True)}
    size, wide, arrays = len(columns["topic"]), {}, {}
    for name, array in zip(names[len(own) :], (sample or table).fields, strict=True):
        columns[name] = pa.array(array)[:size]
        arrays[field_name(name, own)] = array
        if array.wide:
            wide[name] = str(columns[name].type)
    for warning in table.warnings if doubts is None else doubts:
        warn(warning)
    notes = provenance.describe(arrays, from_payloads=table.from_payloads) if size else {}
    whole: pyarrow.Table = pa.table(columns, metadata=_metadata(exact.columns(wide), notes))
    return whole


def table_maker(settings: _core.Settings) -> "Callable[[list[_core.Event]], pyarrow.Table]":
    """For `batch="table"`. From one of its tables to the next, columns are only added or widen."""
    builder = tables.TableBuilder(settings, 0)
    return lambda events: to_arrow(builder.table_of(events))


def field_name(column: str, own: Collection[str]) -> str:
    """The field that a column of one of fanhub's tables holds."""
    return column.removesuffix("_") if column.rstrip("_") in own else column


def natural_order(text: object) -> bytes:
    """A key that sorts device 2 before device 10."""
    return tables.natural_key(
        text if isinstance(text, bytes) else "" if text is None else str(text)
    )


def warn(message: str) -> None:
    """Warns at the line that called into fanhub."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("fanhub."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TableWarning, stacklevel=level)


def _metadata(columns: list[dict[str, Any]], notes: dict[str, Any]) -> dict[str, str] | None:
    if not columns and not notes:
        return None
    attributes = {provenance.ATTRIBUTE: notes} if notes else {}
    pandas = {"index_columns": [], "column_indexes": [], "columns": columns}
    return {"pandas": json.dumps(pandas | {"attributes": attributes})}


def column_name(field: str, own: Collection[str]) -> str:
    # `id_` must give way in its turn, or it could be either of two fields.
    return f"{field}_" if field.rstrip("_") in own else field
