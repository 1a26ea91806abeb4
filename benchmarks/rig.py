"""Processes, cores and measurements. What is measured has one core; Redis and the load share
another."""

import atexit
import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hiredis

ROOT = Path(__file__).parent.parent
CORES = sorted(os.sched_getaffinity(0))
MEASURED_CORE, OTHER_CORE = CORES[0], CORES[-1]

kept = contextlib.ExitStack()
"""What several benchmarks share, until one closes this to make room for its own."""
atexit.register(kept.close)

Figures = dict[str, float]
Record = dict[str, Any]


def reading(number: int, devices: int) -> Record:
    return {
        "Id": number,
        "DeviceId": number % devices,
        "Name": "temperature",
        "Value": f"{20 + number % 700 / 100:.2f}",
        "Timestamp": 1_800_000_000_000 + number,
    }


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def nested(record: Record, phases: int) -> Record:
    """A meter's report in one JSON field: about 200 bytes with 1 phase, and 2 KB with 15."""
    number = record["Id"]
    energy = {"power": 40 + number % 300, "voltage": 228 + number % 70 / 4, "factor": 0.97}
    energy["current"] = (1 + number % 999) / 100
    phase = {"state": "running", "energy": energy, "temperature": 20 + number % 700 / 8}
    own = {name: record[name] for name in ("Id", "DeviceId", "Timestamp")}
    report = {f"phase_{n}": phase | {"alarm": False} for n in range(phases)}
    return {"body": compact(own | {"site": "plant-north"} | report)}


def xadd(record: Record, entry_id: str = "*", stream: str = "DeviceData") -> bytes:
    words: Any = (
        "XADD",
        stream,
        entry_id,
        *(word for pair in record.items() for word in pair),
    )
    return bytes(hiredis.pack_command(words))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def process(
    command: Sequence[object], core: int | str, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    words = ["taskset", "-c", str(core), *map(str, command)]
    with subprocess.Popen(words, text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def server(command: Sequence[object], port: int, core: int) -> Iterator[int]:
    """Yields its process id once it listens."""
    with (
        tempfile.TemporaryFile("w+") as log,
        process(command, core, stdout=log, stderr=log, cwd=ROOT) as child,
    ):
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if child.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command[0]} did not start:\n{log.read()}")
            time.sleep(0.02)
        yield child.pid


@contextlib.contextmanager
def redis_server() -> Iterator[int]:
    """Yields its port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
        with server(["redis-server", *options], port, OTHER_CORE):
            yield port


def url_of(redis_port: int) -> str:
    return f"redis://127.0.0.1:{redis_port}"


def send_commands(redis_port: int, commands: bytes) -> None:
    """Has Redis run them in one step, and waits until it has."""
    with socket.create_connection(("127.0.0.1", redis_port)) as link:
        link.sendall(b"CLIENT REPLY OFF\r\nMULTI\r\n")
        link.sendall(commands)
        link.sendall(b"EXEC\r\nCLIENT REPLY ON\r\n")
        link.recv(16)


class Watcher(NamedTuple):
    """One of the load's sockets."""

    path: str
    first: int
    width: int = 1
    answers: int = 0
    requests: Sequence[object] = ()

    def line(self) -> str:
        words = [self.path, self.first, self.width, self.answers, *map(compact, self.requests)]
        return " ".join(map(str, words)) + "\n"


class Load:
    """benchmarks/load.cpp, which describes the arguments."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        ports: tuple[int, int],
        sockets: Iterable[Watcher | tuple[str, int]],
        *,
        stride: int,
        end: int,
        rate: int = 0,
        entries: Iterable[bytes] = (),
        tls: bool = False,
    ) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "sockets").write_text("".join(Watcher(*each).line() for each in sockets))
        (folder / "entries").write_bytes(b"".join(entry + b"\0" for entry in entries))
        command = [ROOT / "build/load", *ports, stride, end, rate, "sockets", "entries"]
        command.append("tls" if tls else "plain")
        self._child = stack.enter_context(
            process(command, OTHER_CORE, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self._line()

    def start(self) -> None:
        print(file=self._child.stdin, flush=True)

    def running(self) -> bool:
        return self._child.poll() is None

    def figures(self) -> Figures:
        return dict(json.loads(self._line()))

    def _line(self) -> str:
        if self._child.stdout and (line := self._child.stdout.readline()):
            return str(line)
        raise RuntimeError("the load's checks failed")


def cpu_seconds(pid: int) -> float:
    """Of all of its threads, in user space and in the kernel."""
    return time.clock_gettime((~pid << 3) | 2)  # The clock that clock_getcpuclockid would give.


def resident_kib(pid: int) -> float:
    pages = Path(f"/proc/{pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE") / 1024


def peak_mib() -> float:
    [line] = (
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    )
    return int(line.split()[1]) / 1024


def report(name: str, runs: int, contenders: dict[str, Callable[[], Figures]]) -> None:
    """Prints each contender's medians. They take turns, so that drift affects all alike."""
    results: dict[str, list[Figures]] = {contender: [] for contender in contenders}
    for _ in range(runs):
        for contender, measure in contenders.items():
            results[contender].append(measure())
    for contender, figures in results.items():
        medians = (
            f"{key}={statistics.median(run[key] for run in figures):,.2f}" for key in figures[0]
        )
        print(f"{name:22} {contender:16}", *medians, flush=True)
