"""Conversions that the core calls back for, when a value is not a plain scalar."""

import dataclasses
import datetime
import decimal
import enum
import json
import sys
import uuid
from collections.abc import Mapping
from typing import Any

from fanhub import _core
from fanhub._errors import InvalidTypeError, InvalidValueError

from_json = json.loads


def is_model(value: object) -> bool:
    """Whether it is an instance of a pydantic model or a pydantic dataclass."""
    return hasattr(type(value), "__pydantic_serializer__")


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(type(value))


def _fields_of(model: Any) -> Any:
    if not is_model(model):
        return {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    try:
        return type(model).__pydantic_serializer__.to_python(model, mode="json", by_alias=True)
    except ValueError as error:
        raise InvalidValueError(f"cannot send a {type(model).__name__}: {error}") from None


def to_dict(record: object) -> dict[Any, Any]:
    if is_model(record) or _is_dataclass(record):
        record = _fields_of(record)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(record, pandas.Series):  # A DataFrame's row.
        return dict(record.items())
    if not isinstance(record, Mapping):
        kinds = "a dict of fields, a dataclass or a pydantic model"
        raise InvalidTypeError(f"a record is {kinds}, not {type(record).__name__}")
    return dict(record)


def to_plain(field: tuple[str, object]) -> tuple[bool, object]:
    """Returns (True, JSON text) for a collection, or (False, a scalar that the core knows)."""
    name, value = field
    try:
        while not isinstance(value, dict | list | tuple):
            if value is None or isinstance(value, str | bytes | int | float):
                return False, value
            value = _simpler(value)
        return True, json.dumps(value, default=_simpler, ensure_ascii=False, separators=(",", ":"))
    except TypeError as error:
        raise InvalidTypeError(f"cannot send the field {name!r}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidValueError(f"cannot send the field {name!r}: {error}") from None


def _simpler(value: Any) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if is_model(value) or _is_dataclass(value):
        return _fields_of(value)
    if type(value).__module__ == "numpy" and type(plain := _from_numpy(value)) is not type(value):
        return plain
    raise TypeError(f"a {type(value).__name__} has no form as text or JSON")


def _from_numpy(value: Any) -> object:
    """`tolist` alone would make bare integers of nanoseconds, and 0.100000001 of a float32."""
    numpy, kind = sys.modules["numpy"], value.dtype.kind
    if kind in "Mm":
        plain = value.astype(str) if kind == "M" else value / numpy.timedelta64(1, "s")
        return numpy.where(numpy.isnat(value), None, plain).tolist()
    if kind == "f" and value.dtype.itemsize < 8:
        return numpy.asarray(value).astype(str).astype(float).tolist()
    return value.tolist()


def restore_event(
    topic: str,
    entry_id: str | None,
    stream: str | None,
    sender: str | None,
    data: dict[str, Any],
    context: object,
    beside: dict[str, Any] | None = None,
    time_rule: tuple[str, str, str] = ("Timestamp", "", ""),
) -> _core.Event:
    """Unpickles an event. Those that 0.2.0 pickled lack the last two arguments."""
    return _core.restore_event(
        topic, entry_id or "", stream or "", sender or "", data, context, beside or {}, time_rule
    )
