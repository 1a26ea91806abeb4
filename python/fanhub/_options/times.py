"""Python's times and spans, as the core takes them. Text goes to the core's grammar as it is."""

import datetime
import math
import time

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks

type Since = str | datetime.datetime | datetime.timedelta | None
"""A position, an entry id, a time, or an age such as "5m"."""
type Expires = datetime.datetime | datetime.timedelta | float | None
"""An aware datetime, a timedelta, a Unix time, or a number of seconds from now."""

_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
# About three years. A smaller number is no plausible Unix time, nor a larger one a lifetime.
_LONGEST_LIFETIME = 1e8


def span_of(span: object, option: str = "span") -> datetime.timedelta:
    if isinstance(span, str):
        if (age := _core.parse_age(checks.text(option, span))) is None:
            raise InvalidValueError(
                f'{option}={span!r} is not an age such as "30s", "5m", "2h" or "90d"'
            )
        span = age
    # Fifty years is as good as for ever, and its nanoseconds fit in 64 bits.
    return datetime.timedelta(seconds=min(checks.duration(option, span, 0.001), 1.6e9))


def nanoseconds(span: datetime.timedelta) -> int:
    return span // datetime.timedelta(microseconds=1) * 1000


def _unix_time(option: str, moment: datetime.datetime) -> datetime.timedelta:
    if moment.utcoffset() is None:
        raise InvalidValueError(
            f"{option} is a datetime with no time zone, which could mean local time or UTC; "
            "give it a tzinfo, or call its astimezone() for local time"
        )
    return moment - _EPOCH


def since_text(value: object, option: str = "since") -> str | None:
    if hasattr(value, "as_py"):  # An Arrow scalar, such as a table's last id.
        value = value.as_py()
        if value is None:
            raise InvalidValueError(f"{option} is null, which is no time or id")
    if value is None or (isinstance(value, str) and not value):
        return None
    if isinstance(value, datetime.timedelta):
        if value < datetime.timedelta(0):
            raise InvalidValueError(f"{option} is how far back to go, so it cannot be negative")
        return f"{value.total_seconds()}s"
    if isinstance(value, datetime.datetime):
        if value != value:  # pandas' NaT.
            raise InvalidValueError(f"{option} is {value}, which is no time or id")
        return str(max(1, _unix_time(option, value) // datetime.timedelta(milliseconds=1)))
    if isinstance(value, bytes):  # As redis-py returns ids.
        return value.decode(errors="replace")
    if isinstance(value, str) or (type(value) is int and value == 0):
        return checks.text(option, str(value))
    raise checks.wrong_type(option, 'a position, an id, "0", a datetime or a timedelta', value)


def deadline_of(expires: Expires) -> float:
    if expires is None:
        return math.inf
    if isinstance(expires, datetime.datetime):
        seconds = _unix_time("expires", expires).total_seconds() - time.time()
    elif isinstance(expires, datetime.timedelta):
        seconds = expires.total_seconds()
    elif isinstance(expires, str | bytes):
        raise checks.wrong_type("expires", "a datetime, a timedelta or a number", expires)
    else:
        seconds = checks.seconds("expires", expires)
        if 1000 * _LONGEST_LIFETIME <= seconds < math.inf:
            raise InvalidValueError("expires is in seconds, and this looks like milliseconds")
        if seconds >= _LONGEST_LIFETIME:
            seconds -= time.time()
    return time.monotonic() + min(seconds, _LONGEST_LIFETIME)
