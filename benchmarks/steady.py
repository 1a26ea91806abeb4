"""Python's readers while entries come one by one, beside redis-py loops."""

import asyncio
import dataclasses
import functools
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import redis

from benchmarks import rig
from benchmarks.rig import Figures

SECONDS = 3
DEVICES = 100


@dataclasses.dataclass(frozen=True)
class Workload:
    rate: int
    streams: int = 1

    @property
    def keys(self) -> list[str]:
        many = self.streams > 1
        return [f"sensor:{number}" for number in range(self.streams)] if many else ["DeviceData"]

    @property
    def entries(self) -> int:
        return self.rate * SECONDS


class Seen:
    """The records' Ids, and when each sixteenth came."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.times: dict[int, float] = {}

    def note(self, number: int) -> None:
        self.ids.append(number)
        if number % 16 == 0:
            self.times[number] = time.monotonic()


# It starts to note each record's Id, and returns what stops it.
Reader = Callable[[str, Workload, Seen], Callable[[], object]]


def _redis_py(
    url: str, workload: Workload, seen: Seen, *, pause: float = 0, group: bool = False
) -> Callable[[], object]:
    client: Any = redis.Redis.from_url(url, protocol=2)
    places = {key.encode(): b">" if group else b"1-0" for key in workload.keys}
    read = functools.partial(client.xreadgroup, "g", "c") if group else client.xread
    for key in places if group else ():
        client.xgroup_create(key, "g")

    def loop() -> None:
        while len(seen.ids) < workload.entries:
            for key, entries in read(places, count=1000, block=200):
                for _, fields in entries:
                    seen.note(int(fields[b"Id"]))
                if group:
                    client.xack(key, "g", *(entry[0] for entry in entries))
                else:
                    places[key] = entries[-1][0]
            if pause:
                time.sleep(pause)

    return _in_thread(loop).join


def _in_thread(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _fanhub(
    kind: str, url: str, workload: Workload, seen: Seen, **options: Any
) -> Callable[[], object]:
    if workload.streams > 1:
        options |= {"stream": fanhub.Prefix("sensor:"), "topic_field": None}
    hub = fanhub.connect(url, **options)

    def handle(event: fanhub.Event) -> None:
        seen.note(event["Id"])

    def iterate(events: fanhub.Subscription[fanhub.Event]) -> None:
        for event in events:
            seen.note(event["Id"])

    async def iterate_async(events: fanhub.Subscription[fanhub.Event]) -> None:
        async for event in events:
            seen.note(event["Id"])

    def write(batch: dict[Any, fanhub.Event]) -> None:
        for event in batch.values():
            seen.note(event["Id"])

    if kind == "consume":
        hub.consume(handle, group="g")
    elif kind == "pipe":
        hub.pipe(fanhub.DeferredQueue(write, period=0.1), key="Id", group="g")
    elif kind == "for":
        _in_thread(functools.partial(iterate, hub.subscribe(fanhub.ALL)))
    elif kind == "async for":
        _in_thread(functools.partial(asyncio.run, iterate_async(hub.subscribe(fanhub.ALL))))
    else:
        hub.subscribe(fanhub.ALL, handle, name="all")
    return hub.close


def _write(port: int, workload: Workload) -> None:
    """Prints when it began, by the clock that all processes share."""
    keys = workload.keys
    commands = [
        rig.xadd(rig.reading(number, DEVICES), stream=keys[number * 7919 % len(keys)])
        for number in range(workload.entries)
    ]
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(b"CLIENT REPLY OFF\r\n")
        start = time.monotonic()
        print(start, flush=True)
        for number, command in enumerate(commands):
            if (early := start + number / workload.rate - time.monotonic()) > 0:
                time.sleep(early)
            link.sendall(command)


def _measure(workload: Workload, reader: Reader | None) -> Figures:
    seen = Seen()
    with rig.redis_server() as port:
        client: Any = redis.Redis(port=port)
        with client.pipeline(transaction=False) as pipeline:
            for key in workload.keys:
                pipeline.xadd(key, rig.reading(0, 1), id="1-0")
            pipeline.execute()
        pid = client.info()["process_id"]

        def counters() -> list[float]:
            commands = client.info("stats")["total_commands_processed"]
            return [time.monotonic(), time.process_time(), rig.cpu_seconds(pid), commands]

        stop = reader(rig.url_of(port), workload, seen) if reader else lambda: None
        time.sleep(1 if workload.streams > 1 else 0.1)
        command = [sys.executable, "-m", __name__, port, workload.rate, workload.streams]
        with rig.process(command, rig.OTHER_CORE, cwd=rig.ROOT, stdout=-1) as writer:
            assert writer.stdout
            start = float(writer.stdout.readline())
            before = counters()
            writer.wait()
            while reader and len(seen.ids) < workload.entries:
                time.sleep(0.02)
            seconds, own, in_redis, commands = (
                later - earlier for earlier, later in zip(before, counters(), strict=True)
            )
        stop()
    assert not reader or sorted(seen.ids) == list(range(workload.entries))
    delays = sorted(at - start - number / workload.rate for number, at in seen.times.items()) or [0]
    return {
        "us_per_event": 1e6 * own / workload.entries,
        "redis_percent": 100 * in_redis / seconds,
        "commands_per_s": max(0, commands - workload.entries) / seconds,
        "median_ms": 1000 * delays[len(delays) // 2],
        "p99_ms": 1000 * delays[len(delays) * 99 // 100],
    }


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    def group(workload: Workload, readers: dict[str, Reader]) -> dict[str, Callable[[], Figures]]:
        every = {"no reader": None} | readers
        return {name: functools.partial(_measure, workload, each) for name, each in every.items()}

    def ours(*kinds: str) -> dict[str, Reader]:
        return {kind: functools.partial(_fanhub, kind) for kind in kinds}

    def peers(pause: float, group: bool = False) -> dict[str, Reader]:
        return {
            "redis-py": functools.partial(_redis_py, group=group),
            f"redis-py, {pause * 1000:g} ms": functools.partial(
                _redis_py, pause=pause, group=group
            ),
        }

    unlingering: dict[str, Reader] = {"linger=0": functools.partial(_fanhub, "handler", linger=0)}
    for rate in (2000, 10_000):
        readers = peers(0.005) | ours("handler", "for", "async for") | unlingering
        yield f"python/steady-{rate}", group(Workload(rate), readers)
        readers = peers(0.005, group=True) | ours("consume", "pipe")
        yield f"python/steady-groups-{rate}", group(Workload(rate), readers)
    bookmark: dict[str, Reader] = {"bookmark": functools.partial(_fanhub, "handler", group="g")}
    for streams in (20, 200, 2000, 10_000):
        readers = peers(0.02) | ours("handler", "consume") | bookmark
        yield f"python/streams-{streams}", group(Workload(2000, streams), readers)


if __name__ == "__main__":
    _write(int(sys.argv[1]), Workload(*map(int, sys.argv[2:])))
