"""The dashboard in Chromium, with 10,000 devices. The browser has the measured core."""

import contextlib
import functools
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator

from playwright.sync_api import sync_playwright

from benchmarks import rig
from benchmarks.rig import Figures

DEVICES = 10_000
NAMES = ("temperature", "humidity", "pressure")
SECONDS = 5
# Gives the milliseconds between frames, over that many seconds of scrolling at that speed.
FRAMES = """async ([seconds, pixels]) => {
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


def _measure(rate: int, pixels: int) -> Figures:
    retained = DEVICES * len(NAMES)
    with contextlib.ExitStack() as stack:
        redis, port = stack.enter_context(rig.redis_server()), rig.free_port()
        rig.send_commands(redis, b"".join(map(_reading, range(retained))))
        serve = [sys.executable, "-m", "fanhub", "serve", "--retain", "Name", "--port", port]
        stack.enter_context(
            rig.server([*serve, "--redis", rig.url_of(redis)], port, rig.OTHER_CORE)
        )
        last = rig.xadd({"DeviceId": "last", "Name": NAMES[0], "Value": 1})
        entries = [*map(_reading, range(retained, retained + rate * SECONDS)), last]
        feed = rig.Load(stack, (redis, port), [], stride=1, end=0, rate=rate, entries=entries)

        os.sched_setaffinity(0, {rig.MEASURED_CORE})
        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = stack.enter_context(browser).new_page(locale="en-US")

        def wait_for_devices(count: int) -> float:
            start = time.perf_counter()
            while page.text_content("#devices b") != f"{count:,}":
                if time.perf_counter() - start > 60:
                    raise RuntimeError("the page does not show every device")
                time.sleep(0.05)
            return time.perf_counter() - start

        page.goto(f"http://127.0.0.1:{port}/")
        loaded = wait_for_devices(DEVICES)
        time.sleep(1)
        feed.start()
        frames = page.evaluate(FRAMES, [SECONDS, pixels])
        feed.figures()
        behind = wait_for_devices(DEVICES + 1)
        page.request_gc()
        heap = page.context.new_cdp_session(page).send("Runtime.getHeapUsage")["usedSize"]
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
    for rate in (10_000, 50_000):
        speeds = {"still": 0, "scrolling": 20}
        yield (
            f"dashboard/{rate}",
            {name: functools.partial(_measure, rate, pixels) for name, pixels in speeds.items()},
        )
