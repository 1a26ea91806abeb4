"""The Python interfaces, beside redis-py with hiredis."""

import asyncio
import functools
import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import pydantic
import redis

from benchmarks import rig
from benchmarks.rig import Figures

EVENTS = 300_000
DEVICES = 100

# Given a URL and a function that adds the entries, reads them, and returns their Ids.
Consumer = Callable[[str, Callable[[], None]], list[Any]]


@functools.cache
def _commands() -> bytes:
    return b"".join(rig.xadd(rig.reading(number, DEVICES)) for number in range(EVENTS))


def _redis_py(count: int, as_text: bool, url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []

    key = "Id" if as_text else b"Id"

    def handler(fields: dict[Any, Any]) -> None:
        seen.append(fields[key])

    client: Any = redis.Redis.from_url(url, protocol=2, decode_responses=as_text)
    fill()
    last = b"0"
    while len(seen) < EVENTS:
        for _, entries in client.xread({"DeviceData": last}, count=count, block=1000):
            last = entries[-1][0]
            for _, fields in entries:
                handler(fields)
    return seen


def _handler(kind: str, topics: Any, url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []

    def plain(event: fanhub.Event) -> None:
        seen.append(event["Id"])

    def data(event: fanhub.Event) -> None:
        seen.append(event.data["Id"])

    async def coroutine(event: fanhub.Event) -> None:
        seen.append(event["Id"])

    def batch(events: list[fanhub.Event]) -> None:
        seen.extend([event["Id"] for event in events])

    handlers: dict[str, Any] = {"def": plain, "data": data, "async": coroutine, "batch": batch}
    with fanhub.Hub(url) as hub:
        hub.on(topics, batch=kind == "batch")(handlers[kind])
        fill()
        while len(seen) < EVENTS:
            time.sleep(0.02)
    return seen


class _Reading(pydantic.BaseModel):
    Id: int
    DeviceId: int
    Name: str
    Value: float
    Timestamp: int


def _redis_py_models(url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []
    client: Any = redis.Redis.from_url(url, protocol=2, decode_responses=True)
    fill()
    last = "0"
    while len(seen) < EVENTS:
        for _, entries in client.xread({"DeviceData": last}, count=100, block=1000):
            last = entries[-1][0]
            seen += [_Reading.model_validate(fields).Id for _, fields in entries]
    return seen


def _models(url: str, fill: Callable[[], None]) -> list[Any]:
    with fanhub.Hub(url) as hub, hub.subscribe(fanhub.ALL, model=_Reading) as readings:
        fill()
        return [reading.Id for reading in itertools.islice(readings, EVENTS)]


def _iterate(url: str, fill: Callable[[], None]) -> list[Any]:
    with fanhub.Hub(url) as hub, hub.subscribe(fanhub.ALL) as events:
        fill()
        return [event["Id"] for _, event in zip(range(EVENTS), events, strict=False)]


def _iterate_async(url: str, fill: Callable[[], None]) -> list[Any]:
    async def read(events: fanhub.Subscription[fanhub.Event]) -> list[Any]:
        return [(await anext(events))["Id"] for _ in range(EVENTS)]

    with fanhub.Hub(url) as hub, hub.subscribe(fanhub.ALL) as events:
        fill()
        return asyncio.run(read(events))


def measure(consumer: Consumer) -> Figures:
    commands, start = _commands(), []

    def fill() -> None:
        before = time.thread_time()
        start.append(time.process_time())
        rig.send_commands(port, commands)
        start[0] += time.thread_time() - before

    with rig.redis_server() as port:
        seen = consumer(rig.url_of(port), fill)
        seconds = time.process_time() - start[0]
    assert list(map(int, seen)) == list(range(EVENTS))
    return {"cpu_ns_per_event": seconds * 1e9 / EVENTS}


def _publish(ours: bool, total: int, at_once: int) -> Figures:
    records = [rig.reading(number, DEVICES) for number in range(at_once)]
    with rig.redis_server() as port, fanhub.Hub(rig.url_of(port), stream="unused") as hub:
        client: Any = redis.Redis(port=port)
        start = time.perf_counter()
        for _ in range(total // at_once):
            if ours and at_once == 1:
                hub.publish(0, records[0], stream="out")
            elif ours:
                hub.publish_many(records, stream="out")
            elif at_once == 1:
                client.xadd("out", records[0])
            else:
                pipeline = client.pipeline(transaction=False)
                for record in records:
                    pipeline.xadd("out", record)
                pipeline.execute()
        seconds = time.perf_counter() - start
        assert client.xlen("out") == total
    return {"records_per_s": total / seconds}


def _publish_beside_busy_thread(ours: bool) -> Figures:
    record, times, done = rig.reading(7, DEVICES), [], threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    with rig.redis_server() as port, fanhub.Hub(rig.url_of(port), stream="unused") as hub:
        client: Any = redis.Redis(port=port)
        busy = threading.Thread(target=spin, daemon=True)
        busy.start()
        for _ in range(300):
            start = time.perf_counter()
            _ = hub.publish(7, record, stream="out") if ours else client.xadd("out", record)
            times.append(1000 * (time.perf_counter() - start))
        done.set()
        busy.join()
    return {"median_ms": statistics.median(times), "mean_ms": statistics.mean(times)}


def _dispatch() -> Figures:
    record, seen = rig.reading(7, DEVICES), []
    with fanhub.Hub("memory://", max_buffer=1 << 27) as hub:
        hub.subscribe(7, lambda event: seen.append(event["Id"]))
        start = time.process_time()
        for _ in range(EVENTS):
            hub.dispatch(7, record)
    assert len(seen) == EVENTS
    return {"cpu_ns_per_event": (time.process_time() - start) * 1e9 / EVENTS}


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    prefixes = [fanhub.Prefix(str(digit)) for digit in range(10)]
    consumers: dict[str, Consumer] = {
        "redis-py 100": functools.partial(_redis_py, 100, False),
        "redis-py 10000": functools.partial(_redis_py, 10_000, True),
        "handler": functools.partial(_handler, "def", fanhub.ALL),
        "batch": functools.partial(_handler, "batch", fanhub.ALL),
        "event.data": functools.partial(_handler, "data", fanhub.ALL),
        "100 topics": functools.partial(_handler, "def", range(DEVICES)),
        "10 prefixes": functools.partial(_handler, "def", prefixes),
        "async handler": functools.partial(_handler, "async", fanhub.ALL),
        "for": _iterate,
        "async for": _iterate_async,
        "model": _models,
        "redis-py, pydantic": _redis_py_models,
    }
    yield "python/events", {n: functools.partial(measure, each) for n, each in consumers.items()}
    for total, at_once in ((10_000, 1), (50_000, 100), (200_000, 10_000), (200_000, 200_000)):
        sides = {"fanhub": True, "redis-py": False}
        yield (
            f"python/publish-{at_once}",
            {
                name: functools.partial(_publish, ours, total, at_once)
                for name, ours in sides.items()
            },
        )
    yield (
        "python/publish-busy",
        {
            name: functools.partial(_publish_beside_busy_thread, ours)
            for name, ours in sides.items()
        },
    )
    yield "python/dispatch", {"fanhub": _dispatch}
