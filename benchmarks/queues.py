"""DeferredQueue beside a dict and a lock; consumer groups beside redis-py and FastStream."""

import asyncio
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import redis
from faststream.redis import RedisBroker, StreamSub

from benchmarks import calls
from benchmarks.calls import DEVICES, EVENTS
from benchmarks.rig import Figures


class _LockedDict:
    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def put(self, key: Any, value: Any) -> None:
        with self._lock:
            self.values[key] = value

    def try_add(self, key: Any, value: Any) -> bool:
        with self._lock:
            if key in self.values:
                return False
            self.values[key] = value
            return True

    def increment(self, key: Any, by: int) -> None:
        with self._lock:
            self.values[key] = self.values.get(key, 0) + by


@functools.lru_cache(1)
def _keys(count: int, kind: str) -> list[Any]:
    """Each key at least twice, in a scattered order."""
    makers: dict[str, Callable[[int], Any]] = {
        "str": lambda n: f"device-{n}",
        "int": lambda n: n * 2_654_435_761 % 2**32,
        "tuple": lambda n: (n, "temperature"),
    }
    keys = [makers[kind](number) for number in range(count)]
    return [keys[number * 7919 % count] for number in range(max(2 * count, 2_000_000))]


def _calls(ours: bool, count: int, kind: str) -> Figures:
    keys, figures = _keys(count, kind), {}
    for name in ("put", "try_add", "increment"):
        written: list[int] = []
        queue = fanhub.DeferredQueue(lambda batch, to=written: to.append(len(batch)), period=1e6)  # type: ignore[misc]
        plain = _LockedDict()
        call = getattr(queue if ours else plain, name)
        start = time.perf_counter()
        for key in keys:
            call(key, 1)
        figures[f"{name}_ns"] = (time.perf_counter() - start) * 1e9 / len(keys)
        queue.close()
        assert sum(written) + len(plain.values) == count
    return figures


def _await_acknowledged(worker: fanhub.Worker) -> None:
    while worker.stats()["acknowledged"] < EVENTS:
        time.sleep(0.02)


def _all_if_latest(state: dict[Any, int]) -> list[Any]:
    assert sorted(state.values()) == list(range(EVENTS - DEVICES, EVENTS))
    return list(range(EVENTS))


def _pipe(url: str, fill: Callable[[], None]) -> list[Any]:
    state: dict[Any, fanhub.Event] = {}
    with fanhub.Hub(url) as hub, fanhub.DeferredQueue(state.update, period=0.1) as queue:
        worker = hub.pipe(queue, group="g")
        fill()
        _await_acknowledged(worker)
    return _all_if_latest({key: event["Id"] for key, event in state.items()})


def _consume(url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []
    with fanhub.Hub(url) as hub:
        worker = hub.consume(lambda event: seen.append(event["Id"]), group="g")
        fill()
        _await_acknowledged(worker)
    return seen


def _redis_py(merge: bool, url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []
    state: dict[Any, Any] = {}

    def handler(fields: dict[bytes, bytes]) -> None:
        seen.append(fields[b"Id"])

    client: Any = redis.Redis.from_url(url, protocol=2)
    client.xgroup_create("DeviceData", "g", mkstream=True)
    fill()
    count = 0
    while count < EVENTS:
        for _, entries in client.xreadgroup("g", "c", {"DeviceData": ">"}, count=1000, block=1000):
            for _, fields in entries:
                if merge:
                    state[fields[b"DeviceId"], fields[b"Name"]] = fields
                else:
                    handler(fields)
            count += client.xack("DeviceData", "g", *(entry[0] for entry in entries))
    return _all_if_latest({key: int(row[b"Id"]) for key, row in state.items()}) if merge else seen


def _faststream(url: str, fill: Callable[[], None]) -> list[Any]:
    seen: list[Any] = []
    broker = RedisBroker(url, logger=None)  # type: ignore[arg-type]
    source = StreamSub("DeviceData", group="g", consumer="c", batch=True, max_records=1000)

    @broker.subscriber(stream=source)
    async def handler(records: list[dict[str, Any]]) -> None:
        seen.extend(record["Id"] for record in records)

    async def main() -> None:
        await broker.start()
        fill()
        while len(seen) < EVENTS:
            await asyncio.sleep(0.02)
        await broker.stop()

    asyncio.run(main())
    return seen


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    sides = {"fanhub": True, "dict and lock": False}
    for count, kind in ((1000, "str"), (1000, "int"), (1000, "tuple"), (5_000_000, "str")):
        yield (
            f"queue/{count}-{kind}",
            {name: functools.partial(_calls, ours, count, kind) for name, ours in sides.items()},
        )
    consumers: dict[str, calls.Consumer] = {
        "pipe": _pipe,
        "redis-py merge": functools.partial(_redis_py, True),
        "consume": _consume,
        "redis-py handler": functools.partial(_redis_py, False),
        "faststream batch": _faststream,
    }
    yield (
        "queue/groups",
        {n: functools.partial(calls.measure, each) for n, each in consumers.items()},
    )
