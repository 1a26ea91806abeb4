"""The app that the ASGI tests run on each server. Its /hub routes let a test look inside."""

import asyncio
import contextlib
import os

import fanhub
from fastapi import Depends, FastAPI, WebSocket, WebSocketException


def create_app(url=None):
    hub = fanhub.Hub(
        url or os.environ["TEST_REDIS"],
        origins=["https://front.example"],
        retain=True,
        max_buffer=1 << 20,
        ping_interval=float(os.environ.get("TEST_PING", 30)),
    )
    app = FastAPI(lifespan=hub.lifespan)
    open_requests = set()
    notes = []

    async def user(ws: WebSocket, token: str = "good"):
        if token != "good":
            raise WebSocketException(1008)
        open_requests.add(id(ws))
        try:
            yield
        finally:
            open_requests.discard(id(ws))

    @app.websocket("/ws/data/{device}", dependencies=[Depends(user)])
    async def data(
        ws: WebSocket,
        device: str,
        name: str | None = None,
        since: str | None = None,
        snapshot: bool = False,
        latest: bool = False,
        throttle: float | None = None,
        expires: float | None = None,
        subprotocol: str | None = None,
        detach: bool = False,
    ):
        serving = hub.serve(
            ws,
            device,
            name=name,
            since=since,
            snapshot=snapshot,
            latest=latest,
            throttle=throttle,
            expires=expires,
            subprotocol=subprotocol,
            detach=detach,
        )
        await asyncio.create_task(serving)

    @app.websocket("/ws", dependencies=[Depends(user)])
    async def many(
        ws: WebSocket, nothing: bool = False, expires: float | None = None, detach: bool = False
    ):
        allow = [] if nothing else [7, 8, fanhub.Prefix("a/")]
        await hub.serve_protocol(ws, allow=allow, expires=expires, detach=detach, max_topics=5)

    @app.websocket("/talk")
    async def talk(ws: WebSocket):
        reloaded = asyncio.Event()

        async def on_message(message):
            if message == "quit":
                await ws.close(4000, "as asked")
            elif message == "reloaded":
                reloaded.set()
            elif message == "note":
                await asyncio.sleep(0.01)
                notes.append(message)
                await ws.send_text("noted")
            elif message == "fail":
                raise ValueError("as asked")
            else:
                await ws.send_json({"heard": type(message).__name__, "size": len(message)})

        async def on_gap(gap):
            await ws.send_json({"gap": gap.reason})
            await reloaded.wait()
            await ws.send_json({"gap": "over"})

        await hub.serve(ws, [7, fanhub.Prefix("a/")], on_message=on_message, on_gap=on_gap)

    @app.websocket("/cancelled")
    async def cancelled(ws: WebSocket):
        with contextlib.suppress(asyncio.CancelledError):
            task = asyncio.create_task(hub.serve(ws, 7, on_message=lambda _: task.cancel()))
            await task
        await ws.send_text("cancelled")
        await ws.close(4001, await ws.receive_text())

    @app.websocket("/greeted")
    async def greeted(ws: WebSocket):
        await ws.accept()
        await ws.send_text("hello")
        await hub.serve(ws, 7)

    @app.get("/hub")
    async def stats():
        return await hub.stats_async() | {
            "pid": os.getpid(),
            "requests": len(open_requests),
            "notes": len(notes),
        }

    @app.get("/hub/unsubscribe/{name}")
    async def unsubscribe(name: str):
        return await hub.unsubscribe_async(name)

    return app
