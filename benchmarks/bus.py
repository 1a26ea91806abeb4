"""The reply bus, beside the same steps with kazoo and redis-py. The listener and the publisher are
two sessions in the measured process. ZooKeeper, with its default settings, shares Redis's core.
With large replies that core and the disk set the pace, so compare `cpu_us_each` there."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import functools
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fanhub import Bus

from benchmarks import rig
from benchmarks.peers.kazoo_bus import Peer
from benchmarks.rig import Figures

SECONDS = 2.0
WARM_UP_SECONDS = 24.0
WAITING = 10_000


class Ours:
    def __init__(self, stack: contextlib.ExitStack, hosts: str, redis_url: str | None) -> None:
        self._listener = stack.enter_context(Bus(hosts, redis=redis_url or "memory://"))
        self._publisher = stack.enter_context(Bus(hosts, redis="memory://"))

    def round_trip(self, text: str, on_reply: Callable[[str], None]) -> None:
        reply = self._listener.expect()
        self._publisher.publish(reply.id, text)
        on_reply(reply.result())

    async def round_trip_async(self, text: str, on_reply: Callable[[str], None]) -> None:
        async with self._listener.expect_async() as reply:
            await self._publisher.publish_async(reply.id, text)
            on_reply(await reply)

    async def leave_loop(self) -> None:
        pass


@functools.cache
def _servers() -> tuple[str, str]:
    """One ZooKeeper serves every run, since a new one is slow until Java has compiled it."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), rig.free_port()
    (folder / "zoo.cfg").write_text(
        f"dataDir={folder}\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "admin.enableServer=false\n"
    )
    classes = "/usr/share/java/slf4j-nop.jar:/usr/share/java/zookeeper.jar"
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    command = ["java", "-Xms512m", "-Xmx512m", "-cp", classes, main, folder / "zoo.cfg"]
    stack.enter_context(rig.server(command, port, rig.OTHER_CORE))
    servers = f"127.0.0.1:{port}", rig.url_of(stack.enter_context(rig.redis_server()))
    with contextlib.ExitStack() as clients:
        for kind in (Ours, Peer):
            side = kind(clients, *servers)
            for in_flight in (1, 64):
                _from_threads(side, in_flight, "warm", WARM_UP_SECONDS / 4)
    return servers


def _timer(text: str, latencies: list[float]) -> Callable[[str], None]:
    start = time.perf_counter()

    def on_reply(reply: str) -> None:
        latencies.append(time.perf_counter() - start)
        assert reply == text

    return on_reply


def _from_threads(side: Ours | Peer, in_flight: int, text: str, seconds: float) -> list[float]:
    latencies: list[float] = []
    end = time.monotonic() + seconds

    def work(_: int) -> None:
        while time.monotonic() < end:
            side.round_trip(text, _timer(text, latencies))

    with concurrent.futures.ThreadPoolExecutor(in_flight) as pool:
        list(pool.map(work, range(in_flight)))
    return latencies


def _from_asyncio(side: Ours | Peer, in_flight: int, text: str, seconds: float) -> list[float]:
    latencies: list[float] = []
    end = time.monotonic() + seconds

    async def work() -> None:
        while time.monotonic() < end:
            await side.round_trip_async(text, _timer(text, latencies))

    async def main() -> None:
        await asyncio.gather(*(work() for _ in range(in_flight)))
        await side.leave_loop()

    asyncio.run(main())
    return latencies


def _round_trips(
    kind: type[Ours | Peer], on_loop: bool, in_flight: int, size: int, flags: bool
) -> Figures:
    os.sched_setaffinity(0, {rig.MEASURED_CORE})
    hosts, redis_url = _servers()
    drive = _from_asyncio if on_loop else _from_threads
    with contextlib.ExitStack() as stack:
        side = kind(stack, hosts, redis_url if flags else None)
        drive(side, in_flight, "x" * size, SECONDS / 10)
        start, cpu = time.perf_counter(), time.process_time()
        latencies = drive(side, in_flight, "x" * size, SECONDS)
        return {
            "round_trips_per_s": len(latencies) / (time.perf_counter() - start),
            "median_ms": statistics.median(latencies) * 1000,
            "cpu_us_each": (time.process_time() - cpu) * 1e6 / len(latencies),
        }


def _timeouts(apart: float) -> Figures:
    """All are waiting before the first is due, and their times are `apart` seconds apart."""
    os.sched_setaffinity(0, {rig.MEASURED_CORE})
    hosts, redis_url = _servers()
    late: list[float] = []
    done = threading.Event()

    def on_timeout(due: float) -> None:
        late.append(time.monotonic() - due)
        if len(late) == WAITING:
            done.set()

    async def arm(bus: Bus, times: Iterator[float]) -> None:
        for due in times:
            callback = functools.partial(on_timeout, due)
            await bus.add_listener_async(None, print, due - time.monotonic(), callback)

    async def arm_all(bus: Bus) -> None:
        first = time.monotonic() + 4
        times = (first + number * apart for number in range(WAITING))
        await asyncio.gather(*(arm(bus, times) for _ in range(64)))
        assert not late

    with Bus(hosts, redis=redis_url) as bus:
        asyncio.run(arm_all(bus))
        assert done.wait(60)
    late.sort()
    assert late[0] >= 0
    return {"median_late_ms": late[WAITING // 2] * 1000, "most_late_ms": late[-1] * 1000}


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    sides: dict[str, type[Ours | Peer]] = {"fanhub": Ours, "kazoo": Peer}
    cases = {
        "threads-64": (False, 64, 100, True),
        "asyncio-64": (True, 64, 100, True),
        "threads-1": (False, 1, 100, True),
        "asyncio-1": (True, 1, 100, True),
        "no-redis-64": (True, 64, 100, False),
        "no-redis-1": (True, 1, 100, False),
        "large-64": (True, 64, 100_000, True),
    }
    for name, case in cases.items():
        yield (
            f"bus/{name}",
            {side: functools.partial(_round_trips, kind, *case) for side, kind in sides.items()},
        )
    yield "bus/timeouts-spread", {"fanhub": functools.partial(_timeouts, 0.0001)}
    yield "bus/timeouts-at-once", {"fanhub": functools.partial(_timeouts, 0)}
