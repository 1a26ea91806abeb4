"""Checks of arguments, with messages that name the option."""

import datetime
import difflib
import math
import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from fanhub._errors import InvalidTypeError, InvalidValueError


def wrong_type(option: str, expected: str, value: object) -> InvalidTypeError:
    return InvalidTypeError(f"{option} must be {expected}, not {type(value).__name__}")


def text(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(option, "a str", value)
    if not value:
        raise InvalidValueError(f"{option} cannot be empty")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InvalidValueError(f"{option} is not valid text: {error.reason}") from None
    return value


def optional_text(option: str, value: object) -> str | None:
    return None if value is None else text(option, value)


def texts(option: str, value: object) -> list[str]:
    """One str or several, without repeats."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        value = [] if value is None else [value]
    return list(dict.fromkeys(text(option, item) for item in value))


def integer(option: str, value: Any, least: int, most: int = 2**62) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(option, "an integer", value)
    number = operator.index(value)
    if not least <= number <= most:
        bounds = (
            f"at least {least}" if number < least and most == 2**62 else f"from {least} to {most}"
        )
        raise InvalidValueError(f"{option} must be {bounds}, not {number}")
    return number


def seconds(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(option, "a number of seconds", value)
    try:
        number = float(value)
    except OverflowError:
        raise InvalidValueError(f"{option} is too large") from None
    if math.isnan(number):
        raise InvalidValueError(f"{option} cannot be NaN")
    return number


def duration(option: str, value: object, least: float) -> float:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    number = seconds(option, value)
    if number < least:
        raise InvalidValueError(f"{option} must be at least {least} seconds, not {number}")
    return number


def known_options(options: Mapping[str, object], kind: type) -> None:
    """Refuses those that the TypedDict `kind` does not have."""
    if unknown := options.keys() - kind.__annotations__.keys():
        meant = difflib.get_close_matches(min(unknown), kind.__annotations__, 1)
        hint = f"; did you mean {meant[0]!r}?" if meant else ""
        raise InvalidTypeError(f"there is no option {min(unknown)!r}{hint}")


def key_field(option: str, value: object) -> str | None:
    """Reads `latest` or `retain`. The core takes "" to mean "per topic"."""
    if value is None or isinstance(value, bool):
        return "" if value else None
    if not isinstance(value, str):
        raise wrong_type(option, "True or a field's name", value)
    return text(option, value)


def function(option: str, value: object) -> None:
    if value is not None and not callable(value):
        raise wrong_type(option, "a function", value)
