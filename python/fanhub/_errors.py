"""Every exception that fanhub raises. The core looks these up by name."""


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
    """Redis could not be reached, or the connection broke."""


class AccessError(ConnectError, PermissionError):
    """Redis refused the credentials, or the user lacks a permission."""


class RedisError(Error):
    """Redis refused a command."""


class ListenError(Error, OSError):
    """A server could not bind its address."""


class TimedOutError(Error, TimeoutError):
    """Nothing arrived in time."""


class ClosedError(Error, RuntimeError):
    """The hub or subscription has been closed."""


class ForkError(Error, RuntimeError):
    """The hub was started in the parent of this process."""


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
