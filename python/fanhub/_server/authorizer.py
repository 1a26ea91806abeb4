"""Runs `authorize` for a server's requests, off the I/O thread."""

import asyncio
import contextlib
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from fanhub import _core
from fanhub._options.subscription import allowed_by
from fanhub._options.times import deadline_of
from fanhub._runtime.callbacks import Outcome, describe, is_interrupt
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.runner import Loop
from fanhub._runtime.waiting import running_loop, seconds_until
from fanhub._server.access import Authorize, Decision, Grant, Request

# Calls of a plain function at one time. Each takes a thread, and a crowd must not take thousands.
_MAX_CALLS = 32
# The core has refused the request by then.
_PATIENCE_SECONDS = 12.0
_SHORTEST_SECRET = 4


class Authorizer:
    def __init__(self, engine: HubEngine, server: _core.Server, authorize: Authorize) -> None:
        self.auth_requests = _core.AuthRequests()
        self._engine = engine
        self._server = server
        self._authorize = authorize
        self._loop = running_loop()
        self._lock = threading.Lock()
        self._calls = 0
        self._watching = False
        self._relayed: dict[int, tuple[Mapping[str, Any], Loop]] = {}
        self._change_calls(0)

    @contextlib.contextmanager
    def knowing(self, relayed: int, scope: Mapping[str, Any]) -> Iterator[None]:
        """For an ASGI app's request, whose `async def` runs on that request's event loop."""
        self._relayed[relayed] = scope, asyncio.get_running_loop()
        try:
            yield
        finally:
            del self._relayed[relayed]

    def _change_calls(self, by: int) -> None:
        """Also has the next auth request taken up, unless that is arranged or there is no room."""
        with self._lock:
            self._calls += by
            self._watching &= by <= 0
            if self._watching or self._calls >= _MAX_CALLS:
                return
            self._watching = True
        self._engine.runner.pool.when_ready(self.auth_requests, self._take)

    def _take(self) -> None:
        auth_request = self.auth_requests.take()
        self._change_calls(1)
        try:
            if auth_request:
                number, target, headers, client, relayed = auth_request
                if relayed is None:
                    self._decide(number, Request(target, headers, client), self._loop)
                elif known := self._relayed.get(relayed):
                    scope, loop = known
                    client = (scope.get("client") or [""])[0]
                    self._decide(number, Request(target, headers, client, scope), loop)
                else:  # Its client has gone.
                    self._server.admit(number, None, None)
        finally:
            self._change_calls(-1)

    def _decide(self, number: int, request: Request, loop: Loop | None) -> None:
        def answer(decided: Future[Outcome]) -> None:
            allowed, lifetime = None, None
            try:
                if not decided.cancelled():
                    allowed, lifetime = self._grant(decided.result())
            except BaseException as error:
                self._log_refusal(request, error)
                if is_interrupt(error):
                    raise
            finally:
                self._server.admit(number, allowed, lifetime)

        self._engine.runner.call(loop, self._ask, request).add_done_callback(answer)

    def _ask(self, request: Request) -> object:
        async def in_time(decision: Awaitable[Decision]) -> Decision:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await decision

        decision = self._authorize(request)
        return in_time(decision) if inspect.isawaitable(decision) else decision

    def _grant(self, outcome: Outcome) -> tuple[_core.SubscriptionSpec | None, float | None]:
        """What is allowed, and for how many seconds."""
        if outcome.error is not None:
            raise outcome.error
        grant = outcome.value if isinstance(outcome.value, Grant) else Grant(outcome.value)
        left = seconds_until(deadline_of(grant.expires))
        return None if left == 0 else allowed_by(self._engine.settings, grant.topics), left

    def _log_refusal(self, request: Request, error: BaseException) -> None:
        if isinstance(error, PermissionError):
            level, kind, line = (
                logging.WARNING,
                "refusal",
                f"authorize said: {describe(error, str)}",
            )
        else:
            trace = describe(error, _traceback_of)
            level, kind, line = logging.ERROR, "authorize", f"authorize failed:\n{trace}"
        line = f"refused {request!r}; {_without_secrets(line, request)}"
        self._engine.logs.write(level, kind, line)


def _traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()


def _without_secrets(text: str, request: Request) -> str:
    """An exception's message often quotes what it was about, as a KeyError's does."""
    credentials = (request.headers.get(name, "") for name in ("Authorization", "X-API-Key"))
    secrets = {
        request.token or "",
        *credentials,
        *request.cookies.values(),
        *request.query.values(),
    }
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text
