"""Admits a socket, and chooses how to feed it."""

import logging

from fanhub._asgi.handover import EXTENSION, Handover
from fanhub._asgi.relay import Relay
from fanhub._asgi.terms import Terms, WebSocket, hear, is_accepted, unless_gone
from fanhub._engine import Engine
from fanhub._logs import log

_ADVICE = (
    "WebSockets are being fed through ASGI sends. For the native core's speed, run "
    "`uvicorn --ws fanhub.uvicorn:protocol` with TLS ended at a proxy, and leave accepting the "
    "socket to hub.serve"
)


async def serve(engine: Engine, websocket: WebSocket, terms: Terms) -> None:
    if refusal := _refusal(engine, websocket, terms):
        await refuse(websocket, refusal)
        return

    handover: Handover | None = (websocket.scope.get("extensions") or {}).get(EXTENSION)
    if handover is None or is_accepted(websocket):
        if not engine.advised_on_speed and not (handover and handover.taken):
            engine.advised_on_speed = True
            log(logging.WARNING, _ADVICE)
        await Relay(engine, websocket, terms).run()
        return

    with handover.arranged(engine, terms):
        await websocket.accept(terms.subprotocol)
        # Middleware may pass the accept on in its own time.
        await handover.settled.wait()
        if not terms.detach:
            await hear(websocket, terms.on_message)


async def refuse(websocket: WebSocket, reason: str) -> None:
    # Before the socket is accepted, the server turns this into a 403.
    with unless_gone():
        await websocket.close(1008, reason)


def _refusal(engine: Engine, websocket: WebSocket, terms: Terms) -> str | None:
    headers = [(name.lower(), value) for name, value in websocket.scope["headers"]]
    host = next((value for name, value in headers if name == b"host"), b"")
    if any(name == b"origin" and engine.core.check_origin(value, host) for name, value in headers):
        return "foreign origin"
    left = terms.seconds_left()
    return "expired" if left is not None and left <= 0 else None
