"""What `Hub.history_batches` returns."""

import dataclasses
import functools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from fanhub._errors import InvalidValueError
from fanhub._runtime.waiting import run
from fanhub._tables.arrow import need_pyarrow
from fanhub._tables.history import History, Request

if TYPE_CHECKING:
    import pyarrow


@dataclasses.dataclass(frozen=True)
class _Shape:
    schema: "pyarrow.Schema"
    rows: int
    texts: list[str]
    """The columns that begin as something else, and end as text."""


class Batches(Generator["pyarrow.Table"]):
    """A generator of tables, which DuckDB, Polars and pyarrow can also scan as one.

    A scan needs its columns' types before its first row, so the range is read once to find them.
    """

    def __init__(self, history: History, request: Request, rows: int) -> None:
        self._history = history
        self._request = request
        self._rows = rows
        self._tables = history.batches(request, rows)

    def send(self, value: None) -> "pyarrow.Table":
        return self._tables.send(value)

    def throw(self, *error: Any) -> "pyarrow.Table":
        return self._tables.throw(*error)

    def __arrow_c_schema__(self) -> object:
        return self._shape.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = need_pyarrow().RecordBatchReader.from_batches(self._shape.schema, self._scan())
        return reader.__arrow_c_stream__(requested_schema)

    @functools.cached_property
    def _shape(self) -> _Shape:
        pa, rows = need_pyarrow(), 0
        types: dict[str, list[Any]] = {}
        for table in self._history.batches(self._request, self._rows, warns=False):
            rows += len(table)
            for field in table.schema:
                seen = types.setdefault(field.name, [pa.null()])
                if field.type not in (pa.null(), seen[-1]):
                    seen.append(field.type)
        if not rows:
            return _Shape(run(self._history.table(self._request)).schema, 0, [])
        texts = [name for name, seen in types.items() if len(seen) > 2 and _is_text(seen[-1])]
        return _Shape(pa.schema({name: seen[-1] for name, seen in types.items()}), rows, texts)

    def _scan(self) -> "Iterator[pyarrow.RecordBatch]":
        pa, shape = need_pyarrow(), self._shape
        request = dataclasses.replace(self._request, query=self._request.query.cut_to(shape.rows))
        for table in self._history.batches(request, self._rows, shape.texts):
            if new := set(table.column_names) - set(shape.schema.names):
                raise InvalidValueError(
                    f"the range has changed, and now has the column {min(new)!r}"
                )
            columns = [_column_of(table, field) for field in shape.schema]
            yield from pa.table(columns, schema=shape.schema).to_batches()


def _column_of(table: "pyarrow.Table", field: "pyarrow.Field") -> Any:
    # Text in a column that ends as numbers is all null words.
    if field.name not in table.column_names or (
        _is_text(table[field.name].type) and not _is_text(field.type)
    ):
        return need_pyarrow().nulls(len(table), field.type)
    return table[field.name].cast(field.type)


def _is_text(kind: "pyarrow.DataType") -> bool:
    pa = need_pyarrow()
    return kind in (pa.large_string(), pa.large_binary())
