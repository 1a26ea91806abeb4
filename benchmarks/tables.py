"""History to pandas, subscriptions as tables, replay and the chart, beside redis-py with hiredis.

Each history is read in a new process, so that its peak memory is its own.
"""

import contextlib
import functools
import gc
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import fanhub
import orjson
import pandas
import polars
import pyarrow
import redis
from jupyter_client.manager import start_new_kernel

from benchmarks import rig
from benchmarks.rig import Figures

DEVICES = 100
PAGE = 10_000

_FILL = """for n = tonumber(ARGV[1]), ARGV[2] - 1 do
  redis.call('XADD', KEYS[1], '*', 'Id', n, 'DeviceId', n % 100, 'Name', 'temperature',
    'Value', string.format('%.2f', 20 + n % 700 / 100),
    'Timestamp', string.format('%d', 1800000000000 + n))
end"""
_TYPES = {"Id": "int64", "DeviceId": "int64", "Value": "float64", "Timestamp": "int64"}


@functools.lru_cache(maxsize=1)
def _filled(entries: int, phases: int) -> int:
    """The port of a Redis with so many records, flat or nested. It lasts until the next."""
    rig.kept.close()
    port = rig.kept.enter_context(rig.redis_server())
    client: Any = redis.Redis(port=port)
    for first in range(0, entries, PAGE):
        numbers = range(first, min(entries, first + PAGE))
        if not phases:
            client.eval(_FILL, 1, "DeviceData", numbers.start, numbers.stop)
            continue
        with client.pipeline(transaction=False) as pipeline:
            for number in numbers:
                pipeline.xadd("DeviceData", rig.nested(rig.reading(number, DEVICES), phases))
            pipeline.execute()
    return port


def frame_of(entries: list[tuple[str, dict[str, str]]]) -> Any:
    frame = pandas.DataFrame([fields for _, fields in entries]).astype(_TYPES)
    frame["id"] = [entry_id for entry_id, _ in entries]
    frame["time"] = pandas.to_datetime(frame["Timestamp"], unit="ms", utc=True)
    return frame


def pages(client: Any) -> Iterator[list[Any]]:
    start = "-"
    while page := client.xrange("DeviceData", start, count=PAGE):
        yield page
        start = f"({page[-1][0]}"


def _normalized(client: Any) -> Any:
    entries = list(itertools.chain.from_iterable(pages(client)))
    frame = pandas.json_normalize([orjson.loads(fields["body"]) for _, fields in entries])
    ids = [entry_id for entry_id, _ in entries]
    return frame.assign(id=ids, time=pandas.to_datetime(frame["Timestamp"], unit="ms", utc=True))


def _by_polars(client: Any) -> Any:
    """`read_ndjson` is over twice as fast as `str.json_decode`. The result stays in Polars."""
    entries = list(itertools.chain.from_iterable(pages(client)))
    frame = polars.read_ndjson("\n".join([fields["body"] for _, fields in entries]).encode())
    while structs := [name for name, kind in frame.schema.items() if kind == polars.Struct]:
        frame = frame.unnest(structs, separator=".")
    ids = polars.Series([entry_id for entry_id, _ in entries])
    return frame.with_columns(id=ids, time=polars.from_epoch("Timestamp", "ms"))


def _read(way: str, url: str) -> Callable[[], Any]:
    client: Any = redis.Redis.from_url(url, protocol=2, decode_responses=True)
    if way == "redis-py":
        return lambda: frame_of(list(itertools.chain.from_iterable(pages(client))))
    if way == "redis-py paged":
        return lambda: pandas.concat(map(frame_of, pages(client)), ignore_index=True)
    if way in ("json_normalize", "polars"):
        return functools.partial(_by_polars if way == "polars" else _normalized, client)
    hub = fanhub.connect(url)
    if way == "sub.table":

        def gather() -> Any:
            with hub.subscribe(fanhub.ALL, since="0") as events:
                return events.table(60).to_pandas()

        return gather
    if way == "ArrowDtype":
        return lambda: hub.history().to_pandas(types_mapper=pandas.ArrowDtype)
    return lambda: hub.history().to_pandas()


def _child(way: str, url: str, entries: int) -> None:
    # What the libraries load on first use is no part of reading.
    pyarrow.table({"a": ["b"]}).to_pandas()
    polars.read_ndjson(b'{"a":1}')
    read = _read(way, url)
    # The collector would take a third of the peer's time, for nothing.
    gc.disable()
    before, start, cpu = rig.peak_mib(), time.perf_counter(), time.process_time()
    frame = read()
    figures = {
        "us_per_entry": (time.perf_counter() - start) * 1e6 / entries,
        "cpu_us_per_entry": (time.process_time() - cpu) * 1e6 / entries,
        "peak_added_mib": rig.peak_mib() - before,
    }
    assert frame["Id"].to_list() == list(range(entries))
    last = rig.reading(entries - 1, DEVICES)
    if "Value" in frame.columns:
        assert frame["Value"].iloc[-1] == float(last["Value"])
    else:
        phase = json.loads(rig.nested(last, 1)["body"])["phase_0"]
        assert frame["phase_0.energy.voltage"].to_list()[-1] == phase["energy"]["voltage"]
    print(json.dumps(figures))


def _history(way: str, entries: int, phases: int = 0) -> Figures:
    command = [sys.executable, "-m", __name__, way, rig.url_of(_filled(entries, phases)), entries]
    with rig.process(command, rig.MEASURED_CORE, stdout=subprocess.PIPE, cwd=rig.ROOT) as child:
        return dict(json.loads(child.communicate()[0]))


def _replay(ours: bool) -> Figures:
    rows = 200_000
    frame = pandas.DataFrame([rig.reading(number, DEVICES) for number in range(rows)]).astype(
        _TYPES
    )
    with (
        _pinned(),
        rig.redis_server() as port,
        fanhub.Hub(rig.url_of(port), stream="unused") as hub,
    ):
        client: Any = redis.Redis(port=port)
        start = time.perf_counter()
        if ours:
            hub.replay(frame, speed=None, stream="out").wait()
        else:
            for first in range(0, rows, PAGE):
                pipeline = client.pipeline(transaction=False)
                for record in frame[first : first + PAGE].to_dict("records"):
                    pipeline.xadd("out", record)
                pipeline.execute()
        seconds = time.perf_counter() - start
        assert client.xlen("out") == rows
    return {"rows_per_s": rows / seconds}


@contextlib.contextmanager
def _pinned() -> Iterator[None]:
    """What starts meanwhile stays on the measured core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {rig.MEASURED_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _feed(port: int, seconds: int, devices: int, at_once: int) -> None:
    """100,000 records a second, in even steps."""
    records = (rig.reading(number, devices) for number in range(at_once * devices))
    template = [rig.xadd(record | {"Timestamp": "T" * 13}) for record in records]
    steps = [
        b"".join(template[first : first + at_once]) for first in range(0, len(template), at_once)
    ]
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"CLIENT REPLY OFF\r\n")
        start = time.monotonic()
        for step in range(seconds * 100_000 // at_once):
            time.sleep(max(0, start + step * at_once / 100_000 - time.monotonic()))
            link.sendall(steps[step % len(steps)].replace(b"T" * 13, b"%d" % (time.time() * 1000)))
        link.sendall(b"CLIENT REPLY ON\r\n")
        link.recv(16)


def _chart(devices: int, at_once: int) -> Figures:
    """The whole kernel's CPU, with the frames going out to a client."""
    seconds = 6
    with rig.redis_server() as port, contextlib.ExitStack() as stack:
        with _pinned():
            manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
        stack.callback(manager.shutdown_kernel, now=True)
        stack.callback(client.stop_channels)

        def evaluate(code: str, expression: str = "0") -> str:
            reply = client.execute(
                code, user_expressions={"it": expression}, reply=True, timeout=60
            )
            return str(reply["content"]["user_expressions"]["it"]["data"]["text/plain"])

        setup = f"import fanhub, os\nhub = fanhub.connect({rig.url_of(port)!r})\n"
        # So short a span is full, and every line as long as it gets, for most of the time.
        pid = int(evaluate(setup + "chart = hub.live(span=2)", "os.getpid()"))
        start, cpu = time.perf_counter(), rig.cpu_seconds(pid)
        _feed(port, seconds, devices, at_once)
        elapsed = time.perf_counter() - start
        share = (rig.cpu_seconds(pid) - cpu) / elapsed
        state = "hub.stats()['entries'], hub.stats()['gaps'], len(chart.widget.frame['lines'])"
        expected = str((seconds * 100_000, 0, devices))
        assert evaluate("import time; time.sleep(0.2)", f"({state})") == expected
    return {"percent_of_core": 100 * share, "records_per_s": seconds * 100_000 / elapsed}


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    ours, peers = ["history", "ArrowDtype"], ["redis-py", "redis-py paged"]
    sizes = {
        "1k": (1000, [*ours, *peers]),
        "1m": (1_000_000, [*ours, "sub.table", *peers]),
        "10m": (10_000_000, ours),
    }
    for name, (entries, ways) in sizes.items():
        yield f"tables/history-{name}", {w: functools.partial(_history, w, entries) for w in ways}
    for name, size in {"200": (200_000, 1), "2k": (40_000, 15)}.items():
        ways = ["history", "sub.table", "json_normalize", "polars"]
        yield f"tables/nested-{name}", {w: functools.partial(_history, w, *size) for w in ways}
    sides = {"replay": True, "redis-py": False}
    yield "tables/replay", {name: functools.partial(_replay, own) for name, own in sides.items()}
    feeds = {"10 lines": (10, 100), "100 lines": (100, 100), "trickle": (10, 10)}
    yield "tables/chart", {name: functools.partial(_chart, *feed) for name, feed in feeds.items()}


if __name__ == "__main__":
    _child(sys.argv[1], sys.argv[2], int(sys.argv[3]))
