"""fanhub in a FastAPI app. DETACH=1 in the environment turns `detach` on."""

import os
from typing import Annotated

import fanhub
from fastapi import Depends, FastAPI, Request, Response, WebSocket

hub = fanhub.Hub(os.environ["REDIS_URL"])
app = FastAPI(lifespan=hub.lifespan)
app.mount("/live", hub.asgi(public=True))
DETACH = os.environ.get("DETACH") == "1"


async def current_user(token: str = "guest") -> str:
    return token


@app.websocket("/ws/data/{device}")
async def watch(ws: WebSocket, device: str, user: Annotated[str, Depends(current_user)]) -> None:
    await hub.serve(ws, device, detach=DETACH)


@app.get("/sse")
async def events(request: Request, topic: str) -> Response:
    return hub.sse(request, topic)


@app.get("/ping")
async def ping() -> str:
    return "pong"
