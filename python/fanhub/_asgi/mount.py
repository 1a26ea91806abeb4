"""`Hub.asgi`: the native server's routes inside an ASGI app."""

import time
from urllib.parse import quote_from_bytes, unquote_to_bytes

from fanhub._asgi.gateway import Gateway, Reply
from fanhub._asgi.responder import Responder
from fanhub._asgi.serve import serve
from fanhub._asgi.socket import Message, Receive, Send, ServeOptions, unless_gone
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._runtime.waiting import FOREVER, run_async
from fanhub._server.config import AsgiOptions, make_config
from fanhub._subscribe.lifecycle import HubLifecycle

_DENIAL = "websocket.http.response"


class AsgiApp:
    """The native server's routes as an ASGI app, from `Hub.asgi`."""

    def __init__(self, hub: object, life: HubLifecycle, options: AsgiOptions) -> None:
        checks.known_options(options, AsgiOptions)
        config = make_config(**options)
        if not config.guarded:
            raise InvalidValueError(
                "whoever can reach the app could read every topic; "
                "set authorize, or public=True to allow that"
            )
        self._websocket_type = need("starlette.websockets", "fastapi").WebSocket
        self._hub = hub  # An app keeps its hub open.
        self._life = life
        self._gateway = Gateway(life, config)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            line = b"%s %s" % (scope["method"].encode(), _target(scope))
            patience = self._life.settings.peer_timeout
            await Responder(receive, send, patience).respond(self._gateway.ask(scope, line))
        elif scope["type"] == "websocket":
            await self._serve_socket(scope, receive, send)

    async def _serve_socket(self, scope: Message, receive: Receive, send: Send) -> None:
        async with self._gateway.ask(scope, b"GET " + _target(scope)) as reply:
            if reply.admitted is None:
                await receive()
                with unless_gone():
                    await _deny(scope, reply, send)
                return
            admitted = reply.admitted

        async def send_and_count(message: Message) -> None:
            """By the end of the handshake's answer, the hub counts the socket itself."""
            await send(message)
            admitted.end_reservation()

        purpose, subprotocol, lifetime = admitted.take_upgrade()
        deadline = FOREVER if lifetime is None else time.monotonic() + lifetime
        serving = ServeOptions(purpose, subprotocol, deadline, None, None, detach=True)
        try:
            engine = await run_async(self._life.start())
            await serve(engine, self._websocket_type(scope, receive, send_and_count), serving)
        finally:
            admitted.end_reservation()


def _target(scope: Message) -> bytes:
    """The request's path below the mount, and its query."""
    raw = scope.get("raw_path")
    path = unquote_to_bytes(raw) if raw else scope["path"].encode()
    root = scope.get("root_path", "")
    # A proxy may have taken the app's own root off the path.
    for start in (root, root.removeprefix(scope.get("app_root_path", ""))):
        if (path + b"/").startswith(start.encode() + b"/"):
            path = path.removeprefix(start.encode())
            break
    query: bytes = scope.get("query_string", b"")
    return quote_from_bytes(path or b"/").encode() + (query and b"?" + query)


async def _deny(scope: Message, reply: Reply, send: Send) -> None:
    if reply.status < 400 or _DENIAL not in (scope.get("extensions") or {}):
        await send({"type": "websocket.close", "code": 1008})
        return
    # The server gives the length itself.
    headers = [header for header in reply.headers if header[0] != b"content-length"]
    await send({"type": f"{_DENIAL}.start", "status": reply.status, "headers": headers})
    await send({"type": f"{_DENIAL}.body", "body": await reply.body.read()})
