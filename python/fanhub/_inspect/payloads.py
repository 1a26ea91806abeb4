"""Guesses where an entry's records are: `payload_field`, `payload_format` and `records_field`."""

import collections
import json
import re
from typing import Any

from fanhub import _core
from fanhub._inspect.sample import Sample, paths_in, words_of

_PAYLOAD = re.compile(r"_*(payload|data|body|message|msg|event|json|value|record|doc|content)_*")
_RECORDS = re.compile(
    r".*(metrics|records|readings|measurements|measures|values|data|events|items|samples|messages"
    r"|observations|results|rows|points|sensors|devices|tags|telemetry|batch|series|positions)"
)
# These arrays tell how a message travelled, not what it says.
_METADATA = re.compile(r".*(rx|gateway|gws|hotspot|meta|sat|cell|wifi|route|header|link|error).*")
_VALUES = {"value", "values", "val", "v", "fields", "reading"}


def guess_payload(sample: Sample) -> dict[str, Any]:
    if not sample.entries:
        return {}
    if _is_mostly([len(words) == 2 for _, words in sample.entries]):
        return _format_of(sample, {}) or {}
    names = sample.field_names()
    has_topic = "topic" in map(str.lower, names)
    for name in sorted(names, key=lambda name: not _PAYLOAD.fullmatch(name.lower())):
        usual = bool(_PAYLOAD.fullmatch(name.lower()))
        # In a flat record, one field may well hold JSON. It is the payload if it is most of it.
        if not usual and not _is_bulk(sample, name):
            continue
        named = {"payload_field": name}
        if (found := _format_of(sample, named)) is not None:
            return named | found
        if has_topic and name.lower() in ("payload", "message"):
            return named
    return {"payload_format": "json-fields"} if _has_json_fields(sample) else {}


def guess_records(events: list[_core.Event]) -> dict[str, Any]:
    scores: collections.Counter[str] = collections.Counter()
    inside = [[(path, value) for path, value, _ in paths_in(event)] for event in events]
    # A path through an array leads to its first element, so it must have no others.
    longer = tuple(
        {f"{p}.0" for paths in inside for p, v in paths if isinstance(v, list) and len(v) > 1}
    )
    for every in inside:
        paths = [(path, value) for path, value in every if not path.startswith(longer)]
        own_numbers = sum(isinstance(value, float) for _, value in paths)
        for path, value in paths:
            if isinstance(value, list) and value and isinstance(value[0], dict):
                scores[path] += _records_score(path, value, own_numbers)
    best = scores.most_common(1)
    return {"records_field": best[0][0]} if best and best[0][1] >= len(events) else {}


def _records_score(path: str, elements: list[Any], own_numbers: int) -> int:
    name = "".join(words_of(path.rpartition(".")[2]))
    if _METADATA.fullmatch(name):
        return 0
    has_value = any(
        str(key).lower() in _VALUES and not isinstance(value, list)
        for key, value in elements[0].items()
    )
    # An envelope has few measurements of its own.
    is_bulk = own_numbers <= 1 and len(elements) > 1
    return 2 * (has_value + bool(_RECORDS.fullmatch(name) and own_numbers <= 3) + is_bulk)


def _is_mostly(facts: list[bool]) -> bool:
    return 2 * sum(facts) > len(facts)


def _format_of(sample: Sample, named: dict[str, str]) -> dict[str, str] | None:
    """The option, if any is needed, by which the values are objects. None if they are not."""
    few = Sample(sample.key, sample.entries[-20:])
    name = named.get("payload_field")
    for option in ({}, {"payload_format": "msgpack"}, {"payload_format": "cbor"}):
        # This name marks the values that are not objects.
        events = few.records(named | option | {"value_field": "\0"})
        objects = {e.id for e in events if "\0" not in e.data and not _is_flat(few, e, name)}
        if 2 * len(objects) >= len(few.entries):
            return option
    return None


def _is_flat(sample: Sample, event: _core.Event, payload_field: str | None) -> bool:
    words = dict(sample.entries)[str(event.id)]
    if payload_field is not None:
        return payload_field.encode() not in words[::2]
    return [str(value).encode() for value in event.values()] == words[1::2] or any(
        isinstance(value, bytes) and value in words for value in event.values()
    )


def _is_bulk(sample: Sample, name: str) -> bool:
    fields = [dict(zip(words[::2], words[1::2], strict=True)) for _, words in sample.entries]
    sizes = [(len(each.get(name.encode(), b"")), sum(map(len, each.values()))) for each in fields]
    return _is_mostly([own > 50 and 3 * own > 2 * whole for own, whole in sizes])


def _has_json_fields(sample: Sample) -> bool:
    def is_string(value: bytes) -> bool:
        try:
            return value.startswith(b'"') and isinstance(json.loads(value), str)
        except ValueError:
            return False

    return _is_mostly([any(map(is_string, words[1::2])) for _, words in sample.entries])
