"""Where the messages come from that are sent through ASGI."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

from fanhub import _core
from fanhub._asgi.terms import Terms, call
from fanhub._engine import Engine
from fanhub._errors import ClosedError
from fanhub._waiting import answer, run_async, tokens, watch

Goodbye: TypeAlias = tuple[int, str]

_SHUTDOWN = 1001, "the server is shutting down"


class Source(Protocol):
    @property
    def on_message(self) -> Callable[[Any], object] | None: ...
    async def open(self) -> None: ...
    async def next(self) -> Iterable[str] | Goodbye:
        """Waits for messages, or for the close frame that is due."""

    def close(self) -> None: ...


def source_for(engine: Engine, terms: Terms) -> Source:
    if isinstance(terms.purpose, _core.Terms):
        return _Multiplexed(engine, terms.purpose)
    return _Bare(engine, terms.purpose, terms)


class _Bare:
    def __init__(self, engine: Engine, request: _core.Request, terms: Terms) -> None:
        self.on_message = terms.on_message
        self._on_gap = terms.on_gap
        self._engine = engine
        self._request = request.as_json_text()
        self._mailbox = _core.Mailbox()
        self._reader = self._mailbox.reader(text=True)

    async def open(self) -> None:
        await run_async(answer(self._engine.core.subscribe(self._mailbox, self._request)))

    async def next(self) -> Iterable[str] | Goodbye:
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


class _Multiplexed:
    def __init__(self, engine: Engine, terms: _core.Terms) -> None:
        self._core = engine.core
        self._terms = terms
        self._token = next(tokens)

    async def open(self) -> None:
        await run_async(answer(self._core.open_relay(self._token, self._terms)))

    async def on_message(self, message: str | bytes) -> None:
        with contextlib.suppress(ClosedError):
            await run_async(answer(self._core.tell_relay(self._token, message)))

    async def next(self) -> Iterable[str] | Goodbye:
        try:
            news = await run_async(answer(self._core.pull_relay(self._token)))
        except ClosedError:
            return _SHUTDOWN
        return news if isinstance(news, list) else (news["code"], news["reason"])

    def close(self) -> None:
        self._core.close_relay(self._token)
