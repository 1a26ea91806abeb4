"""Puts the guesses together as options for `connect`."""

import inspect
from typing import Any

from fanhub._inspect.payloads import guess_payload, guess_records
from fanhub._inspect.sample import Sample, columns_of
from fanhub._inspect.times import guess_time
from fanhub._inspect.topics import guess_topic
from fanhub._inspect.values import guess_missing, guess_reading, guess_types
from fanhub._options.layout import make_layout

_DEFAULTS = {name: each.default for name, each in inspect.signature(make_layout).parameters.items()}


def guess_options(
    sample: Sample, *, key_is_topic: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The options that differ from the defaults, and notes on what is in doubt."""
    options = guess_payload(sample)
    options |= guess_records(sample.records(options))
    events = sample.records(options)
    if not events:
        return options, []
    payload_field = options.get("payload_field")
    beside = [name for name in sample.field_names() if payload_field and name != payload_field]
    columns = columns_of(events, beside)

    # A reading's name repeats as a device's does, so it is set aside first.
    reading = guess_reading(columns)
    topic = guess_topic(columns, set(reading.values()))
    unvaried = any(column.path == topic and len(set(column.present)) == 1 for column in columns)
    if "name_field" in reading and (topic is None or (unvaried and reading["name_field"] == "id")):
        topic = guess_topic(columns, {reading["value_field"]})
    if key_is_topic:
        topic = None
    topics = topic if isinstance(topic, list) else [topic or ""]
    timing, notes = guess_time(columns, events, topics[0].rpartition(".")[0])
    if topic is None:
        if not key_is_topic:
            notes.append("no field looks like a device's, so the topic is the stream's key")
    elif len(events) == 1:
        notes.append("one record is too little to tell which field is the device's")
    elif (
        len(events) > 3 and len({tuple(map(str, map(event.get, topics))) for event in events}) == 1
    ):
        notes.append(
            "these records all have one topic; if they are from several devices, change topic_field"
        )
    taken = {timing["time_field"], *reading.values(), *topics, *beside}
    if timing["time_field"] is None and not any(c.path.lower() == "timestamp" for c in columns):
        timing = {}
    flat = not options and len(sample.entries[-1][1]) > 2

    options |= {"topic_field": topic} | timing | reading
    options |= guess_types(events, columns, taken, flat=flat) | guess_missing(columns, taken)
    return {name: options[name] for name in _DEFAULTS if _differs(name, options)}, notes


def _differs(name: str, options: dict[str, Any]) -> bool:
    value, default = options.get(name, _DEFAULTS[name]), _DEFAULTS[name]
    if isinstance(value, str) and isinstance(default, str):
        return value.lower() != default.lower()
    return bool(value != default)
