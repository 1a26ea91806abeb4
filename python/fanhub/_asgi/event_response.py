"""What `Hub.sse` returns. FastAPI takes only a Starlette response, so this imports Starlette."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from starlette.responses import Response

from fanhub import _core
from fanhub._asgi.gateway import Gateway, Reply
from fanhub._asgi.responder import Responder
from fanhub._asgi.socket import Message, Receive, Send
from fanhub._runtime.waiting import seconds_until


class EventResponse(Response):
    def __init__(
        self, gateway: Gateway, scope: Message, spec: _core.SubscriptionSpec, deadline: float
    ) -> None:
        super().__init__()
        self.raw_headers = []
        self._gateway = gateway
        self._scope = scope
        self._spec = spec
        self._deadline = deadline

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        await Responder(receive, send, self._gateway.life.settings.peer_timeout).respond(
            self._ask()
        )
        if self.background is not None:
            await self.background()

    @contextlib.asynccontextmanager
    async def _ask(self) -> AsyncIterator[Reply]:
        if (left := seconds_until(self._deadline)) == 0:
            yield Reply.refusal(403, "this client's access has expired")
            return
        self._gateway.life.withdraw_named(self._spec.name)
        # A route may take any method, and its query is its own.
        line = b"%s /sse?prefix=" % (b"HEAD" if self._scope["method"] == "HEAD" else b"GET")
        async with self._gateway.ask(self._scope, line, self._spec, left) as reply:
            own = {name for name, _ in self.raw_headers}
            headers = [header for header in reply.headers if header[0] not in own]
            yield dataclasses.replace(reply, headers=headers + self.raw_headers)
