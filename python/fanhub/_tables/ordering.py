"""Puts the rows and columns of a finished table in order."""

from typing import TYPE_CHECKING, Any

from fanhub._options.extras import need
from fanhub._tables.arrow import column_name, field_name, natural_order, need_pyarrow
from fanhub._tables.provenance import TEXT_SUFFIX

if TYPE_CHECKING:
    import pyarrow


def _sort_rows(table: "pyarrow.Table", keys: list[str]) -> "pyarrow.Table":
    """By these columns, with device 2 before device 10. Rows that are equal keep their order."""
    ranks = need_pyarrow().table({key: _ranks(table[key]) for key in keys})
    compute = need("pyarrow.compute", "tables")
    return table.take(compute.sort_indices(ranks, [(key, "ascending") for key in keys]))


def _ranks(column: "pyarrow.ChunkedArray") -> Any:
    compute = need("pyarrow.compute", "tables")
    values = column.unique()
    keys = [natural_order(value) for value in values.to_pylist()]
    order = need_pyarrow().array(sorted(range(len(keys)), key=keys.__getitem__), "int64")
    return compute.index_in(column, values.take(order))


def order_summary(summary: "pyarrow.Table", by: str | None) -> "pyarrow.Table":
    """Sorted by topic and name, with those two and the count first."""
    own = summary.column_names[: summary.column_names.index("count") + 1]
    fields = summary.column_names[len(own) :]
    keys = ["topic", *(n for n in fields if by and field_name(n, own).lower() == by.lower())]
    columns = dict.fromkeys([*keys, "count", "time", *summary.column_names])
    return _sort_rows(summary.select([name for name in columns if name != "id"]), keys)


def select_fields(table: "pyarrow.Table", own: list[str], fields: list[str]) -> "pyarrow.Table":
    """The table's own columns, and then those of the fields in turn, null for one that it lacks."""
    paths = {name: field_name(name, own).lower() for name in table.column_names[len(own) :]}
    names = list(own)
    for field in fields:
        start = field.lower()
        found = [
            name
            for name, path in paths.items()
            if path in (start, start + TEXT_SUFFIX) or path.startswith(start + ".")
        ]
        if not found:
            found = [column_name(field, own)]
            table = table.append_column(found[0], need_pyarrow().nulls(len(table)))
        names += found
    return table.select(list(dict.fromkeys(names)))
