"""Every exception that fanhub raises. The core looks these up by name."""

import queue
from typing import Any


class Error(Exception):
    """The base of all of fanhub's errors."""

    def __init_subclass__(cls) -> None:
        cls.__module__ = "fanhub"


class InvalidValueError(Error, ValueError):
    """An argument or a record is not acceptable. Nothing was changed."""


class InvalidTypeError(Error, TypeError):
    """An argument or a value has the wrong type. Nothing was changed."""


class MissingFieldError(Error, KeyError):
    """An event has no such field."""

    __str__ = Error.__str__  # KeyError's would quote the whole message.


class ConnectError(Error, ConnectionError):
    """Redis or ZooKeeper could not be reached, or the connection broke."""


class AccessError(ConnectError, PermissionError):
    """Redis or ZooKeeper refused the credentials, or the user lacks a permission."""


class RedisError(Error):
    """Redis refused a command."""


class BusError(Error):
    """ZooKeeper refused a request, or a listener's session has ended."""


class UnknownOutcomeError(ConnectError):
    """The link broke during a bus's publish, so the reply may or may not have been delivered."""


class ListenError(Error, OSError):
    """A server could not bind its address."""


class ArchiveError(Error, OSError):
    """An archive cannot be read or written, or has a damaged file. The message names it."""


class TimedOutError(Error, TimeoutError):
    """Nothing arrived in time."""


class ClosedError(Error, RuntimeError):
    """It has been closed."""


class ForkError(Error, RuntimeError):
    """It was started in the parent of this process."""


class DeadlockError(Error, RuntimeError):
    """A blocking call was made on the event loop that it would wait for."""


class QueueFull(Error, queue.Full):
    """A DeferredQueue had no room for a new key in time. The item was not queued."""


class FlushError(Error):
    """A DeferredQueue could not write everything.

    Attributes:
        items: What is unwritten, by key. A key's sums are added up; of other values, the newest.
        rows: Every unwritten (key, value), with each key's in order.
    """

    def __init__(
        self,
        message: str,
        items: dict[Any, Any] | None = None,
        rows: list[tuple[Any, Any]] | None = None,
    ) -> None:
        super().__init__(message)
        self.items = items or {}
        self.rows = rows or []


class MissingExtraError(Error, ImportError):
    """A library that this needs is not installed. The message names the extra that has it."""


class TableWarning(UserWarning):
    """There is a doubt about a table that was returned: something is missing from it, or null."""

    __module__ = "fanhub"


class Gap(Error):
    """Records of a subscription's topics may be missing. The subscription goes on after them.

    Attributes:
        reason: "trimmed", "deleted", "unsure", "reset", "too_far" or "overflow".
        stream: The stream's key, or None for events that came from none.
        after: The missing records follow this entry id, if it is known.
        until: They end at this id, if it is known.
    """

    def __init__(
        self,
        message: str,
        reason: str = "unsure",
        stream: str | None = None,
        after: str | None = None,
        until: str | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.stream = stream
        self.after = after
        self.until = until
