"""Admits a socket, and chooses how to feed it."""

import logging

from fanhub import _core
from fanhub._asgi.handover import EXTENSION, Handover
from fanhub._asgi.sender import Sender
from fanhub._asgi.socket import ServeOptions, WebSocket, is_accepted, receive_messages, unless_gone
from fanhub._options import checks
from fanhub._options.subscription import Topics, allowed_by
from fanhub._options.times import Expires, deadline_of
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.logs import log
from fanhub._runtime.waiting import run_async, seconds_until
from fanhub._subscribe.lifecycle import HubLifecycle

_ADVICE = (
    "WebSockets are being fed through ASGI sends. For the native core's speed, run "
    "`uvicorn --ws fanhub.uvicorn:protocol` with TLS ended at a proxy, and leave accepting the "
    "socket to hub.serve"
)


async def serve_topics(
    life: HubLifecycle, websocket: WebSocket, serving: ServeOptions, name: str | None
) -> None:
    _check_socket(websocket)
    engine = life.running or await run_async(life.start())
    life.withdraw_named(name)
    await serve(engine, websocket, serving)


async def serve_protocol(
    life: HubLifecycle,
    websocket: WebSocket,
    allow: Topics,
    limits: _core.Limits,
    subprotocol: str | None,
    expires: Expires,
    detach: bool,
) -> None:
    _check_socket(websocket)
    allowed = allowed_by(life.settings, allow)
    if allowed is None:
        await _refuse(websocket, "no topic is allowed")
        return
    first = next(iter(websocket.scope.get("subprotocols", [])), "")
    if subprotocol is None and first.lower() == "bearer":
        subprotocol = first
    purpose = _core.ClientPolicy(allowed, limits)
    serving = ServeOptions(purpose, subprotocol, deadline_of(expires), None, None, detach)
    await serve(life.running or await run_async(life.start()), websocket, serving)


def _check_socket(websocket: WebSocket) -> None:
    if not hasattr(websocket, "application_state"):
        raise checks.wrong_type("the first argument", "a WebSocket", websocket)


async def serve(engine: HubEngine, websocket: WebSocket, serving: ServeOptions) -> None:
    if refusal := _refusal(engine, websocket, serving):
        await _refuse(websocket, refusal)
        return

    handover: Handover | None = (websocket.scope.get("extensions") or {}).get(EXTENSION)
    if handover is None or is_accepted(websocket):
        if not engine.advised_on_speed and not (handover and handover.taken):
            engine.advised_on_speed = True
            log(logging.WARNING, _ADVICE)
        await Sender(engine, websocket, serving).run()
        return

    with handover.arranged(engine, serving):
        await websocket.accept(serving.subprotocol)
        # Middleware may pass the accept on in its own time.
        await handover.settled.wait()
        if not serving.detach:
            await receive_messages(websocket, serving.on_message)


async def _refuse(websocket: WebSocket, reason: str) -> None:
    # Before the socket is accepted, the server turns this into a 403.
    with unless_gone():
        await websocket.close(1008, reason)


def _refusal(engine: HubEngine, websocket: WebSocket, serving: ServeOptions) -> str | None:
    headers = [(name.lower(), value) for name, value in websocket.scope["headers"]]
    host = next((value for name, value in headers if name == b"host"), b"")
    if any(name == b"origin" and engine.core.check_origin(value, host) for name, value in headers):
        return "foreign origin"
    return "expired" if seconds_until(serving.deadline) == 0 else None
