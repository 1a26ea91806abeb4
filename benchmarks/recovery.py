"""Catching up: a crowd that resumes, a crowd that stalls, and one subscriber alone."""

import contextlib
import functools
import os
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import redis

from benchmarks import rig
from benchmarks.rig import Figures

RATE = 10_000
HISTORY = 30 * RATE
DEVICES = 1000


@functools.cache
def _history() -> bytes:
    """Entry n has the id n+1-0."""
    return b"".join(rig.xadd(rig.reading(n, DEVICES), f"{n + 1}-0") for n in range(HISTORY))


def _live_load(
    stack: contextlib.ExitStack, ports: tuple[int, int], first: int, devices: int, seconds: int
) -> rig.Load:
    """100 live sockets, and the entries that keep coming."""
    numbers = range(first, first + seconds * RATE)
    return rig.Load(
        stack,
        ports,
        [(f"/ws/data/{n % devices}", first + n % devices) for n in range(100)],
        stride=devices,
        end=numbers.stop,
        rate=RATE,
        entries=[rig.xadd(rig.reading(number, devices)) for number in numbers],
    )


def _resume(spread: bool) -> Figures:
    seconds = 5
    starts = [1 + (n * 7919 % (HISTORY - 1) if spread else 0) for n in range(5000)]
    sockets = [
        (f"/ws/data/{n % DEVICES}?since={start}-0", start + (n - start) % DEVICES)
        for n, start in enumerate(starts)
    ]
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(rig.redis_server())
        rig.send_commands(port, _history())
        hub = stack.enter_context(fanhub.Hub(rig.url_of(port)))
        ports = port, hub.listen(port=0).port
        live = _live_load(stack, ports, HISTORY, DEVICES, seconds)
        live.start()
        start = time.perf_counter()
        crowd = rig.Load(stack, ports, sockets, stride=DEVICES, end=HISTORY + seconds * RATE)
        crowd.start()
        while hub.stats()["catching_up"]:
            time.sleep(0.02)
        rejoined = time.perf_counter() - start
        client: Any = redis.Redis(port=port)
        readers = [each for each in client.client_list() if each["cmd"] in ("xread", "exec")]
        crowd.figures()
        figures = live.figures()
    return {
        "all_rejoined_s": rejoined,
        "redis_connections": len(readers),
        "live_p50_ms": figures["p50_ms"],
        "live_p99_ms": figures["p99_ms"],
    }


def _stall(stalled: int) -> Figures:
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(rig.redis_server())
        hub = stack.enter_context(fanhub.Hub(rig.url_of(port)))
        server = hub.listen(port=0)
        for _ in range(stalled):
            peer = stack.enter_context(socket.create_connection((server.host, server.port)))
            peer.sendall(
                b"GET /ws/data/0 HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
                b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a\r\n\r\n"
            )
        live = _live_load(stack, (port, server.port), 0, 1, seconds=20)
        before = rig.resident_kib(os.getpid())
        buffered = resident = 0.0
        live.start()
        while live.running():
            buffered = max(buffered, hub.stats()["buffered_bytes"])
            resident = max(resident, rig.resident_kib(os.getpid()) - before)
            time.sleep(0.05)
        figures = live.figures()
        assert hub.stats()["catching_up"] == stalled
    return {
        "peak_buffered_mib": buffered / 2**20,
        "peak_growth_mib": resident / 1024,
        "live_p50_ms": figures["p50_ms"],
        "live_p99_ms": figures["p99_ms"],
    }


def _read_raw(port: int) -> None:
    """The most that Redis can serve: pages asked for all at once, and discarded unparsed."""
    with socket.create_connection(("127.0.0.1", port)) as link:
        for after in range(0, HISTORY, 10_000):
            link.sendall(b"XREAD COUNT 10000 STREAMS DeviceData %d-0\r\n" % after)
        link.sendall(b"QUIT\r\n")
        buffer = bytearray(1 << 20)
        while link.recv_into(buffer):
            pass


def _catch_up(port: int) -> None:
    with fanhub.Hub(rig.url_of(port)) as hub:
        batches = hub.subscribe(fanhub.ALL, since="0", batch=True)
        count = 0
        while count < HISTORY:
            events = batches.get(10)
            assert (events[0]["Id"], events[-1]["Id"]) == (count, count + len(events) - 1)
            count += len(events)


def _alone(read: Callable[[int], None]) -> Figures:
    with rig.redis_server() as port:
        rig.send_commands(port, _history())
        start = time.perf_counter()
        read(port)
        return {"entries_per_s": HISTORY / (time.perf_counter() - start)}


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    yield "recovery/resume", {"30 s back": lambda: _resume(False), "spread": lambda: _resume(True)}
    yield (
        "recovery/stall",
        {"none stalled": lambda: _stall(0), "1000 stalled": lambda: _stall(1000)},
    )
    yield (
        "recovery/alone",
        {"fanhub": lambda: _alone(_catch_up), "redis": lambda: _alone(_read_raw)},
    )
