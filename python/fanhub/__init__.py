"""Fans a Redis stream out to WebSockets, Python handlers and DataFrames, from a C++ core."""

from collections.abc import Mapping as _Mapping

from fanhub._archive.archiver import Archiver
from fanhub._asgi.mount import AsgiApp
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
from fanhub._groups.workers import ConsumeOptions, Worker
from fanhub._hub import Hub, connect, connect_async
from fanhub._inspect.report import Inspection, StreamReport
from fanhub._inspect.survey import inspect, inspect_async
from fanhub._options.hub import HubOptions
from fanhub._options.item_form import Batch
from fanhub._options.location import Credentials
from fanhub._options.subscription import (
    ALL,
    EventStreamOptions,
    Match,
    Prefix,
    SubscribeOptions,
    Topic,
    Topics,
)
from fanhub._options.times import Expires, Since
from fanhub._options.where import Where
from fanhub._publish import Record
from fanhub._queue.deferred import DeferredQueue
from fanhub._server.access import Authorize, Decision, Grant, Request
from fanhub._server.config import AsgiOptions, ServerOptions
from fanhub._server.server import Server
from fanhub._server.tokens import Jwt
from fanhub._stats import ArchiverStats, BusStats, HubStats, QueueStats, WorkerStats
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
    "ArchiverStats",
    "AsgiApp",
    "AsgiOptions",
    "AsyncReply",
    "Authorize",
    "Batch",
    "Batches",
    "Bus",
    "BusError",
    "BusStats",
    "Chart",
    "ClosedError",
    "ConnectError",
    "ConsumeOptions",
    "Credentials",
    "DeadlockError",
    "Decision",
    "DeferredQueue",
    "Error",
    "Event",
    "EventStreamOptions",
    "Expires",
    "FlushError",
    "ForkError",
    "Gap",
    "Grant",
    "Hub",
    "HubOptions",
    "HubStats",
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
    "QueueStats",
    "Record",
    "RedisError",
    "Replay",
    "Reply",
    "Request",
    "Server",
    "ServerOptions",
    "Since",
    "StreamReport",
    "SubscribeOptions",
    "Subscription",
    "TableWarning",
    "TimedOutError",
    "Topic",
    "Topics",
    "UnknownOutcomeError",
    "Where",
    "Worker",
    "WorkerStats",
    "__version__",
    "connect",
    "connect_async",
    "demo",
    "demo_async",
    "inspect",
    "inspect_async",
]
