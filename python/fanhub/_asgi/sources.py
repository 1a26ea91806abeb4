"""Where the messages come from that are sent through ASGI."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from fanhub import _core
from fanhub._asgi.socket import ServeOptions, call
from fanhub._errors import ClosedError
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import result_of, run_async, watch

type CloseFrame = tuple[int, str]

_SHUTDOWN = 1001, "the server is shutting down"


class Source(Protocol):
    @property
    def on_message(self) -> Callable[[Any], object] | None: ...
    async def open(self) -> None: ...
    async def next(self) -> Iterable[str] | CloseFrame:
        """Waits for messages, or for the close frame that is due."""

    def close(self) -> None: ...


def source_for(engine: HubEngine, serving: ServeOptions) -> Source:
    if isinstance(serving.purpose, _core.ClientPolicy):
        return _ProtocolSource(engine, serving.purpose)
    return _RecordSource(engine, serving.purpose, serving)


class _RecordSource:
    def __init__(
        self, engine: HubEngine, spec: _core.SubscriptionSpec, serving: ServeOptions
    ) -> None:
        self.on_message = serving.on_message
        self._on_gap = serving.on_gap
        self._engine = engine
        self._request = spec.as_json_text()
        self._mailbox = _core.Mailbox()
        self._reader = self._mailbox.reader(text=True)

    async def open(self) -> None:
        await run_async(result_of(self._engine.core.subscribe(self._mailbox, self._request)))

    async def next(self) -> Iterable[str] | CloseFrame:
        mailbox = self._mailbox
        if not mailbox.wait(0):
            # If this is cancelled, the mailbox is stopped, which ends the watch.
            await watch(mailbox)[1]
        elif found := mailbox.take_gap():
            if self._on_gap is None:
                return 1013, f"gap: {found.reason}"
            await call(self._on_gap, self._engine.gap(found))
        elif mailbox.finished():
            return _SHUTDOWN if self._engine.sealed else (1000, "unsubscribed")
        return self._reader

    def close(self) -> None:
        self._engine.abandon(self._mailbox)


class _ProtocolSource:
    def __init__(self, engine: HubEngine, policy: _core.ClientPolicy) -> None:
        self._session = _core.ProxiedSession(engine.core)
        self._policy = policy

    async def open(self) -> None:
        await run_async(result_of(self._session.open(self._policy)))

    async def on_message(self, message: str | bytes) -> None:
        with contextlib.suppress(ClosedError):
            await run_async(result_of(self._session.receive(message)))

    async def next(self) -> Iterable[str] | CloseFrame:
        try:
            event = await run_async(result_of(self._session.pull()))
        except ClosedError:
            return _SHUTDOWN
        return event if isinstance(event, list) else (event["code"], event["reason"])

    def close(self) -> None:
        self._session.close()
