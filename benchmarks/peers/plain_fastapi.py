"""The relay in Python alone: redis-py with hiredis, orjson, and a queue for each socket."""

import asyncio
import collections
import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any

import orjson
from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse
from redis.asyncio import Redis

watchers: dict[str, list[asyncio.Queue[str]]] = collections.defaultdict(list)


async def relay() -> None:
    client: Any = Redis.from_url(
        os.environ["REDIS_URL"], decode_responses=True, protocol=2, socket_timeout=None
    )
    last = "0"
    while True:
        for _, entries in await client.xread({"DeviceData": last}, count=1000, block=1000):
            last = entries[-1][0]
            for _, record in entries:
                if queues := watchers.get(record["DeviceId"]):
                    record.update(
                        {key: int(record[key]) for key in ("Id", "DeviceId", "Timestamp")}
                    )
                    message = orjson.dumps(record).decode()
                    for queue in queues:
                        queue.put_nowait(message)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    reader = asyncio.create_task(relay())
    yield
    reader.cancel()


app = FastAPI(lifespan=lifespan)


@app.websocket("/ws/data/{device}")
async def watch(ws: WebSocket, device: str) -> None:
    inbox: asyncio.Queue[str] = asyncio.Queue()
    watchers[device].append(inbox)
    with contextlib.suppress(WebSocketDisconnect):
        await ws.accept()
        while True:
            await ws.send_text(await inbox.get())
    watchers[device].remove(inbox)


@app.get("/sse")
async def events(topic: str) -> StreamingResponse:
    inbox: asyncio.Queue[str] = asyncio.Queue()
    watchers[topic].append(inbox)

    async def batches() -> AsyncIterator[str]:
        try:
            while True:
                batch = [await inbox.get(), *(inbox.get_nowait() for _ in range(inbox.qsize()))]
                yield "".join([f"data: {message}\n\n" for message in batch])
        finally:
            watchers[topic].remove(inbox)

    return StreamingResponse(batches(), media_type="text/event-stream")


@app.get("/ping")
async def ping() -> str:
    return "pong"
