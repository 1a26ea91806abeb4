"""Questions and the archive, on 10,000,000 entries of 2,000 devices that report in random order.

Each job runs in a new process, so that its peak memory is its own. It may use every core.
"""

import contextlib
import functools
import gc
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import fanhub
import pandas
import pyarrow.compute
import pyarrow.fs
import pyarrow.parquet
import redis

from benchmarks import rig, tables
from benchmarks.rig import Figures

_FILL = """local names = {'temperature', 'speed', 'humidity'}
math.randomseed(tonumber(ARGV[1]))
for n = tonumber(ARGV[1]), ARGV[2] - 1 do
  local ms = 1790000000000 + math.floor(n / 2)
  redis.call('XADD', KEYS[1], string.format('%d-*', ms), 'Id', n, 'DeviceId', math.random(2000),
    'Name', names[math.random(3)], 'Value', string.format('%.2f', 20 + math.random(700) / 100),
    'Timestamp', string.format('%d', ms - math.random(20)))
end"""


@functools.lru_cache(maxsize=1)
def _filled(entries: int) -> tuple[str, str]:
    """A Redis with so many records, and their archive. They last until the next."""
    rig.kept.close()
    url = rig.url_of(rig.kept.enter_context(rig.redis_server()))
    client: Any = redis.Redis.from_url(url)
    for first in range(0, entries, tables.PAGE):
        client.eval(_FILL, 1, "DeviceData", first, first + tables.PAGE)
    folder = rig.kept.enter_context(tempfile.TemporaryDirectory())
    with fanhub.Hub(url, archive=folder) as hub:
        hub.archiver().flush()
    return url, folder


def _by_pandas(url: str) -> Any:
    client = redis.Redis.from_url(url, protocol=2, decode_responses=True)
    frame = pandas.concat(map(tables.frame_of, tables.pages(client)), ignore_index=True)
    return frame.groupby(["DeviceId", frame.time.dt.floor("1min"), "Name"]).Value.mean().unstack()


def _archive(url: str, stack: contextlib.ExitStack) -> Callable[[], Figures]:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    hub = stack.enter_context(fanhub.connect(url, archive=folder))
    client = redis.Redis.from_url(url)

    def copy() -> Figures:
        archiver = hub.archiver()
        archiver.flush()
        if archiver.stats()["entries"] != client.xlen("DeviceData"):
            raise RuntimeError("the archive does not have every entry")
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.parquet"))
        in_redis: Any = client.memory_usage("DeviceData", samples=0)
        return {"percent_of_redis": 100 * size / in_redis}

    return copy


def _child(job: str, url: str, folder: str) -> None:
    # What the libraries load on first use is no part of a job.
    pyarrow.table({"a": ["b"]}).to_pandas()
    database = duckdb.connect()
    live, past = fanhub.connect(url), fanhub.connect("memory://", archive=folder)
    device = f"from '{folder}/**/*.parquet' where topic = '7' order by time"
    with contextlib.ExitStack() as stack:
        jobs: dict[str, Callable[[], Any]] = {
            "device: Redis": lambda: live.history(7),
            "device: archive": lambda: past.history(7),
            "device: DuckDB": lambda: database.sql(device).to_arrow_table(),
            "all: Redis": live.history,
            "all: archive": past.history,
            "series: pandas": lambda: _by_pandas(url),
            "series: Redis": live.series,
            "series: archive": past.series,
            "current: Redis": live.current,
            "last: Redis": lambda: live.history(7, last=100),
            "last: archive": lambda: past.history(7, last=100),
            "archiving": _archive(url, stack),
        }
        gc.disable()
        before, start, cpu = rig.peak_mib(), time.perf_counter(), time.process_time()
        result = jobs[job]()
        figures = {
            "ms": (time.perf_counter() - start) * 1e3,
            "cpu_ms": (time.process_time() - cpu) * 1e3,
            "peak_added_mib": rig.peak_mib() - before,
        }
    print(json.dumps(figures | (result if isinstance(result, dict) else {"rows": len(result)})))


def _measure(job: str, entries: int) -> Figures:
    command = [sys.executable, "-m", __name__, job, *_filled(entries)]
    with rig.process(
        command, ",".join(map(str, rig.CORES)), stdout=subprocess.PIPE, cwd=rig.ROOT
    ) as child:
        return dict(json.loads(child.communicate()[0]))


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    groups = {
        "device": ["device: Redis", "device: archive", "device: DuckDB"],
        "all": ["all: Redis", "all: archive", "archiving"],
        "last": ["last: Redis", "last: archive"],
        "series": ["series: pandas", "series: Redis", "series: archive", "current: Redis"],
    }
    for size, entries in (("1M", 1_000_000), ("10M", 10_000_000)):
        for name, jobs in groups.items():
            yield (
                f"questions/{size}-{name}",
                {job: functools.partial(_measure, job, entries) for job in jobs},
            )


if __name__ == "__main__":
    _child(*sys.argv[1:])
