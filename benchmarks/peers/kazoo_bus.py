"""The bus's steps with kazoo and redis-py. Whatever can overlap does, and nothing waits for the
cleaning up that need not."""

import asyncio
import concurrent.futures
import contextlib
import os
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio
from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, NoNodeError
from kazoo.protocol.states import EventType

ROOT = "/event/bus/watcher"
TIMEOUT = 30


class Peer:
    def __init__(self, stack: contextlib.ExitStack, hosts: str, redis_url: str | None) -> None:
        self._listener: Any = KazooClient(hosts)
        self._publisher: Any = KazooClient(hosts)
        for client in (self._listener, self._publisher):
            client.start()
            stack.callback(client.close)
            stack.callback(client.stop)
        self._listener.ensure_path(ROOT)
        self._redis: Any = redis_url and redis.Redis.from_url(redis_url, protocol=2)
        self._redis_async: Any = redis_url and redis.asyncio.Redis.from_url(redis_url, protocol=2)

    def round_trip(self, text: str, on_reply: Callable[[str], None]) -> None:
        reply: concurrent.futures.Future[bytes] = concurrent.futures.Future()
        path, created = self._listen(reply.set_result)
        if self._redis:
            self._redis.set(path, 1, ex=2 * TIMEOUT)
        created.get()
        with contextlib.suppress(NoNodeError, BadVersionError):
            self._publisher.set(path, text.encode(), version=0)
        on_reply(reply.result(TIMEOUT).decode())
        self._listener.delete_async(path)
        if self._redis:
            self._redis.delete(path)

    async def round_trip_async(self, text: str, on_reply: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[bytes] = loop.create_future()
        path, created = self._listen(lambda data: loop.call_soon_threadsafe(reply.set_result, data))
        if self._redis:
            await self._redis_async.set(path, 1, ex=2 * TIMEOUT)
        await _awaited(created)
        with contextlib.suppress(NoNodeError, BadVersionError):
            await _awaited(self._publisher.set_async(path, text.encode(), version=0))
        async with asyncio.timeout(TIMEOUT):
            on_reply((await reply).decode())
        self._listener.delete_async(path)
        if self._redis:
            await self._redis_async.delete(path)

    async def leave_loop(self) -> None:
        if self._redis:
            await self._redis_async.aclose()

    def _listen(self, deliver: Callable[[bytes], object]) -> tuple[str, Any]:
        path = f"{ROOT}/{os.urandom(16).hex()}"

        def on_change(event: Any) -> None:
            if event.type == EventType.CHANGED:
                self._listener.get_async(path).rawlink(lambda read: deliver(read.get()[0]))

        created = self._listener.create_async(path, ephemeral=True)
        watching = self._listener.get_async(path, on_change)
        # The reply may have come before the watch was set.
        watching.rawlink(lambda read: read.get()[1].version and deliver(read.get()[0]))
        return path, created


async def _awaited(result: Any) -> None:
    if not result.ready():
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        result.rawlink(lambda _: loop.call_soon_threadsafe(done.set_result, None))
        await done
    result.get()
