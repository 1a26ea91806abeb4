"""Guesses `topic_field`, from fields' names and from how their values repeat."""

import re
from typing import Any

from fanhub._inspect.sample import Column, words_of

_THING = (
    "device|dev|sensor|client|entity|thing|node|station|asset|machine|meter|vehicle|veh|equipment"
    "|host|source|src|core|tracker|beacon|publisher|instrument|logger|controller|turbine|inverter"
)
_IDENTITY = "id|ids|eui|name|key|code|no|number|sn|serial|uuid|uid|identifier|mac|alias"
# The first that a name matches counts.
_RANKS = [
    (10, rf".*({_THING})({_IDENTITY})"),
    (
        9,
        r"eui|imei|mmsi|icao(24)?|vin|serial(number|no)?|sn|mac(address)?|ident|passkey|hex|uniqueid",
    ),
    (8, rf"{_THING}|hostname|from|sender|context|instance"),
    (7, r"(mqtt)?topic|subject|routingkey"),
    (5, r"id|key|uid|uuid|tag|alias|address|addr|location|site|room|callsign|.*(alias|serial)"),
    (3, r".*(id|name|key|code)"),
]
# These identify a message, or something that it has passed through.
_OTHER = re.compile(
    r"message|msg|dedup|request|correlation|trace|span|subscription|session|gateway|gw|tenant"
    r"|application|app|profile|firmware|seq|packet|transaction|hub|dst|to|old|before|schema"
)
_TIMES = {"time", "timestamp", "date", "datetime", "ts", "at"}
_DECIMAL = re.compile(r"[-+]?\d*\.\d+")


def guess_topic(columns: list[Column], taken: set[str]) -> Any:
    """A path, several, or None for the stream's key. The paths in `taken` have another job."""
    usable = {
        column.path: column for column in columns if column.path not in taken and _may_be(column)
    }
    best = max(usable.values(), key=_score, default=None)
    if best is None or _score(best) <= 0:
        return None
    # Radio sensors' ids are short, and unique only within a model and a channel.
    if best.path == "id" and "model" in usable:
        return [path for path in ("model", "id", "channel") if path in usable]
    return best.path


def _may_be(column: Column) -> bool:
    def is_label(value: object) -> bool:
        if isinstance(value, str):
            return len(value) <= 256 and not _DECIMAL.fullmatch(value)
        return isinstance(value, int) and not isinstance(value, bool)

    present = column.present
    is_time = bool(_TIMES & set(column.words))
    in_all = len(present) >= 0.9 * len(column.values)
    return in_all and not column.in_array and not is_time and all(map(is_label, present))


def _score(column: Column) -> float:
    parent = "".join(words_of(column.parent.rpartition(".")[2]))
    of_thing = re.fullmatch(rf".*({_THING})s?(info)?", parent) and re.fullmatch(
        _IDENTITY, column.name
    )
    ranks = (rank for rank, names in _RANKS if re.fullmatch(names, column.name))
    rank = 9.5 if of_thing else next(ranks, 1)
    if rank < 10 and any(_OTHER.fullmatch(word) for word in words_of(column.path)):
        rank -= 4

    present = column.present
    distinct = len(set(present))
    if rank <= 3 and all(str(value).lstrip("-").isdigit() for value in present):
        rank -= 1
    if distinct == len(present) > 3:
        # A sample of a large fleet repeats no device either.
        rank -= 2 if rank >= 7 else 5
    elif distinct == 1:
        rank = rank - 4.5 if rank == 10 or not column.parent else 1.5
    elif column.words[-1:] == ["id"] and 3 * distinct <= len(present):
        rank += 0.5
    return rank - 0.1 * column.path.count(".")
