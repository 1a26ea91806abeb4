"""`fanhub demo`: simulated devices, a Redis of their own, and a client that watches one."""

import contextlib
import ctypes
import itertools
import math
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from websockets.sync.client import connect

import fanhub

DEVICES = 5
# Name, mean and swing.
_SENSORS = (("temperature", 21.0, 3.0), ("humidity", 45.0, 10.0))
_PR_SET_PDEATHSIG = 1


def run_demo(port: int, say: Callable[[str], None]) -> None:
    with _private_redis() as url, fanhub.Hub(url, retain="Name", maxlen=100_000) as hub:
        server = hub.listen(port=port)
        address = f"{server.url.replace('http', 'ws', 1)}/ws/data/1"
        say(f"Devices 1 to {DEVICES} are publishing to {url}")
        say(f"Open {server.url}/ in a browser. Ctrl-C stops.")
        say(f"A WebSocket client of {address} gets:")
        with connect(address, proxy=None) as client:
            for readings in _simulate():
                hub.publish_many(readings)
                for _ in _SENSORS:
                    say(f"  {client.recv(timeout=10)!s}")
                time.sleep(0.5)


def _simulate() -> Iterator[list[dict[str, object]]]:
    ids = itertools.count(1)
    while True:
        now = time.time()
        yield [
            {
                "Id": next(ids),
                "DeviceId": device,
                "Name": name,
                "Value": f"{mean + swing * math.sin(now / 10 + device) + random.gauss(0, 0.1):.2f}",
                "Timestamp": int(now * 1000),
            }
            for device in range(1, DEVICES + 1)
            for name, mean, swing in _SENSORS
        ]


@contextlib.contextmanager
def _private_redis() -> Iterator[str]:
    """Yields its URL, which is memory:// if there is no server to run."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        yield "memory://"
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    prctl = ctypes.CDLL(None).prctl
    with (
        tempfile.TemporaryDirectory(prefix="fanhub-demo-") as folder,
        subprocess.Popen(
            [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder],
            stdout=subprocess.PIPE,
            text=True,
            # Out of Ctrl-C's reach, so the hub stops first; and it dies even if we are killed.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        ) as redis,
    ):
        try:
            log = ""
            for line in redis.stdout or ():
                log += line
                if "ready to accept" in line.lower():
                    break
            else:
                raise fanhub.ConnectError(f"{program} did not start:\n{log}")
            yield f"redis://127.0.0.1:{port}"
        finally:
            redis.kill()
