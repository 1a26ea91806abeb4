"""Clients that all differ, or ask for much: what they cost the server, and a live socket."""

import contextlib
import dataclasses
import functools
import random
import selectors
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.rig import Figures

SECONDS = 6
DEVICES = 100_000
BURST = 5000


@dataclasses.dataclass(frozen=True)
class Crowd:
    sockets: int
    requests: Callable[[int], list[object]]
    """What each socket asks at the start."""
    repeated: tuple[object, ...] = ()
    """What each asks forty times a second after that."""
    pongs: bool = False
    """`latest` sends each round only after a pong."""


def _subscribe(**keys: object) -> dict[str, object]:
    return {"op": "subscribe"} | keys


def _own_topics(number: int) -> list[object]:
    topics = random.Random(number).sample(range(2000), 500)
    return [_subscribe(topics=topics, since=f"{1 + number * 97}-0")]


def _overlaps(number: int) -> list[object]:
    """Times that are still to come keep a socket's subscriptions from merging."""
    future = 4 * 10**12
    topics = [_subscribe(topic=topic, since=str(future + topic)) for topic in range(30)]
    return [*topics, *(_subscribe(prefix="", since=str(future - each)) for each in range(1, 30))]


_AGAIN = _subscribe(prefix="", snapshot=True), {"op": "unsubscribe", "prefix": ""}
CROWDS = {
    "none": Crowd(0, lambda _: []),
    "snapshots": Crowd(100, lambda _: [_subscribe(prefix="", snapshot=True)]),
    "own places": Crowd(100, lambda number: [_subscribe(prefix="", since=f"{1 + number * 997}-0")]),
    "own topics": Crowd(1000, _own_topics),
    "own latest": Crowd(
        300, lambda number: [_subscribe(prefix="", latest=f"field{number}")], pongs=True
    ),
    "overlaps": Crowd(20, _overlaps),
    "repeats": Crowd(20, lambda _: list(_AGAIN) * 500, _AGAIN),
}


def _dial(stack: contextlib.ExitStack, port: int, path: str) -> socket.socket:
    peer = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
    peer.sendall(
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a\r\n\r\n".encode()
    )
    assert b" 101 " in peer.recv(4096)
    return peer


def _frames(requests: list[object] | tuple[object, ...]) -> bytes:
    texts = (rig.compact(request).encode().ljust(126) for request in requests)
    return b"".join(struct.pack(">BBHI", 0x81, 0xFE, len(text), 0) + text for text in texts)


@functools.cache
def _history() -> bytes:
    return b"".join(rig.xadd(rig.reading(n, DEVICES), f"{n + 1}-0") for n in range(DEVICES))


def _probe(redis: int, live: socket.socket, end: float, waits: list[float]) -> None:
    """Sends a record to the live socket every 10 ms, and each second a burst to the others."""
    burst = b"".join(rig.xadd(rig.reading(number, DEVICES)) for number in range(BURST))
    record = rig.xadd({"DeviceId": "live", "Name": "probe"})
    while time.monotonic() < end:
        rig.send_commands(redis, record if len(waits) % 100 else burst + record)
        start = time.perf_counter()
        live.recv(4096)
        waits.append((time.perf_counter() - start) * 1000)
        time.sleep(0.01)


def _measure(crowd: Crowd) -> Figures:
    with contextlib.ExitStack() as stack:
        redis, port = stack.enter_context(rig.redis_server()), rig.free_port()
        rig.send_commands(redis, _history())
        command = [sys.executable, "-m", "fanhub", "serve", "--redis", rig.url_of(redis)]
        streams = ["--stream", "DeviceData", "--stream", "Other"]
        options = ["--port", str(port), "--retain", "Name", *streams]
        pid = stack.enter_context(rig.server([*command, *options], port, rig.MEASURED_CORE))
        time.sleep(1)
        before = rig.resident_kib(pid)
        live = _dial(stack, port, "/ws/data/live")
        peers = [_dial(stack, port, "/ws") for _ in range(crowd.sockets)]
        openings = [_frames(crowd.requests(number)) for number in range(crowd.sockets)]

        end, waits = time.monotonic() + SECONDS, list[float]()
        probe = threading.Thread(target=_probe, args=(redis, live, end, waits))
        probe.start()
        selector = stack.enter_context(selectors.DefaultSelector())
        for peer, opening in zip(peers, openings, strict=True):
            peer.sendall(opening)
            selector.register(peer, selectors.EVENT_READ, peer)
        received, repeat_at, buffer = 0, 0.0, bytearray(1 << 20)
        while (now := time.monotonic()) < end:
            for key, _ in selector.select(0.01):
                size = key.data.recv_into(buffer)
                assert size, "a socket was dropped"
                received += size
                if crowd.pongs:
                    key.data.sendall(b"\x8a\x80" + bytes(4))
            if crowd.repeated and now > repeat_at:
                repeat_at = now + 1 / 40
                for peer in peers:
                    peer.sendall(_frames(crowd.repeated))
        probe.join()
        status = dict(
            line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        )
    return {
        "longest_wait_ms": max(waits),
        "peak_growth_mib": (int(status["VmHWM"].split()[0]) - before) / 1024,
        "sent_mib": received / 2**20,
    }


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    yield "crowds", {name: functools.partial(_measure, crowd) for name, crowd in CROWDS.items()}
