"""What `Hub.history_batches` returns."""

import functools
import itertools
import os
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fanhub._runtime.waiting import run
from fanhub._tables.arrow import need_pyarrow, warn
from fanhub._tables.history import History, Request

if TYPE_CHECKING:
    import pyarrow


class _Spool:
    """Tables in a temporary file, to be read with one schema that holds them all."""

    def __init__(self, tables: "Iterable[pyarrow.Table]") -> None:
        pa = need_pyarrow()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  # It is closed with this object.
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        types: dict[str, list[Any]] = {}
        for table in tables:
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(self._file, table.schema, options=options) as writer:
                writer.write_table(table)
            self._ends.append(self._file.tell())
            for field in table.schema:
                seen = types.setdefault(field.name, [pa.null()])
                if field.type not in (pa.null(), seen[-1]):
                    seen.append(field.type)
        self._file.flush()
        self.schema = pa.schema({name: seen[-1] for name, seen in types.items()})
        self.ends_as_text = {
            name
            for name, seen in types.items()
            if _is_text(seen[-1]) and not all(map(_is_text, seen[1:]))
        }
        """A cast of these would not give their first values as they were written."""

    def read(self) -> "Iterator[pyarrow.RecordBatch]":
        pa = need_pyarrow()
        for start, end in itertools.pairwise(self._ends):
            table = pa.ipc.open_stream(os.pread(self._file.fileno(), end - start, start)).read_all()
            columns = [_column_of(table, field) for field in self.schema]
            yield from pa.table(columns, schema=self.schema).to_batches()


class Batches(Generator["pyarrow.Table"]):
    """A generator of tables, which DuckDB, Polars and pyarrow can also scan as one.

    A scan needs its columns' types before its first row, so the first one copies the range to a
    temporary file.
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
        return self._spool.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        spool = self._spool
        reader = need_pyarrow().RecordBatchReader.from_batches(spool.schema, spool.read())
        return reader.__arrow_c_stream__(requested_schema)

    @functools.cached_property
    def _spool(self) -> _Spool:
        texts: set[str] = set()
        doubts: list[str] = []
        while True:
            spool = _Spool(
                self._history.uneven_batches(self._request, self._rows, [*texts], doubts)
            )
            if spool.ends_as_text <= texts:
                break
            texts |= spool.ends_as_text
        if not spool.schema:
            return _Spool([run(self._history.table(self._request))])
        doubts += [
            f"the column {name!r} is text, though its first values are not" for name in texts
        ]
        for doubt in dict.fromkeys(doubts):
            warn(doubt)
        return spool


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
