"""Simulated devices with a Redis of their own, for `fanhub.demo()` and `fanhub demo`."""

import contextlib
import itertools
import logging
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator

from fanhub import _core
from fanhub._demo.devices import DEVICES, Devices
from fanhub._errors import ConnectError, Error, ForkError
from fanhub._hub import Hub
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, run_async

_STREAM = "DeviceData"
_STEP_SECONDS = 0.5
_PAST_SECONDS, _PAST_STEP_SECONDS = 3600, 4
_KEPT_ENTRIES = 500_000
_numbers = itertools.count(1)


def demo() -> Hub:
    """A started hub on simulated devices, numbered from 1, with an hour of history.

    It has a private Redis, which ends when it closes. With no `redis-server` on PATH it is a
    memory:// hub.
    """
    return run(_open(varied=False))


async def demo_async() -> Hub:
    """As `demo`, without blocking the event loop."""
    return await run_async(_open(varied=False))


def run_demo(port: int, say: Callable[[str], None]) -> None:
    with run(_open(varied=True)) as hub:
        server = hub.listen(port=port)
        say(f"Devices 1 to {DEVICES} and four others are publishing to {hub.url}")
        say(f"Each has a WebSocket, such as {server.url.replace('http', 'ws', 1)}/ws/data/1")
        say(f"Open {server.url}/ in a browser. Ctrl-C stops.")
        hub.run()


class _Simulator:
    """The devices' thread. It holds the engine and never the hub."""

    def __init__(self, devices: Devices) -> None:
        self.url = f"memory://demo-{next(_numbers)}"
        self.error: Exception | None = None
        self.opened = _core.Future()
        self.stopping = _core.Future()
        self.gone = _core.Future()
        self.devices = devices
        self.published = 0
        self.engine: HubEngine | None = None
        origin = Origin()
        threading.Thread(
            target=origin.run, args=(self._run,), name="fanhub-demo", daemon=True
        ).start()

    def publish(self, engine: HubEngine, moments: Iterable[float], *, past: bool) -> Steps[None]:
        batch = _core.PublishBatch()
        for moment in moments:
            batch.ms = int(moment * 1000) if past else None
            for record in self.devices.read(moment):
                engine.publisher.add(batch, record, None)
        yield from result_of(engine.publisher.send(batch))
        self.published += len(batch)

    def _run(self) -> None:
        try:
            with _private_redis() as port:
                if port:
                    self.url = f"redis://127.0.0.1:{port}"
                    _make_stream(port)
                self.opened.succeed()
                while not self.stopping.wait(_STEP_SECONDS):
                    self._step()
                if self.engine:
                    self.engine.core.stopped.wait(5)
        except Exception as error:
            self.error = error
        finally:
            self.opened.succeed()
            self.gone.succeed()

    def _step(self) -> None:
        engine = self.engine
        if engine is None or engine.sealed:
            return
        try:
            run(self.publish(engine, [time.time()], past=False))
        except Error as error:
            if not engine.sealed:
                engine.logs.write(logging.WARNING, "demo", f"the devices cannot publish: {error}")


def _make_stream(port: int) -> None:
    """An empty one, since a hub warns of one that is missing."""
    with socket.create_connection(("127.0.0.1", port)) as link:
        for command in (f"CREATE {_STREAM} new 0 MKSTREAM", f"DESTROY {_STREAM} new"):
            link.sendall(f"XGROUP {command}\r\n".encode())
            link.recv(256)


class _DemoHub(Hub):
    def __init__(self, simulator: _Simulator) -> None:
        super().__init__(
            simulator.url,
            stream=_STREAM,
            retain=True if simulator.devices.varied else "Name",
            maxlen=_KEPT_ENTRIES,
        )
        self.url = simulator.url
        self._simulator = simulator
        weakref.finalize(self, _stop, simulator).atexit = False

    def _close(self, *, blocking: bool) -> Steps[None]:
        yield from super()._close(blocking=blocking)
        if self._life.engine and self._life.engine.closed:
            self._simulator.stopping.succeed()
            yield self._simulator.gone, FOREVER


def _stop(simulator: _Simulator) -> None:
    with contextlib.suppress(ForkError):
        simulator.stopping.succeed()


def _open(*, varied: bool) -> Steps[_DemoHub]:
    simulator = _Simulator(Devices(varied=varied))
    try:
        yield simulator.opened, FOREVER
        if simulator.error:
            raise simulator.error
        hub = _DemoHub(simulator)
        engine = yield from hub._life.start()
        now = time.time()
        moments = (now - ago for ago in range(_PAST_SECONDS, 0, -_PAST_STEP_SECONDS))
        yield from simulator.publish(engine, moments, past=True)
        # A first subscriber must not be given the past as if it were new.
        while (yield from result_of(engine.core.stats()))["entries"] < simulator.published:
            yield simulator.gone, time.monotonic() + 0.005
    except BaseException:
        _stop(simulator)
        raise
    simulator.engine = engine
    return hub


@contextlib.contextmanager
def _private_redis() -> Iterator[int | None]:
    """Yields its port, or None if there is no server to run."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        yield None
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Redis saves nothing, and needs the folder only to start with no other's dump in it.
    folder = tempfile.TemporaryDirectory(prefix="fanhub-demo-")
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder.name]
    with (
        folder,
        subprocess.Popen(
            [program, *options],
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Out of Ctrl-C's reach, so the hub stops first.
        ) as redis,
        # This ends Redis when its input closes, which it does even if this process is killed.
        subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -9 {redis.pid}"],
            stdin=subprocess.PIPE,
            start_new_session=True,
        ) as guard,
    ):
        try:
            log = ""
            for line in redis.stdout or ():
                log += line
                if "ready to accept" in line.lower():
                    break
            else:
                raise ConnectError(f"{program} did not start:\n{log}")
            folder.cleanup()  # At exit or on a kill, nobody would do this later.
            yield port
        finally:
            guard.kill()
            redis.kill()
