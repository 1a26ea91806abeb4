"""What a subscriber asks for: its topics, and where to start."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import Iterable
from typing import Final, SupportsIndex, TypeAlias

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks


@dataclasses.dataclass(frozen=True, slots=True)
class Prefix:
    """Selects every topic that starts with `text`."""

    text: str

    def __post_init__(self) -> None:
        # An empty path parameter must not select everything.
        checks.text("a prefix", self.text)


class All:
    """The type of `ALL`, which selects every topic."""

    def __repr__(self) -> str:
        return "fanhub.ALL"


ALL: Final = All()

Topic: TypeAlias = str | bytes | SupportsIndex
Topics: TypeAlias = Topic | Prefix | All | Iterable[Topic | Prefix | All]
Since: TypeAlias = str | datetime.datetime | datetime.timedelta | None

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_AGE = re.compile(r"\s*([0-9]*\.?[0-9]+) ?([A-Za-z]+)\s*")
# As pandas spells them too. "M" is left out, since there it is a month.
_UNIT_SECONDS = {
    unit: seconds
    for units, seconds in {
        "ms": 0.001,
        "s sec second seconds": 1,
        "m min minute minutes": 60,
        "h H hour hours": 3600,
        "d D day days": 86400,
        "w W week weeks": 604800,
    }.items()
    for unit in units.split()
}
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def make_spec(
    settings: _core.Settings,
    topics: Topics,
    *,
    name: str | None,
    since: Since,
    snapshot: bool,
    latest: str | bool | None,
) -> _core.SubscriptionSpec:
    if hasattr(topics, "to_pylist"):  # An Arrow column, such as one of `Hub.topics`.
        topics = topics.to_pylist()
    single = isinstance(topics, str | bytes | bytearray)
    items = list(topics) if isinstance(topics, Iterable) and not single else [topics]
    if not items:
        raise InvalidValueError("there are no topics to subscribe to; for all, use fanhub.ALL")
    return _core.SubscriptionSpec(
        settings,
        topics=[item for item in items if not isinstance(item, Prefix | All)],
        prefixes=[
            item.text if isinstance(item, Prefix) else ""
            for item in items
            if isinstance(item, Prefix | All)
        ],
        name=checks.optional_text("name", name),
        since=since_text(since),
        snapshot=bool(snapshot),
        latest=checks.key_field("latest", latest),
    )


def _age_seconds(text: str) -> float | None:
    age = _AGE.fullmatch(text)
    return float(age[1]) * _UNIT_SECONDS[age[2]] if age and age[2] in _UNIT_SECONDS else None


def span_of(span: object) -> datetime.timedelta:
    if isinstance(span, str):
        if (age := _age_seconds(span)) is None:
            raise InvalidValueError(f'span={span!r} is not an age such as "30s", "5m" or "2h"')
        span = age
    # Fifty years is as good as for ever, and its nanoseconds fit in 64 bits.
    return datetime.timedelta(seconds=min(checks.duration("span", span, 0.001), 1.6e9))


def nanoseconds(span: datetime.timedelta) -> int:
    return span // datetime.timedelta(microseconds=1) * 1000


def unix_time(option: str, moment: datetime.datetime) -> datetime.timedelta:
    if moment.utcoffset() is None:
        raise InvalidValueError(
            f"{option} is a datetime with no time zone, which could mean local time or UTC; "
            "give it a tzinfo, or call its astimezone() for local time"
        )
    return moment - _EPOCH


def since_text(since: object) -> str | None:
    if hasattr(since, "as_py"):  # An Arrow scalar, such as a table's last id.
        since = since.as_py()
        if since is None:
            raise InvalidValueError("since is null, which is no time or id")
    if since is None or (isinstance(since, str) and not since):
        return None
    if isinstance(since, datetime.datetime) and since != since:  # pandas' NaT.
        raise InvalidValueError(f"since is {since}, which is no time or id")
    if isinstance(since, str) and (age := _age_seconds(since)) is not None:
        return f"{age}s"
    if isinstance(since, str) and _ISO_DATE.match(since):
        with contextlib.suppress(ValueError):
            since = datetime.datetime.fromisoformat(since)
    if isinstance(since, datetime.timedelta):
        if since < datetime.timedelta(0):
            raise InvalidValueError("since is how far back to start, so it cannot be negative")
        return f"{since.total_seconds()}s"
    if isinstance(since, datetime.datetime):
        return str(max(1, unix_time("since", since) // datetime.timedelta(milliseconds=1)))
    if isinstance(since, bytes):  # As redis-py returns ids.
        return since.decode(errors="replace").strip()
    if isinstance(since, str) or (type(since) is int and since == 0):
        return checks.text("since", str(since).strip())
    raise checks.wrong_type("since", 'a position, an id, "0", a datetime or a timedelta', since)
