"""The options that say how a stream's entries are read."""

import datetime
import enum
import numbers
import re
import zoneinfo
from collections.abc import Iterable, Mapping
from typing import Final

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks

PAYLOAD_FORMATS = ("json", "msgpack", "cbor", "json-fields")


class FromHub(enum.Enum):
    """The default of an argument that names a field for which the hub has an option."""

    FROM_HUB = enum.auto()

    def __repr__(self) -> str:
        return "<the hub's>"


FROM_HUB: Final = FromHub.FROM_HUB


def field_or(option: str, value: object, of_hub: str) -> str | None:
    return (of_hub or None) if value is FROM_HUB else checks.optional_text(option, value)


def make_layout(
    *,
    topic_field: object = "DeviceId",
    payload_field: object = None,
    payload_format: object = "json",
    records_field: object = None,
    time_field: object = "Timestamp",
    time_format: object = None,
    time_zone: object = None,
    name_field: object = "Name",
    value_field: object = "Value",
    types: object = None,
    missing: object = None,
) -> _core.Layout:
    if isinstance(topic_field, set | frozenset):
        raise checks.wrong_type("topic_field", "a str or a list, which has an order", topic_field)
    topic_fields = checks.texts("topic_field", topic_field)
    if topic_field is not None and not topic_fields:
        raise InvalidValueError("topic_field names no field; for the stream's key, give None")
    if checks.text("payload_format", payload_format) not in PAYLOAD_FORMATS:
        raise InvalidValueError(
            f"payload_format must be one of {list(PAYLOAD_FORMATS)}, not {payload_format!r}"
        )
    return _core.Layout(
        topic_fields=topic_fields,
        payload_field=checks.optional_text("payload_field", payload_field),
        payload_format=payload_format,
        records_field=checks.optional_text("records_field", records_field),
        time_field=checks.optional_text("time_field", time_field) or "",
        time_format=checks.optional_text("time_format", time_format) or "",
        time_zone=_zone_name(time_zone),
        name_field=checks.text("name_field", name_field),
        value_field=checks.text("value_field", value_field),
        types=_type_names({} if types is None else types),
        missing=_missing_texts(missing),
    )


def _zone_name(zone: object) -> str:
    """As CCTZ knows it."""
    is_named = isinstance(zone, zoneinfo.ZoneInfo | datetime.timezone)
    name = checks.optional_text("time_zone", str(zone) if is_named else zone) or ""
    offset = re.fullmatch(r"(?:UTC)?([-+]\d\d):?(\d\d)", name)
    return f"Fixed/UTC{offset[1]}:{offset[2]}:00" if offset else name


def _type_names(types: object) -> dict[str, str]:
    if not isinstance(types, Mapping):
        raise checks.wrong_type("types", "a dict such as {'Value': float}", types)
    for name, kind in types.items():
        if kind not in (int, float, bool, str):
            raise InvalidValueError(
                f"types[{name!r}] must be int, float, bool or str, not {kind!r}"
            )
    return {checks.text("a name in types", name): kind.__name__ for name, kind in types.items()}


def _missing_texts(missing: object) -> list[str]:
    if isinstance(missing, Mapping):
        raise checks.wrong_type("missing", "a list of numbers and strs, for all fields", missing)
    if isinstance(missing, str | bytes) or not isinstance(missing, Iterable):
        missing = [] if missing is None else [missing]
    values = list(missing)
    for value in values:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise checks.wrong_type("a value in missing", "a number or a str", value)
    return [text and checks.text("a value in missing", text) for text in map(str, values)]
