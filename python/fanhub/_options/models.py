"""`model=`: records as pydantic models or dataclasses."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from fanhub import _core
from fanhub._errors import InvalidTypeError
from fanhub._options.extras import need


def validator(model: object) -> Callable[[_core.Event], Any]:
    """The result raises if an event's data does not validate."""
    pydantic = need("pydantic", "models")
    try:
        validate = pydantic.TypeAdapter(model).validator.validate_python
    except (TypeError, AttributeError, pydantic.PydanticUserError) as error:
        raise InvalidTypeError(
            f"model must be a class that pydantic can validate, not {model!r:.200}"
        ) from error

    def read(event: _core.Event) -> Any:
        data = event.data
        try:
            return validate(data, context=event)
        except pydantic.ValidationError as error:
            if not (meant := _as_meant(data, error.errors(include_url=False))):
                raise
        return validate(data | meant, context=event)

    return read


def _as_meant(data: dict[str, Any], problems: list[dict[str, Any]]) -> dict[str, Any]:
    """A flat entry has None as empty text and a nested value as JSON, and a hub reads an id of
    digits as an integer. Only the model can say what such a field stands for."""
    meant: dict[str, Any] = {}
    for problem in problems:
        value = problem["input"]
        name = next((part for part in problem["loc"] if part in data and data[part] is value), None)
        if name is None:
            continue
        if value == "":
            meant[name] = None
        elif type(value) is int and problem["type"] == "string_type":
            meant[name] = str(value)
        elif isinstance(value, str) and value.startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                meant[name] = json.loads(value)
    return meant
