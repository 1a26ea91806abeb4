"""The dashboard in Chromium, with 10,000 devices. The browser has the measured core."""

import contextlib
import functools
import http.client
import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from websockets.sync.client import connect

from benchmarks import rig
from benchmarks.rig import Figures

DEVICES = 10_000
NAMES = ("temperature", "humidity", "pressure")
SECONDS = 5
LONG_STREAM = 1_000_000
FLAGS = (
    *("--headless", "--disable-gpu", "--window-size=1280,800", "--no-first-run", "--disable-sync"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
)
DEVICES_SHOWN = r'document.querySelector("#devices b")?.textContent.replace(/\D/g, "")'
# Gives the milliseconds between frames, over that many seconds of scrolling at that speed.
FRAMES = """async (seconds, pixels) => {
    const times = [await new Promise(requestAnimationFrame)];
    while (times.at(-1) - times[0] < seconds * 1000) {
        scrollBy(0, pixels);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def _reading(number: int) -> bytes:
    name = NAMES[number // DEVICES % len(NAMES)]
    return rig.xadd(rig.reading(number, DEVICES) | {"Name": name})


class _Page:
    """Driven over the DevTools protocol. Playwright would be told of each request, which would
    add to the browser's work."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        port = rig.free_port()
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        flags = [*FLAGS, f"--remote-debugging-port={port}", f"--user-data-dir={folder}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        stack.enter_context(
            rig.server(["chromium", *flags, "about:blank"], port, rig.MEASURED_CORE)
        )
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("PUT", "/json/new")
            address = json.load(connection.getresponse())["webSocketDebuggerUrl"]
        self._socket = stack.enter_context(connect(address, proxy=None))

    def call(self, method: str, **params: object) -> Any:
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        return json.loads(self._socket.recv(timeout=60))["result"]

    def evaluate(self, expression: str) -> Any:
        options = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        return self.call("Runtime.evaluate", **options)["result"].get("value")

    def seconds_until(self, devices: int) -> float:
        """Until the page has at least that many."""
        start = time.perf_counter()
        while int(self.evaluate(DEVICES_SHOWN) or 0) < devices:
            if time.perf_counter() - start > 30:
                raise RuntimeError("the page does not show every device")
            time.sleep(0.05)
        return time.perf_counter() - start


def _serve(stack: contextlib.ExitStack, entries: int) -> tuple[int, int]:
    """The ports of a Redis that has so many entries, and of a server on it."""
    redis, port = stack.enter_context(rig.redis_server()), rig.free_port()
    for numbers in itertools.batched(range(entries), 50_000, strict=False):
        rig.send_commands(redis, b"".join(map(_reading, numbers)))
    serve = [sys.executable, "-m", "fanhub", "serve", "--port", port, "--redis", rig.url_of(redis)]
    stack.enter_context(rig.server(serve, port, rig.OTHER_CORE))
    return redis, port


def _open() -> Figures:
    with contextlib.ExitStack() as stack:
        page, (_, port) = _Page(stack), _serve(stack, LONG_STREAM)
        start = time.perf_counter()
        page.call("Page.navigate", url=f"http://127.0.0.1:{port}/")
        page.seconds_until(1)
        first = time.perf_counter() - start
        return {"first_values_s": first, "all_devices_s": first + page.seconds_until(DEVICES)}


def _measure(rate: int, pixels: int) -> Figures:
    past = DEVICES * len(NAMES)
    with contextlib.ExitStack() as stack:
        page, (redis, port) = _Page(stack), _serve(stack, past)
        last = rig.xadd({"DeviceId": "last", "Name": NAMES[0], "Value": 1})
        entries = [*map(_reading, range(past, past + rate * SECONDS)), last]
        feed = rig.Load(stack, (redis, port), [], stride=1, end=0, rate=rate, entries=entries)

        page.call("Page.navigate", url=f"http://127.0.0.1:{port}/")
        loaded = page.seconds_until(DEVICES)
        time.sleep(1)
        feed.start()
        frames = page.evaluate(f"({FRAMES})({SECONDS}, {pixels})")
        feed.figures()
        behind = page.seconds_until(DEVICES + 1)
        page.call("HeapProfiler.collectGarbage")
        heap = page.call("Runtime.getHeapUsage")["usedSize"]
    return {
        "load_s": loaded,
        "frames_per_s": 1000 / statistics.mean(frames),
        "frame_p99_ms": statistics.quantiles(frames, n=100, method="inclusive")[-1],
        "behind_s": behind,
        "heap_mib": heap / 2**20,
    }


def benchmarks() -> Iterator[tuple[str, dict[str, Callable[[], Figures]]]]:
    if not shutil.which("chromium"):
        print("chromium is not on PATH, so the dashboard's rows are missing", file=sys.stderr)
        return
    yield "dashboard/open", {"fanhub": _open}
    for rate in (10_000, 50_000):
        speeds = {"still": 0, "scrolling": 20}
        yield (
            f"dashboard/{rate}",
            {name: functools.partial(_measure, rate, pixels) for name, pixels in speeds.items()},
        )
