"""A stream for each device, at a steady rate, beside a redis-py loop over the same keys."""

import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import redis

from benchmarks import rig
from benchmarks.rig import Figures

RATE = 2000
SECONDS = 5

# Given a URL, the keys and a list, it starts to append each record's Id, and returns what stops it.
Reader = Callable[[str, list[str], list[int]], Callable[[], object]]


def _redis_py(pause: float, url: str, keys: list[str], seen: list[int]) -> Callable[[], object]:
    client: Any = redis.Redis.from_url(url, protocol=2)
    places = {key.encode(): b"1-0" for key in keys}
    stopping = threading.Event()

    def loop() -> None:
        while not stopping.wait(pause):
            for key, entries in client.xread(places, count=100, block=200):
                places[key] = entries[-1][0]
                seen.extend(int(fields[b"Id"]) for _, fields in entries)

    def stop() -> None:
        stopping.set()
        thread.join()

    thread = threading.Thread(target=loop)
    thread.start()
    return stop


def _fanhub(kind: str, url: str, keys: list[str], seen: list[int]) -> Callable[[], object]:
    group = "bench" if kind == "bookmark" else None
    hub = fanhub.connect(url, stream=fanhub.Prefix("sensor:"), topic_field=None, group=group)
    if kind == "consume":
        hub.consume(lambda event: seen.append(int(event["Id"])), group="bench")
    else:
        hub.subscribe(fanhub.ALL, lambda event: seen.append(int(event["Id"])), name="all")
    return hub.close


def _write(port: int, streams: int) -> None:
    """Prints when it began, by the clock that all processes share."""
    client: Any = redis.Redis(port=port)
    start, written = time.monotonic(), 0
    print(start, flush=True)
    while written < RATE * SECONDS:
        due = min(int((time.monotonic() - start) * RATE), RATE * SECONDS)
        for number in range(written, due):
            client.xadd(f"sensor:{number * 7919 % streams}", rig.reading(number, streams))
        written = due
        time.sleep(0.0003)


class _Timed(list[int]):
    """Also notes when each hundredth record came."""

    def __init__(self) -> None:
        super().__init__()
        self.times: dict[int, float] = {}

    def append(self, number: int) -> None:
        super().append(number)
        if number % 100 == 37:
            self.times[number] = time.monotonic()

    def extend(self, numbers: Any) -> None:
        for number in numbers:
            self.append(number)


def _measure(streams: int, reader: Reader | None) -> Figures:
    keys, seen = [f"sensor:{number}" for number in range(streams)], _Timed()
    with rig.redis_server() as port:
        client: Any = redis.Redis(port=port)
        with client.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.xadd(key, rig.reading(0, 1), id="1-0")
            pipeline.execute()
        redis_pid = client.info()["process_id"]
        stop = reader(rig.url_of(port), keys, seen) if reader else lambda: None
        time.sleep(1)
        command = [sys.executable, "-m", __name__, port, streams]
        with rig.process(command, rig.OTHER_CORE, cwd=rig.ROOT, stdout=-1) as writer:
            assert writer.stdout
            start = float(writer.stdout.readline())
            own, in_redis = time.process_time(), rig.cpu_seconds(redis_pid)
            writer.wait()
            while reader and len(seen) < RATE * SECONDS:
                time.sleep(0.02)
            seconds = time.monotonic() - start
            own, in_redis = time.process_time() - own, rig.cpu_seconds(redis_pid) - in_redis
        stop()
    assert not reader or sorted(seen) == list(range(RATE * SECONDS))
    delays = sorted(at - start - number / RATE for number, at in seen.times.items()) or [0]
    return {
        "cpu_percent": 100 * own / seconds,
        "redis_percent": 100 * in_redis / seconds,
        "median_ms": 1000 * delays[len(delays) // 2],
    }


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    readers: dict[str, Reader | None] = {
        "no reader": None,
        "redis-py": functools.partial(_redis_py, 0),
        "redis-py, 20 ms": functools.partial(_redis_py, 0.02),
        **{kind: functools.partial(_fanhub, kind) for kind in ("handler", "bookmark", "consume")},
    }
    for streams in (200, 2000, 10_000):
        yield (
            f"python/streams-{streams}",
            {name: functools.partial(_measure, streams, each) for name, each in readers.items()},
        )


if __name__ == "__main__":
    _write(*map(int, sys.argv[1:]))
