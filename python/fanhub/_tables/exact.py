"""Keeps `to_pandas` from making floats of large integers in a column that has nulls.

A schema's pandas metadata can ask for the dtype Int64. But the request outlives a cast of the
column, and Int64 then refuses it. So each column has two entries, of which pyarrow follows the
first that names a pandas dtype: one that looks at the column's present type, and Int64 for a
process that reads the table from a file and has no fanhub.
"""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

_NULLABLE = {"int64": "Int64", "uint64": "UInt64"}
# Where this is not registered, pandas must still know it, and to NumPy it is a rare way to write
# int64. pyarrow passes over NumPy's types.
_BY_PRESENT_TYPE = "()i8"


def columns(kinds: Mapping[str, str]) -> list[dict[str, Any]]:
    """For the pandas metadata of a schema whose columns of these Arrow types must stay exact."""
    if not kinds:
        return []
    with contextlib.suppress(ImportError):
        _register()
    return [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": {}}
        for name, kind in kinds.items()
        for dtype in (_BY_PRESENT_TYPE, _NULLABLE[kind])
    ]


@functools.cache
def _register() -> None:
    import pandas

    class ByPresentType(pandas.api.extensions.ExtensionDtype):  # type: ignore[misc]
        """No column ends up with this dtype."""

        name = _BY_PRESENT_TYPE

        def __from_arrow__(self, values: Any) -> Any:
            if dtype := _NULLABLE.get(str(values.type)):
                return pandas.api.types.pandas_dtype(dtype).__from_arrow__(values)
            series = values.to_pandas()
            if isinstance(series.dtype, pandas.api.extensions.ExtensionDtype):
                return series.array
            return series.to_numpy().reshape(1, -1)  # As pandas keeps a column of a frame.

    pandas.api.extensions.register_extension_dtype(ByPresentType)
