"""What a subscriber asks for: its topics, and its options."""

import dataclasses
import datetime
from collections.abc import Callable, Iterable
from typing import Final, SupportsIndex, TypedDict, Unpack

from fanhub import _core
from fanhub._errors import Gap, InvalidTypeError, InvalidValueError
from fanhub._options import checks
from fanhub._options.times import Since, since_text
from fanhub._options.where import Where, where_text


@dataclasses.dataclass(frozen=True, slots=True)
class Prefix:
    """Selects every topic that starts with `text`; or as a hub's `stream`, every such stream."""

    text: str

    def __post_init__(self) -> None:
        # An empty path parameter must not select everything.
        checks.text("a prefix", self.text)


@dataclasses.dataclass(frozen=True, slots=True)
class Match:
    """Selects topics as an MQTT filter does: `+` is any one level between slashes, and `#` at the
    end is any number of them."""

    pattern: str

    def __post_init__(self) -> None:
        _core.check_pattern(checks.text("a pattern", self.pattern))


class All:
    """The type of `ALL`, which selects every topic."""

    def __repr__(self) -> str:
        return "fanhub.ALL"


ALL: Final = All()
"""Selects every topic."""

type Topic = str | bytes | SupportsIndex
"""One topic. An integer stands for its digits."""
type Topics = Topic | Prefix | Match | All | Iterable[Topic | Prefix | Match | All]
"""A topic, a set of them, or several of either."""
type OnGap = Callable[[Gap], object] | None


class EventStreamOptions(TypedDict, total=False):
    """The options of `Hub.sse`. `Hub.subscribe` describes them."""

    where: Where
    name: str | None
    since: Since
    snapshot: bool
    latest: str | bool | None
    throttle: float | datetime.timedelta | None


class SubscribeOptions(EventStreamOptions, total=False):
    """The options of `Hub.subscribe`, which describes them, and of `on` and `serve`."""

    on_gap: OnGap


def make_spec(
    settings: _core.Settings, topics: Topics, **options: Unpack[SubscribeOptions]
) -> _core.SubscriptionSpec:
    """Also checks `on_gap`, which is the caller's to keep."""
    checks.known_options(options, SubscribeOptions)
    checks.function("on_gap", options.get("on_gap"))
    if hasattr(topics, "to_pylist"):  # An Arrow column, such as one of `Hub.topics`.
        topics = topics.to_pylist()
    single = isinstance(topics, str | bytes | bytearray)
    items = list(topics) if isinstance(topics, Iterable) and not single else [topics]
    if not items:
        raise InvalidValueError("there are no topics to subscribe to; for all, use fanhub.ALL")
    latest = checks.key_field("latest", options.get("latest"))
    throttle = options.get("throttle")
    return _core.SubscriptionSpec(
        settings,
        [item for item in items if not isinstance(item, Prefix | Match | All)],
        [getattr(item, "text", "") for item in items if isinstance(item, Prefix | All)],
        [item.pattern for item in items if isinstance(item, Match)],
        checks.optional_text("name", options.get("name")),
        {
            "where": where_text(options.get("where")),
            "since": since_text(options.get("since")) or "",
            "snapshot": bool(options.get("snapshot")),
            "latest": False if latest is None else latest,
            "throttle": 0.0 if throttle is None else checks.duration("throttle", throttle, 0),
        },
    )


def allowed_by(settings: _core.Settings, topics: Topics | None) -> _core.SubscriptionSpec | None:
    """None if the topics are none at all."""
    if topics is True:
        raise InvalidTypeError("True names no topics; to allow every topic, use fanhub.ALL")
    if isinstance(topics, Iterable):
        topics = topics if isinstance(topics, str | bytes) else list(topics)
        if not topics:
            return None
    if topics is None or topics is False:
        return None
    return make_spec(settings, topics)
