"""What `Hub.serve` or `Hub.serve_protocol` was asked to do, and what it needs of a socket."""

import contextlib
import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from typing import Any, Protocol

from fanhub import _core
from fanhub._errors import Gap, InvalidValueError
from fanhub._options import checks
from fanhub._runtime.callbacks import describe, error_of

type Message = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


class WebSocket(Protocol):
    """The part of Starlette's WebSocket that is used, so that Starlette need not be installed."""

    @property
    def scope(self) -> Message: ...
    @property
    def application_state(self) -> Any: ...
    async def accept(self, subprotocol: str | None = None) -> None: ...
    async def receive(self) -> Message: ...
    async def send(self, message: Message) -> None: ...
    async def close(self, code: int = 1000, reason: str | None = None) -> None: ...


def is_accepted(websocket: WebSocket) -> bool:
    return bool(websocket.application_state.name != "CONNECTING")


@dataclasses.dataclass(slots=True)
class ServeOptions:
    purpose: _core.SubscriptionSpec | _core.ClientPolicy
    """Bare records, or the `/ws` protocol."""
    subprotocol: str | None
    deadline: float
    """On the monotonic clock."""
    on_message: Callable[[Any], object] | None
    on_gap: Callable[[Gap], object] | None
    detach: bool

    def __post_init__(self) -> None:
        checks.function("on_message", self.on_message)
        subprotocol = checks.optional_text("subprotocol", self.subprotocol)
        if subprotocol and not _TOKEN.fullmatch(subprotocol):
            raise InvalidValueError("subprotocol must be one token, with no spaces or commas")
        if self.detach and (self.on_message or self.on_gap):
            raise InvalidValueError("detach=True leaves nobody to call on_message or on_gap")


async def call(function: Callable[[Any], object], argument: object) -> None:
    """Calls a `def` or an `async def`. SystemExit and the like become errors of this socket, since
    they would stop the server's event loop."""

    async def work() -> None:
        if inspect.isawaitable(result := function(argument)):
            await result

    if isinstance(error := await error_of(work()), Exception):
        raise error
    if error is not None:
        raise RuntimeError(f"a socket's callback raised {describe(error)}") from error


def is_gone(error: Exception) -> bool:
    """For a send of fanhub's own. Each server has its own error for a client that has gone."""
    return isinstance(error, OSError | RuntimeError) or _is_disconnect(error)


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_gone(error):
            raise


def _is_disconnect(error: Exception) -> bool:
    return type(error).__module__ == "starlette.websockets"


async def receive_messages(
    websocket: WebSocket, on_message: Callable[[Any], object] | None
) -> None:
    """Passes on what the client sends, until the socket ends."""
    while (message := await websocket.receive())["type"] != "websocket.disconnect":
        if on_message is not None:
            text = message.get("text")
            try:
                await call(on_message, message.get("bytes") if text is None else text)
            except Exception as error:
                # Answering a client that has just left is no error of the app's.
                if not _is_disconnect(error) or websocket.application_state.name == "CONNECTED":
                    raise
