"""An app with a mounted hub and routes of its own for events, for a server to run."""

import asyncio
import os

import fanhub
from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse


async def authorize(request):
    if request.token == "own":
        return [request.scope["state"]["device"], request.client, request.path]
    if request.token == "brief":
        return fanhub.Grant(fanhub.ALL, expires=0.5)
    return {"all": fanhub.ALL, "seven": 7}.get(request.token)


def accepting_late(app):
    """Middleware that takes its time to pass on a WebSocket's accept."""

    async def late_app(scope, receive, send):
        async def send_late(message):
            if message["type"] == "websocket.accept":
                await asyncio.sleep(0.3)
            await send(message)

        await app(scope, receive, send_late)

    return late_app


def create_app(url=None):
    ping = float(os.environ.get("TEST_PING", 30))
    hub = fanhub.Hub(url or os.environ["TEST_REDIS"], ping_interval=ping, retain=True)
    app = FastAPI(lifespan=hub.lifespan)
    app.mount("/live", hub.asgi(authorize=authorize, max_topics=5))
    app.mount("/ein zähler", hub.asgi(public=True, max_connections=1))
    app.mount("/late", accepting_late(hub.asgi(public=True, max_connections=1)))

    @app.middleware("http")
    async def mark(request, call_next):
        request.state.device = "mine"
        response = await call_next(request)
        response.headers["X-Seen"] = "yes"
        return response

    @app.api_route("/events/{device}", methods=["GET", "POST"])
    async def events(request: Request, device: str, seconds: float | None = None, wait: float = 0):
        if wait:
            print("waiting", flush=True)
            await asyncio.sleep(wait)
        response = hub.sse(request, device, expires=seconds, where={"Value": {"ne": "skip"}})
        response.set_cookie("seen", "1")
        return response

    @app.get("/hub")
    async def stats():
        return await hub.stats_async()

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics():
        return hub.metrics()

    return app
