"""A stream's newest entries, decoded by trial options and laid out by path."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fanhub import _core
from fanhub._options.layout import make_layout

_MOST_RECORDS = 400
_MOST_PATHS = 300
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@dataclasses.dataclass(frozen=True)
class Sample:
    key: bytes
    entries: list[tuple[str, list[bytes]]]
    """Each is an id, and its names and values in turn."""

    def decode(self, options: Mapping[str, Any]) -> tuple[list[_core.Event], list[str]]:
        """The newest records, oldest first, and why entries were rejected."""
        layout = make_layout(**options)
        events: list[_core.Event] = []
        problems = []
        for entry_id, words in reversed(self.entries):
            own, problem = layout.decode(self.key, entry_id, words)
            events[:0] = own[-_MOST_RECORDS:]
            problems += [problem] if problem else []
            if len(events) >= _MOST_RECORDS:
                break
        return events, problems

    def records(self, options: Mapping[str, Any]) -> list[_core.Event]:
        """With no topic asked of them."""
        return self.decode({**options, "topic_field": None})[0]

    def field_names(self) -> list[str]:
        """Those of the entries themselves that an option can name."""
        names = dict.fromkeys(name for _, words in self.entries for name in words[::2])
        texts = (name.decode(errors="replace") for name in names)
        return [text for text in texts if text and "\ufffd" not in text][:_MOST_PATHS]


@dataclasses.dataclass(frozen=True)
class Column:
    path: str
    values: list[Any]
    """One for each record, or None."""
    in_string: bool
    """It is inside JSON that is a payload's string."""

    @property
    def present(self) -> list[Any]:
        return [value for value in self.values if value not in (None, "")]

    @property
    def words(self) -> list[str]:
        """Those of its last step, in lower case."""
        return words_of(self.path.rpartition(".")[2])

    @property
    def name(self) -> str:
        return "".join(self.words)

    @property
    def parent(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def in_array(self) -> bool:
        return "0" in self.path.split(".")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def walk(value: object, path: str = "", in_string: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """Every value inside, with its path. Of an array, only the first element is entered."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            value, in_string = json.loads(value), True
    if path:
        yield path, value, in_string
    if isinstance(value, list):
        value = {"0": value[0]} if value else None
    if isinstance(value, dict) and path.count(".") < 8:
        for name, member in value.items():
            if isinstance(name, str) and name and name.isprintable():
                yield from walk(member, f"{path}.{name}" if path else name, in_string)


def paths_in(event: _core.Event) -> Iterator[tuple[str, Any, bool]]:
    return itertools.islice(walk(event.data), 2 * _MOST_PATHS)


def columns_of(events: list[_core.Event], beside: list[str]) -> list[Column]:
    paths = {
        path: in_string
        for event in events
        for path, value, in_string in paths_in(event)
        if not isinstance(value, dict | list)
    }
    paths |= {name: False for name in beside if name not in paths}
    columns = (
        Column(path, [_scalar(event.get(path)) for event in events], in_string)
        for path, in_string in itertools.islice(paths.items(), _MOST_PATHS)
    )
    return [column for column in columns if column.present]


def _scalar(value: object) -> object:
    return None if isinstance(value, dict | list) else value
