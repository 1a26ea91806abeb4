"""Fans a Redis stream out to WebSockets, Python handlers and DataFrames, from a C++ core."""

from collections.abc import Mapping as _Mapping

from fanhub._archive.archiver import Archiver
from fanhub._bus import AsyncReply, Bus, Reply
from fanhub._core import Event, __version__
from fanhub._demo.run import demo, demo_async
from fanhub._errors import (
    AccessError,
    ArchiveError,
    BusError,
    ClosedError,
    ConnectError,
    DeadlockError,
    Error,
    FlushError,
    ForkError,
    Gap,
    InvalidTypeError,
    InvalidValueError,
    ListenError,
    MissingExtraError,
    MissingFieldError,
    QueueFull,
    RedisError,
    TableWarning,
    TimedOutError,
    UnknownOutcomeError,
)
from fanhub._groups.workers import Worker
from fanhub._hub import Hub, connect, connect_async
from fanhub._inspect.report import Inspection, StreamReport
from fanhub._inspect.survey import inspect, inspect_async
from fanhub._options.subscription import ALL, Match, Prefix
from fanhub._queue.deferred import DeferredQueue
from fanhub._server.access import Grant, Request
from fanhub._server.server import Server
from fanhub._server.tokens import Jwt
from fanhub._subscribe.subscription import Subscription
from fanhub._tables.batches import Batches
from fanhub._tables.chart import Chart
from fanhub._tables.replay import Replay

_Mapping.register(Event)

__all__ = [
    "ALL",
    "AccessError",
    "ArchiveError",
    "Archiver",
    "AsyncReply",
    "Batches",
    "Bus",
    "BusError",
    "Chart",
    "ClosedError",
    "ConnectError",
    "DeadlockError",
    "DeferredQueue",
    "Error",
    "Event",
    "FlushError",
    "ForkError",
    "Gap",
    "Grant",
    "Hub",
    "Inspection",
    "InvalidTypeError",
    "InvalidValueError",
    "Jwt",
    "ListenError",
    "Match",
    "MissingExtraError",
    "MissingFieldError",
    "Prefix",
    "QueueFull",
    "RedisError",
    "Replay",
    "Reply",
    "Request",
    "Server",
    "StreamReport",
    "Subscription",
    "TableWarning",
    "TimedOutError",
    "UnknownOutcomeError",
    "Worker",
    "__version__",
    "connect",
    "connect_async",
    "demo",
    "demo_async",
    "inspect",
    "inspect_async",
]
