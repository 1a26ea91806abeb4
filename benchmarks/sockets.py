"""From Redis to sockets: fanhub's servers beside their peers."""

import contextlib
import dataclasses
import functools
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import trustme

from benchmarks import rig
from benchmarks.rig import Figures, Record, Watcher


@dataclasses.dataclass(frozen=True)
class Workload:
    sockets: int
    topics: int
    devices: int
    entries: int
    rate: int = 0
    """Entries a second; with 0 they are added all at once."""
    shape: Callable[[Record], Record] = dict
    width: int = 1
    """Topics a socket."""
    topic: Callable[[int], str] = str

    @functools.cached_property
    def commands(self) -> list[bytes]:
        readings = (rig.reading(number, self.devices) for number in range(self.entries))
        named = (each | {"DeviceId": self.topic(each["DeviceId"])} for each in readings)
        return [rig.xadd(self.shape(each)) for each in named]

    def topics_of_sockets(self) -> Iterator[tuple[int, list[str]]]:
        """Each socket's first device, and its topics."""
        for number in range(self.sockets):
            first = number * self.width % self.topics
            yield first, [self.topic(device) for device in range(first, first + self.width)]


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
    "quiet": Workload(100, 100, 100, 200, rate=50),
    "idle": Workload(10_000, 10_000, 10_000, 10_000),
    "topics": Workload(5000, 5000, 5000, 300_000),
    "large": Workload(200, 100, 100, 20_000, shape=_with_value("0123456789" * 400)),
    "quoted": Workload(200, 100, 100, 50_000, shape=_with_value(json.dumps({"k": ["v"] * 100}))),
    "chinese": Workload(200, 100, 100, 100_000, shape=_with_value("室内温度传感器" * 5)),
    "wide": Workload(200, 100, 100, 50_000, shape=_wide),
    "json": Workload(200, 100, 100, 200_000, shape=lambda record: {"body": rig.compact(record)}),
    "nested-200": Workload(200, 100, 100, 200_000, shape=functools.partial(rig.nested, phases=1)),
    "nested-2k": Workload(200, 100, 100, 40_000, shape=functools.partial(rig.nested, phases=15)),
}
# The others would keep a Python server busy for minutes, and show nothing new.
APP_WORKLOADS = ("hot", "fleet", "calm", "idle")

# Each socket watches the 100 devices of one of 10 plants.
PLANTS = Workload(200, 1000, 1000, 100_000, width=100, topic=lambda n: f"plant{n // 100}/{n % 100}")

Command = Callable[[str, int], list[object]]
Group = dict[str, Callable[[], Figures]]


def _bare(first: int, topics: list[str]) -> Watcher:
    return Watcher(f"/ws/data/{topics[0]}", first)


def _ws(first: int, topics: list[str]) -> Watcher:
    return Watcher("/ws", first, len(topics), len(topics), [{"op": "subscribe", "topics": topics}])


def _ws_prefix(first: int, topics: list[str]) -> Watcher:
    request = {"op": "subscribe", "prefix": topics[0].rpartition("/")[0] + "/"}
    return Watcher("/ws", first, len(topics), 1, [request])


def _sse(first: int, topics: list[str]) -> Watcher:
    return Watcher("/sse?" + urlencode({"topic": topics}, doseq=True), first, len(topics))


def _mounted(first: int, topics: list[str]) -> Watcher:
    return Watcher(f"/live/ws/data/{topics[0]}", first)


def _throttled(plain: Callable[[int, list[str]], Watcher]) -> Callable[[int, list[str]], Watcher]:
    def watcher(first: int, topics: list[str]) -> Watcher:
        each: Any = plain(first, topics)
        requests = [request | {"throttle": 0.1} for request in each.requests]
        return Watcher(f"{each.path}?throttle=0.1", first, each.width, each.answers, requests)

    return watcher


def _channels(first: int, topics: list[str]) -> Watcher:
    subscribes = ({"id": n, "subscribe": {"channel": topic}} for n, topic in enumerate(topics, 2))
    requests = [{"id": 1, "connect": {}}, *subscribes]
    return Watcher("/", first, len(topics), len(topics), requests)


@dataclasses.dataclass(frozen=True)
class Contender:
    command: Command
    watcher: Callable[[int, list[str]], Watcher] = _bare
    tls: bool = False


def _fanhub(watcher: Callable[[int, list[str]], Watcher], tls: bool = False) -> Contender:
    def command(url: str, port: int) -> list[object]:
        options = ["--tls-cert", pem(), "--tls-key", pem()] if tls else []
        return [sys.executable, "-m", "fanhub", "serve", "--redis", url, "--port", port, *options]

    return Contender(command, watcher, tls)


def _bun(batch: int, pause_ms: int = 0) -> Contender:
    program = ["bun", "benchmarks/peers/bun.js"]
    return Contender(lambda url, port: [*program, url, port, batch, pause_ms])


def _centrifuge(delay_ms: int, gogc: int, tls: bool) -> Contender:
    def command(url: str, port: int) -> list[object]:
        options = ["-delay", f"{delay_ms}ms", "-pem", pem() if tls else ""]
        return ["env", f"GOGC={gogc}", _built_centrifuge(), "-redis", url, "-port", port, *options]

    return Contender(command, _channels, tls)


@functools.cache
def _built_centrifuge() -> Path:
    program = rig.ROOT / "build/centrifuge"
    source = rig.ROOT / "benchmarks/peers/centrifuge"
    subprocess.run(["go", "build", "-o", program], cwd=source, check=True)
    return program


@functools.cache
def pem() -> Path:
    path = rig.ROOT / "build/benchmark.pem"
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(path)
    return path


def _uvicorn(module: str, ws: str = "auto", detach: int = 0) -> Contender:
    return Contender(
        lambda url, port: [
            *("env", f"REDIS_URL={url}", f"DETACH={detach}", sys.executable, "-m", "uvicorn"),
            *(f"benchmarks.{module}:app", "--port", port, "--ws", ws, "--log-level", "error"),
        ]
    )


APPS = {
    "handover": _uvicorn("app", "fanhub.uvicorn:protocol"),
    "detached": _uvicorn("app", "fanhub.uvicorn:protocol", detach=1),
    "asgi-sends": _uvicorn("app"),
    "plain-fastapi": _uvicorn("peers.plain_fastapi"),
}


@contextlib.contextmanager
def _loaded(contender: Contender, workload: Workload) -> Iterator[tuple[rig.Load, int, int, float]]:
    """Yields the load, ready to start; the server's port and process id; and its KiB per socket."""
    with contextlib.ExitStack() as stack:
        redis, port = stack.enter_context(rig.redis_server()), rig.free_port()
        pid = stack.enter_context(
            rig.server(contender.command(rig.url_of(redis), port), port, rig.MEASURED_CORE)
        )
        time.sleep(0.3)
        before = rig.resident_kib(pid)
        load = rig.Load(
            stack,
            (redis, port),
            [contender.watcher(*each) for each in workload.topics_of_sockets()],
            stride=workload.devices,
            end=workload.entries,
            rate=workload.rate,
            entries=workload.commands,
            tls=contender.tls,
        )
        time.sleep(0.3)
        yield load, port, pid, (rig.resident_kib(pid) - before) / workload.sockets


def _measure(contender: Contender, workload: Workload) -> Figures:
    with _loaded(contender, workload) as (load, _, pid, kib):
        before = rig.cpu_seconds(pid)
        load.start()
        figures = load.figures()
        nanoseconds = (rig.cpu_seconds(pid) - before) * 1e9
    return {
        "ns_per_delivery": nanoseconds / figures.pop("deliveries"),
        "ns_per_entry": nanoseconds / workload.entries,
        "kib_per_socket": kib,
    } | (figures if workload.rate else {})


def _http_latency(contender: Contender, workload: Workload) -> Figures:
    def ask(times: list[float]) -> None:
        time.sleep(0.005)
        start = time.perf_counter()
        connection.request("GET", "/ping")
        connection.getresponse().read()
        times.append((time.perf_counter() - start) * 1000)

    quiet: list[float] = []
    busy: list[float] = []
    with (
        _loaded(contender, workload) as (load, port, _, _),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        for _ in range(100):
            ask(quiet)
        load.start()
        while load.running():
            ask(busy)
        load.figures()
    return {"quiet_p50_ms": statistics.median(quiet), "busy_p50_ms": statistics.median(busy)}


@functools.cache
def _installed(program: str) -> bool:
    if not (found := shutil.which(program)):
        print(f"{program} is not on PATH, so its peer's rows are missing", file=sys.stderr)
    return bool(found)


def handshake_peers() -> dict[str, Command]:
    peers = [("bun", "bun", _bun(1000)), ("centrifuge", "go", _centrifuge(1, 100, tls=False))]
    return {name: peer.command for name, tool, peer in peers if _installed(tool)}


def benchmarks() -> Iterator[tuple[str, Group]]:
    def group(servers: dict[str, Contender], workload: Workload) -> Group:
        return {name: functools.partial(_measure, each, workload) for name, each in servers.items()}

    def centrifuge(tls: bool = False) -> dict[str, Contender]:
        """Tuned for latency and memory, and for CPU."""
        tunings = ((1, 100), (100, 400)) if has_go else ()
        return {f"centrifuge-{ms}ms": _centrifuge(ms, gogc, tls) for ms, gogc in tunings}

    has_go = _installed("go")
    native = {"fanhub": _fanhub(_bare)}
    bun = {"bun-1000": _bun(1000), "bun-10000": _bun(10_000)} if _installed("bun") else {}
    for name, workload in WORKLOADS.items():
        pausing = {"bun, 5 ms": _bun(10_000, 5)} if bun and workload.rate else {}
        yield f"sockets/{name}", group(native | bun | pausing, workload)

    routes = {"/ws/data": _fanhub(_bare), "/ws": _fanhub(_ws), "/sse": _fanhub(_sse)}
    for name in ("hot", "fleet", "busy", "idle"):
        yield f"routes/{name}", group(routes | centrifuge(), WORKLOADS[name])
    throttled = {"/ws/data": _fanhub(_throttled(_bare)), "/ws": _fanhub(_throttled(_ws))}
    yield "routes/throttled", group(throttled | centrifuge(), WORKLOADS["busy"])
    lists = {"/ws": _fanhub(_ws), "/ws prefix": _fanhub(_ws_prefix), "/sse": _fanhub(_sse)}
    yield "routes/plants", group(lists | centrifuge(), PLANTS)
    secure = {"/ws/data": _fanhub(_bare, tls=True), "/ws": _fanhub(_ws, tls=True)}
    for name in ("hot", "fleet"):
        yield f"tls/{name}", group(secure | centrifuge(tls=True), WORKLOADS[name])

    mounted = {"mounted": dataclasses.replace(APPS["handover"], watcher=_mounted)}
    for name in APP_WORKLOADS:
        yield f"app/{name}", group(native | APPS | mounted, WORKLOADS[name])
    streams = {"/sse": _fanhub(_sse)} | {
        name: dataclasses.replace(APPS[app], watcher=_sse)
        for name, app in (("hub.sse", "handover"), ("plain-fastapi", "plain-fastapi"))
    }
    for name in ("hot", "fleet", "calm"):
        yield f"app/sse-{name}", group(streams, WORKLOADS[name])
    steady = Workload(1000, 100, 100, 15_000, rate=5000)
    yield "app/http", {n: functools.partial(_http_latency, app, steady) for n, app in APPS.items()}
