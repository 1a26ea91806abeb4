"""A hub's options, for the calls that pass them on."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypedDict

from fanhub._options.location import Credentials
from fanhub._options.subscription import Prefix

type PayloadFormat = Literal["json", "msgpack", "cbor", "json-fields"]


class HubOptions(TypedDict, total=False):
    """The keyword arguments of `Hub`, which describes them."""

    stream: str | Iterable[str] | Prefix
    credentials: Credentials | None
    topic_field: str | Sequence[str] | None
    payload_field: str | None
    payload_format: PayloadFormat
    records_field: str | None
    time_field: str | None
    time_format: str | None
    time_zone: str | datetime.tzinfo | None
    name_field: str
    value_field: str
    types: Mapping[str, type] | None
    missing: float | str | Iterable[float | str] | None
    archive: str | os.PathLike[str] | None
    group: str | None
    abandon_after: float | datetime.timedelta
    retain: str | bool | None
    maxlen: int | None
    origins: str | Iterable[str] | None
    hosts: str | Iterable[str] | None
    linger: float | datetime.timedelta
    max_replay: int
    max_buffer: int
    max_buffered: int
    max_retained: int
    ping_interval: float
