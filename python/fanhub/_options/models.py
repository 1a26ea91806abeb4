"""`model=`: records as pydantic models or dataclasses."""

import json
from collections.abc import Callable, Collection
from typing import Any

from fanhub import _core
from fanhub._errors import InvalidTypeError
from fanhub._options.extras import need

_WORDS = {"": None, "True": True, "False": False}


def validator(model: object, topic_fields: Collection[str]) -> Callable[[_core.Event], Any]:
    """The result raises if an event's data does not validate."""
    pydantic = need("pydantic", "models")
    try:
        schema = pydantic.TypeAdapter(model).validator
        validate = schema.validate_python
    except (TypeError, AttributeError, pydantic.PydanticUserError) as error:
        raise InvalidTypeError(
            f"model must be a class that pydantic can validate, not {model!r:.200}"
        ) from error

    def validate_as_json(data: dict[str, Any], **options: object) -> Any:
        """A strict model takes a time, an enum or a tuple from JSON, and not from a dict."""
        return schema.validate_json(json.dumps(data), **options)

    def read_again(event: _core.Event, failure: Any) -> Any:
        data, untried = dict(event.data), set(event.data)
        for attempt in (validate, validate_as_json):
            is_new = attempt is validate_as_json
            while _mend(event, data, untried, failure, topic_fields) or is_new:
                try:
                    return attempt(data, context=event, by_name=True)
                except pydantic.ValidationError as error:
                    failure, is_new = error, False
                except TypeError:  # JSON has no bytes.
                    break
        raise failure

    def read(event: _core.Event) -> Any:
        try:
            return validate(event.data, context=event, by_name=True)
        except pydantic.ValidationError as error:
            failure = error
        return read_again(event, failure)

    return read


def _mend(
    event: _core.Event,
    data: dict[str, Any],
    untried: set[str],
    failure: Any,
    topic_fields: Collection[str],
) -> bool:
    """Undoes what storing has done to the fields that failed. Returns whether it changed any."""
    before = dict(data)
    for problem in failure.errors(include_url=False):
        value = problem["input"]
        name = next((key for key in problem["loc"] if key in untried and data[key] == value), None)
        if name is None:
            continue
        untried.remove(name)
        is_extra = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        if is_extra and name in topic_fields:
            del data[name]
        elif _core.is_flat(event):
            data[name] = _as_meant(value)
    return data != before


def _as_meant(value: object) -> object:
    """Flat fields hold every value as text, and a hub reads an id of digits as an integer."""
    if not isinstance(value, str):
        return str(value) if type(value) is int else value
    try:
        return _WORDS[value] if value in _WORDS else json.loads(value)
    except ValueError, RecursionError:
        return value
