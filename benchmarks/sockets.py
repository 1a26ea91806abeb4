"""From Redis to WebSockets: fanhub's servers beside their peers."""

import contextlib
import dataclasses
import functools
import http.client
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator

from benchmarks import rig
from benchmarks.rig import Figures, Record


@dataclasses.dataclass(frozen=True)
class Workload:
    sockets: int
    topics: int
    devices: int
    entries: int
    rate: int = 0
    """Entries a second; with 0 they are added all at once."""
    shape: Callable[[Record], Record] = dict

    @functools.cached_property
    def commands(self) -> list[bytes]:
        return [rig.xadd(self.shape(rig.reading(n, self.devices))) for n in range(self.entries)]


def _with_value(value: str) -> Callable[[Record], Record]:
    return lambda record: record | {"Value": value}


def _wide(record: Record) -> Record:
    return {f"sensor_{n}": f"{n}.5" for n in range(25)} | dict(reversed(record.items()))


WORKLOADS = {
    "hot": Workload(500, 1, 1, 4000),
    "fleet": Workload(1000, 100, 100, 100_000),
    "firehose": Workload(100, 100, 10_000, 400_000),
    "surge": Workload(1000, 10, 10, 300_000, rate=100_000),
    "busy": Workload(1000, 100, 100, 30_000, rate=10_000),
    "calm": Workload(100, 100, 100, 3000, rate=1000),
    "idle": Workload(10_000, 10_000, 10_000, 10_000),
    "topics": Workload(5000, 5000, 5000, 300_000),
    "large": Workload(200, 100, 100, 20_000, shape=_with_value("0123456789" * 400)),
    "quoted": Workload(200, 100, 100, 50_000, shape=_with_value(json.dumps({"k": ["v"] * 100}))),
    "chinese": Workload(200, 100, 100, 100_000, shape=_with_value("室内温度传感器" * 5)),
    "wide": Workload(200, 100, 100, 50_000, shape=_wide),
    "json": Workload(200, 100, 100, 200_000, shape=lambda record: {"body": _compact(record)}),
}
# The others would keep a Python server busy for minutes, and show nothing new.
APP_WORKLOADS = ("hot", "fleet", "calm", "idle")

Command = Callable[[str, int], list[object]]


def _compact(record: Record) -> str:
    return json.dumps(record, separators=(",", ":"))


def _fanhub(url: str, port: int) -> list[object]:
    return [sys.executable, "-m", "fanhub", "serve", "--redis", url, "--port", port]


def _bun(batch: int) -> Command:
    return lambda url, port: ["bun", "benchmarks/peers/bun.js", url, port, batch]


def _uvicorn(module: str, ws: str = "auto", detach: int = 0) -> Command:
    return lambda url, port: [
        *("env", f"REDIS_URL={url}", f"DETACH={detach}", sys.executable, "-m", "uvicorn"),
        *(f"benchmarks.{module}:app", "--port", port, "--ws", ws, "--log-level", "error"),
    ]


APPS = {
    "handover": _uvicorn("app", "fanhub.uvicorn:protocol"),
    "detached": _uvicorn("app", "fanhub.uvicorn:protocol", detach=1),
    "asgi-sends": _uvicorn("app"),
    "plain-fastapi": _uvicorn("peers.plain_fastapi"),
}


@contextlib.contextmanager
def _loaded(command: Command, workload: Workload) -> Iterator[tuple[rig.Load, int, int, float]]:
    """Yields the load, ready to start; the server's port and process id; and its KiB per socket."""
    with contextlib.ExitStack() as stack:
        redis, port = stack.enter_context(rig.redis_server()), rig.free_port()
        pid = stack.enter_context(
            rig.server(command(rig.url_of(redis), port), port, rig.MEASURED_CORE)
        )
        time.sleep(0.3)
        before = rig.resident_kib(pid)
        topics = [number % workload.topics for number in range(workload.sockets)]
        load = rig.Load(
            stack,
            (redis, port),
            [(f"/ws/data/{topic}", topic) for topic in topics],
            stride=workload.devices,
            end=workload.entries,
            rate=workload.rate,
            entries=workload.commands,
        )
        time.sleep(0.3)
        yield load, port, pid, (rig.resident_kib(pid) - before) / workload.sockets


def _measure(command: Command, workload: Workload) -> Figures:
    with _loaded(command, workload) as (load, _, pid, kib):
        before = rig.cpu_seconds(pid)
        load.start()
        figures = load.figures()
        nanoseconds = (rig.cpu_seconds(pid) - before) * 1e9
    return {
        "ns_per_delivery": nanoseconds / figures.pop("deliveries"),
        "ns_per_entry": nanoseconds / workload.entries,
        "kib_per_socket": kib,
    } | (figures if workload.rate else {})


def _http_latency(command: Command, workload: Workload) -> Figures:
    def ask(times: list[float]) -> None:
        time.sleep(0.005)
        start = time.perf_counter()
        connection.request("GET", "/ping")
        connection.getresponse().read()
        times.append((time.perf_counter() - start) * 1000)

    quiet: list[float] = []
    busy: list[float] = []
    with (
        _loaded(command, workload) as (load, port, _, _),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        for _ in range(100):
            ask(quiet)
        load.start()
        while load.running():
            ask(busy)
        load.figures()
    return {"quiet_p50_ms": statistics.median(quiet), "busy_p50_ms": statistics.median(busy)}


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    def group(servers: dict[str, Command], workload: Workload) -> dict[str, Callable[[], Figures]]:
        return {name: functools.partial(_measure, each, workload) for name, each in servers.items()}

    native: dict[str, Command] = {"fanhub": _fanhub}
    peers = {"bun-1000": _bun(1000), "bun-10000": _bun(10_000)} if shutil.which("bun") else {}
    if not peers:
        print("bun is not on PATH, so its rows are missing", file=sys.stderr)
    for name, workload in WORKLOADS.items():
        yield f"sockets/{name}", group(native | peers, workload)
    for name in APP_WORKLOADS:
        yield f"app/{name}", group(native | APPS, WORKLOADS[name])
    steady = Workload(1000, 100, 100, 15_000, rate=5000)
    yield "app/http", {n: functools.partial(_http_latency, app, steady) for n, app in APPS.items()}
