"""Publishes a recording at its own pace."""

import bisect
import logging
import threading
import time

from fanhub import _core
from fanhub._errors import ClosedError, TimedOutError
from fanhub._notebook import html
from fanhub._runtime.closing import Closing
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.kernel import Origin
from fanhub._runtime.waiting import FOREVER, Steps, deadline_in, result_of, run, run_async
from fanhub._tables.recording import Recording

_MOST_AT_ONCE = 5000
# Rows that are due sooner than this go together. The longest is how soon a closed hub is noticed.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.001, 0.25


class Player:
    """A replay at work. Its thread holds this and never the hub."""

    def __init__(self, engine: HubEngine, total: int, seconds: float) -> None:
        self.total = total
        self.seconds = seconds
        self.sent = 0
        self.error: Exception | None = None
        self.done = _core.Future()
        self._started = False
        self._engine = engine
        self._stop = _core.Future()

    def start(self, recording: Recording) -> None:
        threading.Thread(
            target=Origin().run,
            args=(self._run, recording),
            name="fanhub-replay",
            daemon=True,
        ).start()
        self._started = True

    def close(self) -> Steps[None]:
        if self._started and not self._engine.inherited:
            self._stop.succeed()
            yield self.done, FOREVER

    def _run(self, recording: Recording) -> None:
        try:
            run(self._play(recording))
        except Exception as error:
            self.error = error
            if not self._engine.sealed:
                line = f"a replay stopped after {self.sent} of {self.total} rows: {error}"
                self._engine.logs.write(logging.ERROR, "replay", line)
        finally:
            self.done.succeed()

    def _play(self, recording: Recording) -> Steps[None]:
        engine, due, start = self._engine, recording.due, time.monotonic()
        while self.sent < self.total and not self._stop.wait(0):
            if engine.sealed:
                line = (
                    f"the hub closed when a replay had published {self.sent} of {self.total} rows"
                )
                engine.logs.write(logging.WARNING, "replay", line)
                raise ClosedError(line)
            now = time.monotonic()
            end = min(self.total, self.sent + _MOST_AT_ONCE)
            if due and (end := bisect.bisect_right(due, now - start, self.sent, end)) == self.sent:
                wait = start + due[end] - now
                yield self._stop, now + min(max(wait, _SHORTEST_WAIT), _LONGEST_WAIT)
                continue
            batch = _core.PublishBatch()
            end = recording.rows.compose(batch, self.sent, end)
            yield from result_of(engine.publisher.send(batch))
            self.sent = end


class Replay(Closing):
    """A table that is being published in the background, from `Hub.replay`. It goes on as long as
    the hub even if this is dropped. Closing it stops it."""

    def __init__(self, hub: object, player: Player) -> None:
        self._hub = hub  # Holding a replay keeps its hub open.
        self._player = player

    @property
    def sent(self) -> int:
        """How many rows have been published."""
        return self._player.sent

    @property
    def total(self) -> int:
        """How many rows there are."""
        return self._player.total

    @property
    def done(self) -> bool:
        """Whether it has finished, failed or been closed."""
        return self._player.done.wait(0)

    def wait(self, timeout: float | None = None) -> int:
        """Waits until it is done, and returns how many rows it published.

        Raises:
            TimeoutError: It is still going, and goes on.
            fanhub.Error: Whatever stopped it, such as a ConnectError.
        """
        return run(self._wait(timeout))

    async def wait_async(self, timeout: float | None = None) -> int:
        """As `wait`, without blocking the event loop."""
        return await run_async(self._wait(timeout))

    def __repr__(self) -> str:
        return f"<fanhub.Replay {self.sent} of {self.total} rows ({self._state()})>"

    def _repr_html_(self) -> str:
        facts = {
            "published": f"{self.sent:,} of {self.total:,} rows",
            "recorded pace": f"{self._player.seconds:,.1f} s in all"
            if self._player.seconds
            else None,
            "error": self._player.error,
        }
        return html.card("Replay", self._state(), facts)

    def _state(self) -> str:
        if not self.done:
            return "running"
        return "finished" if self.sent == self.total else "stopped"

    def _wait(self, timeout: float | None) -> Steps[int]:
        yield self._player.done, deadline_in(timeout)
        if not self.done:
            raise TimedOutError(f"the replay is still going: {self.sent} of {self.total} rows")
        if self._player.error:
            raise self._player.error
        return self.sent

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._player.close()
