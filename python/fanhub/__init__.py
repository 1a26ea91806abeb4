"""Fans a Redis stream out to WebSockets and Python handlers, from a C++ core."""

from collections.abc import Mapping as _Mapping

from fanhub._core import Event, __version__
from fanhub._errors import (
    AccessError,
    ClosedError,
    ConnectError,
    Error,
    ForkError,
    Gap,
    InvalidTypeError,
    InvalidValueError,
    ListenError,
    MissingFieldError,
    RedisError,
    TimedOutError,
)
from fanhub._hub import Hub, connect, connect_async
from fanhub._request import ALL, Prefix
from fanhub._server import Server
from fanhub._subscription import Subscription

_Mapping.register(Event)

__all__ = [
    "ALL",
    "AccessError",
    "ClosedError",
    "ConnectError",
    "Error",
    "Event",
    "ForkError",
    "Gap",
    "Hub",
    "InvalidTypeError",
    "InvalidValueError",
    "ListenError",
    "MissingFieldError",
    "Prefix",
    "RedisError",
    "Server",
    "Subscription",
    "TimedOutError",
    "__version__",
    "connect",
    "connect_async",
]
