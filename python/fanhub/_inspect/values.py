"""Guesses `name_field`, `value_field`, `types` and `missing`."""

import re
from typing import Any

from fanhub._core import Event
from fanhub._inspect.sample import Column

_VALUES = ["value", "val", "v", "doublevalue", "reading", "state", "payload"]
_NAMES = [
    *("name", "n", "path", "metric", "measurement", "resourcename", "variable", "parameter"),
    *("param", "tag", "tagname", "key", "field", "property", "signal", "id", "sensor", "type"),
]
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"-?\d+(,\d\d?)?")
_VERSION = re.compile(r".*(version|ver|fw|firmware|sw|hw|rev|revision|id|code|status|zip|port)")
# The first element of an array that is a row of measurements.
_ROWS = re.compile(r"(values|obs|ob)(\.0)+")
_SENTINELS = (-999, -9999, -99999, -999.9, -99.9, -127, -32768)
_MOST_TYPES = 20


def guess_reading(columns: list[Column]) -> dict[str, Any]:
    free = [column for column in columns if not column.in_array]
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


def guess_types(
    events: list[Event], columns: list[Column], taken: set[str], *, flat: bool
) -> dict[str, Any]:
    """Declares the measurements that a table would otherwise have as text."""

    def is_quoted(column: Column) -> bool:
        texts = [str(value) for value in column.present]
        # Whole numbers that never change, or are long, are more likely codes.
        counts = len(set(texts)) > 2 and max(map(len, texts)) < 10
        measures = column.in_string or counts or any("." in text for text in texts)
        return (
            not flat
            and (column.in_string or _is_text(column))
            and measures
            and all(map(_is_number, texts))
        )

    def has_commas(column: Column) -> bool:
        texts = [str(value) for value in column.present]
        return any("," in text for text in texts) and all(map(_WITH_COMMA.fullmatch, texts))

    paths = [
        column.path
        for column in columns
        if not column.in_array
        and not _VERSION.fullmatch(column.name)
        and (is_quoted(column) or has_commas(column))
    ]
    for column in columns:
        if _ROWS.fullmatch(column.path) and isinstance(row := events[-1].get(column.parent), list):
            paths += (f"{column.parent}.{n}" for n, each in enumerate(row) if _is_number(each))
    declared = [path for path in paths if path not in taken][:_MOST_TYPES]
    return {"types": dict.fromkeys(declared, float)} if declared else {}


def guess_missing(columns: list[Column], taken: set[str]) -> dict[str, Any]:
    """The usual sentinels far from a field's other values, and a word or two among numbers. Since
    `missing` holds for all fields, it leaves out what any field has as an ordinary value."""
    found: set[float | str] = set()
    ordinary: set[float | str] = set()
    for column in columns:
        numbers = {float(str(value)) for value in column.present if _is_number(value)}
        lowest = min(numbers.difference(_SENTINELS), default=0)
        for sentinel in numbers.intersection(_SENTINELS):
            (found if lowest > sentinel / 2 else ordinary).add(sentinel)
        words = [v for v in column.present if isinstance(v, str) and not _is_number(v)]
        rare = len(set(words)) <= 2 and 2 * len(words) < len(column.present)
        (found if rare and numbers and column.path not in taken else ordinary).update(words)
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found - ordinary]
    return {"missing": sorted(values, key=str)} if values else {}


def _named(columns: list[Column], names: list[str]) -> list[Column]:
    usual = (column for column in columns if 2 * len(column.present) >= len(column.values))
    return sorted((c for c in usual if c.name in names), key=lambda c: names.index(c.name))


def _is_number(value: object) -> bool:
    return bool(_NUMBER.fullmatch(str(value)))


def _is_text(column: Column) -> bool:
    return any(isinstance(value, str) for value in column.present)
