"""A hub's options, life cycle and statistics."""

import contextlib
import datetime
from collections.abc import Iterable, Mapping
from typing import Any, Self

from fanhub._errors import Error
from fanhub._notebook import html, reruns
from fanhub._options.settings import MIB, make_settings
from fanhub._runtime.starting import Starting
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, run_async
from fanhub._subscribe.lifecycle import Lifecycle


class HubBase(Starting):
    def __init__(
        self,
        url: str,
        *,
        stream: str | Iterable[str] = "DeviceData",
        topic_field: str | None = "DeviceId",
        payload_field: str | None = None,
        types: Mapping[str, type] | None = None,
        group: str | None = None,
        abandon_after: float | datetime.timedelta = datetime.timedelta(days=7),
        retain: str | bool | None = None,
        maxlen: int | None = None,
        origins: str | Iterable[str] | None = None,
        hosts: str | Iterable[str] | None = None,
        max_replay: int = 1_000_000,
        max_buffer: int = 8 * MIB,
        max_buffered: int = 128 * MIB,
        max_retained: int = 64 * MIB,
        ping_interval: float = 30.0,
    ) -> None:
        self._settings = make_settings(
            url,
            stream=stream,
            topic_field=topic_field,
            payload_field=payload_field,
            types=types,
            group=group,
            abandon_after=abandon_after,
            retain=retain,
            maxlen=maxlen,
            origins=origins,
            hosts=hosts,
            max_replay=max_replay,
            max_buffer=max_buffer,
            max_buffered=max_buffered,
            max_retained=max_retained,
            ping_interval=ping_interval,
        )
        self._life: Lifecycle = Lifecycle(self._settings)
        reruns.note_hub(self)

    def __repr__(self) -> str:
        address, streams = self._settings.address, self._settings.streams
        where = f"{address.name} {', '.join(map(repr, streams))}" if address else "memory://"
        return f"<fanhub.Hub {where} ({self._state()})>"

    def _repr_html_(self) -> str:
        address, stats = self._settings.address, {}
        if self._life.running:
            with contextlib.suppress(Error):
                stats = self.stats()
        facts = {
            "Redis": address.name if address else "none (memory://)",
            "streams": ", ".join(self._settings.streams) or None,
            "connected": stats.get("connected") if address else None,
            "entries read": stats.get("entries") if address else None,
        }
        counts = ("rejected", "subscribers", "gaps", "handler_errors")
        facts |= {name.replace("_", " "): stats.get(name) for name in counts}
        return html.card("Hub", self._state(), facts)

    def _state(self) -> str:
        return "closed" if self._life.closed else "running" if self._life.running else "not started"

    def start(self) -> Self:
        """Returns once the hub's place in the stream is fixed. Later outages are ridden out.

        Raises:
            ConnectError: Redis cannot be reached. The hub may be started again.
            AccessError: Redis refused the credentials.
            RedisError: The key is not a stream, or Redis refused for another reason.
        """
        run(self._life.start())
        return self

    def run(self) -> None:
        """Starts the hub, and blocks until it is closed, or Ctrl-C or SIGTERM ends the program.

        Raises:
            ClosedError: The hub has failed, as for want of memory. The message says why.
        """
        run(self._run())

    async def run_async(self) -> None:
        """As `run`, without blocking the event loop."""
        await run_async(self._run())

    def _run(self) -> Steps[None]:
        engine = yield from self._life.start()
        yield engine.core.stopped, FOREVER
        engine.core.raise_if_failed()

    def _conclude(self, *, clean: bool) -> None:
        if engine := self._life.engine:
            engine.conclude(clean=clean)

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._life.close(blocking=blocking)

    def stats(self) -> dict[str, Any]:
        """The hub's state and counters. docs/reference.md lists them."""
        return run(self._stats())

    async def stats_async(self) -> dict[str, Any]:
        """As `stats`, without blocking the event loop."""
        return await run_async(self._stats())

    def _stats(self) -> Steps[dict[str, Any]]:
        engine = yield from self._life.start()
        stats: dict[str, Any] = yield from result_of(engine.core.stats())
        return stats | {"handler_errors": engine.handler_errors}
