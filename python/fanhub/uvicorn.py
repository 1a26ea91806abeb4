"""For `uvicorn app:app --ws fanhub.uvicorn:protocol`, under which `Hub.serve` hands each socket to
the native core. The app's other WebSockets are uvicorn's, as usual."""

import asyncio
from typing import Any

from fanhub._asgi.handover import EXTENSION, Handover

try:
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
except ModuleNotFoundError as error:
    raise ImportError("fanhub.uvicorn needs the extra fanhub[fastapi]") from error

__all__ = ["protocol"]


def protocol(*, config: Any, server_state: Any, **others: Any) -> asyncio.Protocol:
    """uvicorn's own WebSocket protocol, around an app that is offered the hand-over."""
    inner: Any = WebSocketsSansIOProtocol(config=config, server_state=server_state, **others)
    app = config.loaded_app

    async def offer_handover(scope: Any, receive: Any, send: Any) -> None:
        if inner.transport.get_extra_info("sslcontext"):
            await app(scope, receive, send)
            return
        handover = Handover(
            inner.transport, server_state.connections, config.ws_max_size, scope, receive, send
        )
        extensions = scope.setdefault("extensions", {})
        extensions[EXTENSION] = handover
        code = 1011
        try:
            await app(scope, handover.receive, handover.send)
            code = 1000
        finally:
            handover.finish(code)
            # Without these cycles the request's memory is freed at once.
            del extensions[EXTENSION]
            inner.app = app
            if handover.taken:
                # uvicorn must see its transport go, or it logs an unanswered handshake.
                await asyncio.sleep(0)

    inner.app = offer_handover
    return inner  # type: ignore[no-any-return]
