"""`where`, as the JSON that the core reads."""

import datetime
import decimal
import json
import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from fanhub._errors import InvalidTypeError, InvalidValueError
from fanhub._options import checks

type Where = Mapping[str, object] | None
"""Conditions on fields, such as `{"Name": "speed", "Value": {"lt": 40}}`."""

_BOUNDS = ("lt", "le", "gt", "ge")


def where_text(where: object) -> str:
    if where is None:
        return "{}"
    if not isinstance(where, Mapping):
        raise checks.wrong_type("where", "a dict such as {'Value': {'lt': 40}}", where)
    conditions = {
        checks.text("a field in where", path): _with_iso(each) for path, each in where.items()
    }
    try:
        return json.dumps(conditions, default=_plain, allow_nan=False, separators=(",", ":"))
    except InvalidTypeError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidValueError(f"where is not valid: {error}") from None


def _with_iso(condition: object) -> object:
    """The core takes a bound in ISO text for a time."""
    if not isinstance(condition, Mapping):
        return condition
    return {
        name: value.isoformat() if name in _BOUNDS and isinstance(value, datetime.date) else value
        for name, value in condition.items()
    }


def _plain(value: Any) -> object:
    """What stands for a value of NumPy's, pandas' or Arrow's, or for any collection."""
    for method in ("to_pylist", "as_py", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    if isinstance(value, set | frozenset):  # A bookmark needs the same text in every run.
        return sorted(value, key=repr)
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return list(value)
    hint = "; a time goes with lt, le, gt or ge" if isinstance(value, datetime.date) else ""
    raise InvalidTypeError(
        f"where takes numbers, strs, bools and None, not {type(value).__name__}{hint}"
    )
