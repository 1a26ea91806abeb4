"""Guesses `name_field`, `value_field`, `types` and `missing`."""

import re
from typing import Any

from fanhub._inspect.sample import Column

_VALUES = ["value", "val", "v", "doublevalue", "reading", "state", "payload"]
_NAMES = [
    *("name", "n", "path", "metric", "measurement", "resourcename", "variable", "parameter"),
    *("param", "tag", "tagname", "key", "field", "property", "signal", "id", "sensor", "type"),
]
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_VERSION = re.compile(r".*(version|ver|fw|firmware|sw|hw|rev|revision|id)")
_SENTINELS = (-999, -9999, -99999, -999.9, -99.9, -127, -32768)
_MOST_TYPES = 20


def guess_reading(columns: list[Column], taken: set[str]) -> dict[str, Any]:
    free = [column for column in columns if column.path not in taken and not column.in_array]
    for value in _named(free, _VALUES):
        # Where each measurement has a `value` of its own, none is the record's.
        if sum(column.name == value.name for column in free) > 1 and not _is_text(value):
            continue
        if 2 * sum(map(_is_number, value.present)) < len(value.present):
            continue
        siblings = [
            c
            for c in free
            if c.parent in (value.parent, "") and not any(map(_is_number, c.present))
        ]
        names = _named(siblings, _NAMES)
        if names or _is_text(value):
            return {"value_field": value.path} | ({"name_field": names[0].path} if names else {})
    return {}


def guess_types(columns: list[Column], taken: set[str], *, flat: bool) -> dict[str, Any]:
    """Declares the measurements that a payload has as strings, or inside one."""
    if flat:
        return {}

    def is_measurement(column: Column) -> bool:
        texts = list(map(str, column.present))
        return (
            (column.in_string or _is_text(column))
            and not column.in_array
            and not _VERSION.fullmatch(column.name)
            and all(map(_is_number, column.present))
            and (column.in_string or any("." in text for text in texts))
        )

    paths = [c.path for c in columns if c.path not in taken and is_measurement(c)]
    return {"types": dict.fromkeys(paths[:_MOST_TYPES], float)} if paths else {}


def guess_missing(columns: list[Column]) -> dict[str, Any]:
    """The usual sentinels, where they lie far from a field's other values."""
    found = set()
    for column in columns:
        numbers = {float(str(value)) for value in column.present if _is_number(value)}
        others = numbers.difference(_SENTINELS)
        found |= {s for s in _SENTINELS if s in numbers and min(others, default=0) > s / 2}
    return {"missing": sorted(found)} if found else {}


def _named(columns: list[Column], names: list[str]) -> list[Column]:
    usual = (column for column in columns if 2 * len(column.present) >= len(column.values))
    return sorted((c for c in usual if c.name in names), key=lambda c: names.index(c.name))


def _is_number(value: object) -> bool:
    return bool(_NUMBER.fullmatch(str(value)))


def _is_text(column: Column) -> bool:
    return any(isinstance(value, str) for value in column.present)
