"""Where in their records a table's columns were, so that a replay can put them back.

Most columns say so by their names. What they cannot say is in the table's pandas metadata, as an
attribute, which a DataFrame keeps in `attrs` and a Parquet file keeps too.
"""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

from fanhub._core import tables

ATTRIBUTE = "fanhub"
TEXT_SUFFIX = "_text"
# A dot before a digit is more often part of a name, as in PM2.5.
_STEP_END = re.compile(r"\.(?!\d)")


@dataclasses.dataclass(frozen=True)
class Provenance:
    steps: list[str]
    beside: bool = False
    has_json: bool = False


def name_of(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def describe(arrays: Mapping[str, tables.Array], *, from_payloads: bool) -> dict[str, Any]:
    """The attribute's value. It is empty if the names say all."""
    steps = {path: list(map(name_of, array.steps)) for path, array in arrays.items()}
    notes = {
        "payloads": from_payloads,
        "steps": {path: own for path, own in steps.items() if own != _STEP_END.split(path)},
        "beside": [path for path, array in arrays.items() if array.beside],
        "json": [path for path, array in arrays.items() if array.has_json],
        "integers": [path for path, array in arrays.items() if array.has_integers],
    }
    return {name: note for name, note in notes.items() if note}


def notes_of(data: Any, metadata: Mapping[bytes, bytes] | None) -> Mapping[str, Any]:
    """The attribute of a DataFrame, or of a table with this metadata."""
    stored = json.loads((metadata or {}).get(b"pandas", "{}")).get("attributes", {})
    attributes = stored if metadata is not None else getattr(data, "attrs", {})
    notes: Mapping[str, Any] = attributes.get(ATTRIBUTE, {})
    return notes


def of_column(path: str, notes: Mapping[str, Any]) -> Provenance:
    return Provenance(
        steps=notes.get("steps", {}).get(path, _STEP_END.split(path)),
        beside=path in notes.get("beside", ()),
        has_json=path in notes.get("json", ()),
    )
