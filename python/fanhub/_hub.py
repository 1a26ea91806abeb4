"""The Hub: its methods' signatures and documentation. The packages that they call do the work."""

import asyncio
import contextlib
import datetime
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Protocol, Self, Unpack, overload

from fanhub import _publish
from fanhub._archive.archiver import Archiver, start_archiver
from fanhub._asgi.gateway import Gateway
from fanhub._asgi.mount import AsgiApp
from fanhub._asgi.serve import serve_protocol, serve_topics
from fanhub._asgi.socket import ServeOptions, WebSocket
from fanhub._core import Event
from fanhub._errors import Error
from fanhub._groups import workers
from fanhub._groups.workers import ConsumeOptions, GroupOptions, Worker
from fanhub._notebook import html, reruns
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.hub import HubOptions, PayloadFormat
from fanhub._options.item_form import Batch, item_form
from fanhub._options.layout import FROM_HUB, FromHub, make_layout
from fanhub._options.location import Credentials, locate
from fanhub._options.settings import MIB, make_settings
from fanhub._options.subscription import (
    ALL,
    EventStreamOptions,
    Prefix,
    SubscribeOptions,
    Topic,
    Topics,
    make_spec,
)
from fanhub._options.times import Expires, Since, deadline_of
from fanhub._options.where import Where
from fanhub._publish import Record
from fanhub._queue.deferred import DeferredQueue
from fanhub._runtime.lifecycle import Starting
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, run_async
from fanhub._server.config import (
    MAX_REQUEST_RATE,
    MAX_TOPICS,
    AsgiOptions,
    ServerOptions,
    make_config,
    make_limits,
)
from fanhub._server.server import Server, listen
from fanhub._stats import HubStats
from fanhub._subscribe.draining import drain
from fanhub._subscribe.handler import HandlerSpec
from fanhub._subscribe.lifecycle import HubLifecycle
from fanhub._subscribe.subscribing import subscribe
from fanhub._subscribe.subscription import Subscription
from fanhub._tables import recording
from fanhub._tables.batches import Batches
from fanhub._tables.chart import Chart
from fanhub._tables.history import History
from fanhub._tables.live import Live, replay_options
from fanhub._tables.questions import Aggregate
from fanhub._tables.replay import Replay

if TYPE_CHECKING:
    import pyarrow
    import starlette.requests
    import starlette.responses
    from typing_extensions import TypeForm


class Decorator[Item](Protocol):
    """What `Hub.on` returns for a model. It gives the handler back."""

    def __call__[**Others, Result](
        self, handler: Callable[Concatenate[Item, Others], Result], /
    ) -> Callable[Concatenate[Item, Others], Result]: ...


class Hub(Starting):
    """Reads Redis streams once, and delivers each record by topic.

    Making a hub opens nothing, so a module may do it before a server forks. `start`, `with`,
    `async with`, `lifespan` or any other use starts it. It closes when it is no longer referenced.

    Args:
        url: redis://[user:password@]host:port/db, unix:///path, a NewLife connection string, or
            memory:// for streams in this process.
        stream: The stream's key, a list of keys, or a Prefix for every stream that starts so.
        credentials: A function that returns (user, password), in place of the URL's. It is called
            on a thread for each new connection, so a token or a password may change.
        topic_field: The field that holds the topic, or a list of fields, which are joined by "/".
            With None the topic is the stream's key. Any field may be named by a dotted path.
        payload_field: The field that holds the payload, if entries have other fields too.
        payload_format: "json", "msgpack" or "cbor"; or "json-fields" if each flat field is JSON.
        records_field: An array in the payload that has a record for each element.
        time_field: The field with a record's time. With None, that is its entry's.
        time_format: "s", "ms", "us", "ns", "ticks" or a strftime pattern. Without it, the time is
            ISO text, or a count since 1970 whose size tells its unit.
        time_zone: Where times with no offset are from, such as "Europe/Berlin" or "+08:00".
            The default is UTC.
        name_field: The field that says what a record's value is a reading of.
        value_field: The field with that value.
        types: The types of fields: int, float, bool or str.
        missing: Values that mean null, such as -999.
        archive: A folder or an s3:// URL of Parquet files, which `archiver` writes. Tables and
            charts read it as the past of the stream.
        group: A consumer group in which to keep each reader's place across restarts.
        abandon_after: A place in `group` expires when it has had no reader for this many seconds.
        retain: Keeps the last record of each topic (True), or of each value of the named field
            within a topic, for `snapshot=True`.
        maxlen: Publishing trims the hub's own streams to about this many entries.
        origins: Origins of other sites whose pages may connect.
        hosts: Host names, other than loopback, by which a loopback server may be reached.
        linger: The least seconds between reads of Redis, so that a steady flow is read in
            batches. A record after a quiet spell, or in a backlog, does not wait. 0 never waits.
        max_replay: A socket that is more entries behind than this gets a gap.
        max_buffer: Bytes that may wait for one subscriber before it is fed from Redis instead.
        max_buffered: Bytes that may wait for all subscribers together.
        max_retained: Bytes that `retain` may keep.
        ping_interval: Seconds between pings. A socket that is silent for two of them is closed.
    """

    def __init__(
        self,
        url: str,
        *,
        stream: str | Iterable[str] | Prefix = "DeviceData",
        credentials: Credentials | None = None,
        topic_field: str | Sequence[str] | None = "DeviceId",
        payload_field: str | None = None,
        payload_format: PayloadFormat = "json",
        records_field: str | None = None,
        time_field: str | None = "Timestamp",
        time_format: str | None = None,
        time_zone: str | datetime.tzinfo | None = None,
        name_field: str = "Name",
        value_field: str = "Value",
        types: Mapping[str, type] | None = None,
        missing: float | str | Iterable[float | str] | None = None,
        archive: str | os.PathLike[str] | None = None,
        group: str | None = None,
        abandon_after: float | datetime.timedelta = datetime.timedelta(days=7),
        retain: str | bool | None = None,
        maxlen: int | None = None,
        origins: str | Iterable[str] | None = None,
        hosts: str | Iterable[str] | None = None,
        linger: float | datetime.timedelta = 0.005,
        max_replay: int = 1_000_000,
        max_buffer: int = 8 * MIB,
        max_buffered: int = 128 * MIB,
        max_retained: int = 64 * MIB,
        ping_interval: float = 30.0,
    ) -> None:
        layout = make_layout(
            topic_field=topic_field,
            payload_field=payload_field,
            payload_format=payload_format,
            records_field=records_field,
            time_field=time_field,
            time_format=time_format,
            time_zone=time_zone,
            name_field=name_field,
            value_field=value_field,
            types=types,
            missing=missing,
        )
        self._location = locate(url, credentials, archive)
        self._settings = make_settings(
            in_memory=self._location.address is None,
            stream=stream,
            layout=layout,
            group=group,
            abandon_after=abandon_after,
            retain=retain,
            maxlen=maxlen,
            origins=origins,
            hosts=hosts,
            linger=linger,
            max_replay=max_replay,
            max_buffer=max_buffer,
            max_buffered=max_buffered,
            max_retained=max_retained,
            ping_interval=ping_interval,
        )
        self._life: HubLifecycle = HubLifecycle(self._settings, self._location)
        self._history = History(self._settings, self._life)
        self._live = Live(self._settings, self._life)
        self._event_streams = Gateway(self._life, make_config(public=True))
        reruns.note_hub(self)

    @classmethod
    def from_env(cls, **options: Unpack[HubOptions]) -> Self:
        """A hub with the options that `fanhub serve` takes from the environment: `FANHUB_REDIS`,
        `FANHUB_STREAM`, `FANHUB_TOPIC_FIELD` and the others that its `--help` lists.

        Those given here count in place of their variables. The hub has not started.
        """
        from fanhub._options.flags import read_environment

        checks.known_options(options, HubOptions)
        found: dict[str, Any] = {**read_environment(options), **options}
        return cls(**found)

    def __repr__(self) -> str:
        return f"<fanhub.Hub {self._location.name} {self._streams_text()} ({self._life.state})>"

    def _streams_text(self) -> str:
        if prefix := self._settings.stream_prefix:
            return f"Prefix({prefix!r})"
        keys, most = self._settings.streams, 10
        more = f" and {len(keys) - most:,} more" if len(keys) > most else ""
        return ", ".join(map(repr, keys[:most])) + more

    def _repr_html_(self) -> str:
        address = self._location.address
        stats: Mapping[str, object] = {}
        if self._life.running:
            with contextlib.suppress(Error):
                stats = self.stats()
        facts = {
            "Redis": address.name if address else "none (memory://)",
            "streams": self._streams_text(),
            "connected": stats.get("connected") if address else None,
            "entries read": stats.get("entries"),
        }
        counts = ("rejected", "subscribers", "gaps", "handler_errors")
        facts |= {name.replace("_", " "): stats.get(name) for name in counts}
        return html.card("Hub", self._life.state, facts)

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

    def stats(self) -> HubStats:
        """The hub's state and counters."""
        return run(self._stats())

    async def stats_async(self) -> HubStats:
        """As `stats`, without blocking the event loop."""
        return await run_async(self._stats())

    def metrics(self) -> str:
        """The figures of the hub and of its workers and pipes, as Prometheus text."""
        return run(self._metrics())

    async def metrics_async(self) -> str:
        """As `metrics`, without blocking the event loop."""
        return await run_async(self._metrics())

    def drain(self, timeout: float | None = 10) -> None:
        """Waits until handlers have finished all that was published or dispatched before this
        call, and what they publish through this hub in turn. It is meant for tests.

        A subscription's handler that has raised has finished, and `stats` counts that. The groups
        of workers and pipes must have acknowledged every entry, so one that keeps failing is waited
        for until it is a dead letter. A throttle or a queue's period is not waited out.

        Raises:
            TimeoutError: The message says what was not finished in `timeout` seconds.
            DeadlockError: It is called from a handler, or blocks the event loop of one.
        """
        run(drain(self._life, timeout, blocking=True))

    async def drain_async(self, timeout: float | None = 10) -> None:
        """As `drain`, without blocking the event loop."""
        await run_async(drain(self._life, timeout, blocking=False))

    # Subscribing

    # The overloads differ only in what `batch` and `model` make of an item. Those that are marked
    # overlap with the next, since False is an int.

    @overload
    def on[Function: Callable[[Event], object]](  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        *,
        batch: Literal[False] = False,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Callable[[Function], Function]: ...
    @overload
    def on[Function: Callable[[list[Event]], object]](
        self,
        topics: Topics,
        *,
        batch: Literal[True] | int,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Callable[[Function], Function]: ...
    @overload
    def on[Function: "Callable[[pyarrow.Table], object]"](
        self,
        topics: Topics,
        *,
        batch: Literal["table"],
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Callable[[Function], Function]: ...
    @overload
    def on[Model](  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        *,
        batch: Literal[False] = False,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Decorator[Model]: ...
    @overload
    def on[Model](
        self,
        topics: Topics,
        *,
        batch: Literal[True] | int,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Decorator[list[Model]]: ...
    def on(
        self,
        topics: Topics,
        *,
        batch: Batch = False,
        model: object = None,
        **options: Unpack[SubscribeOptions],
    ) -> Any:
        """Makes the decorated function, `def` or `async def`, a handler. See `subscribe`.

        This does not start the hub. Redefining a top-level function replaces its handler, so
        running a notebook's cell again leaves one.
        """
        spec, on_gap = make_spec(self._settings, topics, **options), options.get("on_gap")
        form = item_form(self._settings, batch, model, options.get("throttle"))

        def declare[Function: Callable[[Any], object]](function: Function) -> Function:
            checks.function("a handler", function)
            run(self._life.declare(HandlerSpec(spec, function, form, on_gap)))
            return function

        return declare

    @overload
    def subscribe(  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        handler: Callable[[Event], object] | None = None,
        *,
        batch: Literal[False] = False,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Event]: ...
    @overload
    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[list[Event]], object] | None = None,
        *,
        batch: Literal[True] | int,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[list[Event]]: ...
    @overload
    def subscribe(
        self,
        topics: Topics,
        handler: "Callable[[pyarrow.Table], object] | None" = None,
        *,
        batch: Literal["table"],
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> "Subscription[pyarrow.Table]": ...
    @overload
    def subscribe[Model](  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        handler: Callable[[Model], object] | None = None,
        *,
        batch: Literal[False] = False,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Model]: ...
    @overload
    def subscribe[Model](
        self,
        topics: Topics,
        handler: Callable[[list[Model]], object] | None = None,
        *,
        batch: Literal[True] | int,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[list[Model]]: ...
    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[Any], object] | None = None,
        *,
        batch: Batch = False,
        model: object = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Any]:
        """Subscribes to topics: each record arrives once and in order, or a gap is reported.

        Args:
            topics: A str or an integer (always exact), a Prefix, a Match, ALL, or several.
            handler: Called with each event, in order, on a thread of the hub's; a coroutine runs
                on the event loop that subscribed. Its exceptions are logged. Without one, iterate
                over the subscription.
            batch: Deliver lists of whatever has arrived, instead of single events: of at most
                this many, or with True, 5,000 unless there is a `throttle`. With "table", each is
                a table like `history`'s.
            model: Deliver instances of this pydantic model or dataclass, instead of events. A
                record that does not validate is logged as an error, and counted in `invalid`.
            where: Only records whose fields meet these conditions, such as
                {"Name": "speed", "Value": {"lt": 40}}. A value is equality, a list is any of, and
                a dict has lt, le, gt, ge or ne. A record that lacks a field does not match.
            name: Replaces any earlier subscription with this name. In a hub with a `group`, it
                also names the place that this resumes from.
            since: Where to start: a position, an entry id, an aware datetime, a timedelta, or
                "0" for all there is. The default is now, or in a hub with a `group`, its place.
            snapshot: First deliver the records that the hub retains.
            latest: Prefer freshness to completeness: of the records that wait, keep only the
                newest per topic (True), or per topic and value of the named field.
            throttle: Deliver what has arrived at most once in this many seconds. Nothing is
                dropped; with `latest`, this caps the rate of updates.
            on_gap: Called with a Gap when records are missing. Without it, iteration raises the
                Gap, and a handler's is logged as an error.
        """
        return run(subscribe(self, self._life, topics, handler, batch, model, options))

    @overload
    async def subscribe_async(  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        handler: Callable[[Event], object] | None = None,
        *,
        batch: Literal[False] = False,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Event]: ...
    @overload
    async def subscribe_async(
        self,
        topics: Topics,
        handler: Callable[[list[Event]], object] | None = None,
        *,
        batch: Literal[True] | int,
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[list[Event]]: ...
    @overload
    async def subscribe_async(
        self,
        topics: Topics,
        handler: "Callable[[pyarrow.Table], object] | None" = None,
        *,
        batch: Literal["table"],
        model: None = None,
        **options: Unpack[SubscribeOptions],
    ) -> "Subscription[pyarrow.Table]": ...
    @overload
    async def subscribe_async[Model](  # type: ignore[overload-overlap]
        self,
        topics: Topics,
        handler: Callable[[Model], object] | None = None,
        *,
        batch: Literal[False] = False,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Model]: ...
    @overload
    async def subscribe_async[Model](
        self,
        topics: Topics,
        handler: Callable[[list[Model]], object] | None = None,
        *,
        batch: Literal[True] | int,
        model: "TypeForm[Model]",
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[list[Model]]: ...
    async def subscribe_async(
        self,
        topics: Topics,
        handler: Callable[[Any], object] | None = None,
        *,
        batch: Batch = False,
        model: object = None,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription[Any]:
        """As `subscribe`, without blocking the event loop."""
        return await run_async(subscribe(self, self._life, topics, handler, batch, model, options))

    def unsubscribe(self, name: str | Callable[..., object]) -> bool:
        """Ends the subscription with this name, or the `on` handlers with this function or
        function name. Returns whether there was any."""
        return run(self._unsubscribe(name))

    async def unsubscribe_async(self, name: str | Callable[..., object]) -> bool:
        """As `unsubscribe`, without blocking the event loop."""
        return await run_async(self._unsubscribe(name))

    def has_subscribers(self, topic: Topic) -> bool:
        """Whether anyone in this process would get a record of the topic."""
        engine = self._life.running or run(self._life.start())
        return engine.publisher.count_subscribers(topic) > 0

    # Publishing

    def publish(self, topic: Topic, data: Record, stream: str | None = None) -> str:
        """Adds a record to the stream, for every process that reads it, and returns its id.

        `data` is a dict, a dataclass or a pydantic model. The topic becomes the record's topic
        field; if it has one, the two must agree. `stream` defaults to the hub's first, or with
        `topic_field=None` to the topic.

        Raises:
            ConnectError: Redis could not be reached. The message says whether the record may have
                been written. It is never sent twice.
        """
        return run(_publish.publish(self._life, topic, data, stream))

    async def publish_async(self, topic: Topic, data: Record, stream: str | None = None) -> str:
        """As `publish`, without blocking the event loop."""
        return await run_async(_publish.publish(self._life, topic, data, stream))

    def publish_many(self, records: Iterable[Record], stream: str | None = None) -> list[str]:
        """Publishes records that each hold their topic field, pipelined. Returns their ids.

        All are checked first, so if one is not valid, none is written.
        """
        return run(_publish.publish_many(self._life, records, stream))

    async def publish_many_async(
        self, records: Iterable[Record], stream: str | None = None
    ) -> list[str]:
        """As `publish_many`, without blocking the event loop."""
        return await run_async(_publish.publish_many(self._life, records, stream))

    def dispatch(
        self, topic: Topic, data: Record, sender: str | None = None, context: object = None
    ) -> int:
        """Delivers a record in this process only, and returns how many subscribers it goes to.

        The data keeps its types and gains no topic field. The subscription named `sender` is
        skipped. `context` is any object, which handlers find as `event.context`. The event has no
        id and cannot be replayed, so a subscriber with no room for it gets a gap.
        """
        if engine := self._life.running:
            reached = engine.publisher.dispatch(topic, data, sender, context)
            if reached is not None:
                engine.sends += 1
                return reached
        return run(_publish.dispatch(self._life, topic, data, sender, context))

    async def dispatch_async(
        self, topic: Topic, data: Record, sender: str | None = None, context: object = None
    ) -> int:
        """As `dispatch`, without blocking the event loop."""
        return await run_async(_publish.dispatch(self._life, topic, data, sender, context))

    # Sockets

    def listen(
        self, host: str = "127.0.0.1", port: int = 8000, **options: Unpack[ServerOptions]
    ) -> Server:
        """Starts the native server. With port 0, a free port is chosen.

        An address beyond loopback, or a request that came through a proxy, needs `authorize` or
        `public=True`.

        Args:
            authorize: Called with each Request for records or metrics, `def` or `async def`, off
                the I/O thread. It returns the topics that the client may read, or a Grant of them
                that expires. If it returns none or raises, the request is refused.
            public: Let anyone who can connect read every topic.
            tls: (certificate file, key file), with the key's password as a third item if it has
                one; or one PEM file that has both.
            compress: Offer permessage-deflate. Each record is compressed once for all sockets.
            max_connections: WebSockets and event streams at one time; 1,000,000 by default.
            max_topics: Topics, prefixes and patterns on one of them; 1,000 by default.
            max_request_rate: Requests a second on one `/ws` socket; 100 by default.

        Raises:
            ListenError: The address cannot be bound.
        """
        return run(listen(self, self._life, host, port, options))

    async def listen_async(
        self, host: str = "127.0.0.1", port: int = 8000, **options: Unpack[ServerOptions]
    ) -> Server:
        """As `listen`, without blocking the event loop."""
        return await run_async(listen(self, self._life, host, port, options))

    def asgi(self, **options: Unpack[AsgiOptions]) -> AsgiApp:
        """The native server's routes, for `app.mount("/live", hub.asgi(authorize=...))`: the
        sockets, `/sse`, the dashboard, the queries, `/metrics` and `/healthz`.

        It needs `authorize` or `public=True`, and takes the limits that `listen` does. Sockets are
        handed to the native core where those of `serve` would be. This does not start the hub.
        """
        return AsgiApp(self, self._life, options)

    def sse(
        self,
        request: "starlette.requests.Request[Any]",
        topics: Topics,
        *,
        expires: Expires = None,
        **options: Unpack[EventStreamOptions],
    ) -> "starlette.responses.Response":
        """The topics' records as server-sent events, for a Starlette or FastAPI route to return.

        The events are those of `/sse`, and a client that comes back resumes from its
        `Last-Event-ID`. A page from another origin is refused. The stream ends when uvicorn or
        Hypercorn begins to shut down.

        Args:
            expires: When to end the stream, as for `serve`.
            **options: As for `subscribe`. A gap is sent as an event.
        """
        if not isinstance(request, need("starlette.requests", "fastapi").Request):
            raise checks.wrong_type("the first argument", "the route's Request", request)
        from fanhub._asgi.event_response import EventResponse

        checks.known_options(options, EventStreamOptions)
        spec = make_spec(self._settings, topics, **options)
        return EventResponse(self._event_streams, request.scope, spec, deadline_of(expires))

    async def serve(
        self,
        websocket: WebSocket,
        topics: Topics,
        *,
        subprotocol: str | None = None,
        expires: Expires = None,
        on_message: Callable[[Any], object] | None = None,
        detach: bool = False,
        **options: Unpack[SubscribeOptions],
    ) -> None:
        """Accepts a Starlette or FastAPI WebSocket, and sends it the topics' records, one JSON
        text message each, until either side closes.

        Under `uvicorn --ws fanhub.uvicorn:protocol` the socket itself is handed to the native
        core, unless the app has already accepted it. A page from another origin is refused. A gap
        closes the socket with 1013, unless `on_gap` is given.

        Args:
            subprotocol: The subprotocol to accept.
            expires: When to close the socket, with 1008: an aware datetime, a timedelta, a Unix
                time such as a token's `exp`, or a number of seconds from now.
            on_message: Called on the event loop, `def` or `async def`, with each str or bytes
                that the client sends. Its exceptions are raised here.
            detach: Return as soon as the socket is handed over, which frees the request's memory
                and dependencies. Where there is no hand-over, this has no effect.
            **options: As for `subscribe`. `unsubscribe(name)` closes the socket.
        """
        spec, on_gap = make_spec(self._settings, topics, **options), options.get("on_gap")
        serving = ServeOptions(spec, subprotocol, deadline_of(expires), on_message, on_gap, detach)
        await serve_topics(self._life, websocket, serving, spec.name)

    async def serve_protocol(
        self,
        websocket: WebSocket,
        *,
        allow: Topics,
        subprotocol: str | None = None,
        expires: Expires = None,
        detach: bool = False,
        max_topics: int = MAX_TOPICS,
        max_request_rate: int = MAX_REQUEST_RATE,
    ) -> None:
        """Accepts a WebSocket as `serve` does, and speaks the `/ws` protocol on it, in which the
        client chooses its topics.

        Args:
            allow: The topics that this client may read. With none, it is refused.
            subprotocol: The subprotocol to accept. By default it is `bearer`, if the client sends
                a token that way.
            expires: As for `serve`.
            detach: As for `serve`.
            max_topics: As for `listen`.
            max_request_rate: As for `listen`.
        """
        limits = make_limits(max_topics, max_request_rate)
        await serve_protocol(self._life, websocket, allow, limits, subprotocol, expires, detach)

    # Consumer groups

    @overload
    def consume(
        self,
        handler: Callable[[Event], object],
        *,
        batch: Literal[False] = False,
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    def consume(
        self,
        handler: Callable[[list[Event]], object],
        *,
        batch: Literal[True] | int,
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    def consume(
        self,
        handler: "Callable[[pyarrow.Table], object]",
        *,
        batch: Literal["table"],
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    def consume[Model](
        self,
        handler: Callable[[Model], object],
        *,
        batch: Literal[False] = False,
        model: "TypeForm[Model]",
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    def consume[Model](
        self,
        handler: Callable[[list[Model]], object],
        *,
        batch: Literal[True] | int,
        model: "TypeForm[Model]",
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    def consume(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        where: Where = None,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        give_up_after: float = 300.0,
        batch: Batch = False,
        model: object = None,
    ) -> Worker:
        """Shares the whole stream among the group's members. Each entry is handled at least once.

        An entry is acknowledged after the handler returns, and retried if it raises.

        Args:
            handler: Called with each event, `def` or `async def`; with `batch`, with lists or
                tables.
            model: As for `subscribe`. A record that does not validate fails as if the handler had
                raised, so it is never acknowledged as done.
            where: As for `subscribe`. Other records are acknowledged for the whole group.
            since: Where a new group starts, as for `subscribe`. The default is the end.
            claim_after: Seconds after which others take over what a dead member held.
            max_attempts: An entry that fails this often while others succeed, or ends its process
                this often, is moved to the stream `<stream>:dead:<group>`.
            give_up_after: Seconds for which it must also have failed while others succeed.
        """
        options = GroupOptions(group, since, claim_after, where, max_attempts)
        return run(workers.consume(self, self._life, options, handler, give_up_after, batch, model))

    @overload
    async def consume_async(
        self,
        handler: Callable[[Event], object],
        *,
        batch: Literal[False] = False,
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    async def consume_async(
        self,
        handler: Callable[[list[Event]], object],
        *,
        batch: Literal[True] | int,
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    async def consume_async(
        self,
        handler: "Callable[[pyarrow.Table], object]",
        *,
        batch: Literal["table"],
        model: None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    async def consume_async[Model](
        self,
        handler: Callable[[Model], object],
        *,
        batch: Literal[False] = False,
        model: "TypeForm[Model]",
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    @overload
    async def consume_async[Model](
        self,
        handler: Callable[[list[Model]], object],
        *,
        batch: Literal[True] | int,
        model: "TypeForm[Model]",
        **options: Unpack[ConsumeOptions],
    ) -> Worker: ...
    async def consume_async(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        where: Where = None,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        give_up_after: float = 300.0,
        batch: Batch = False,
        model: object = None,
    ) -> Worker:
        """As `consume`, without blocking the event loop."""
        options = GroupOptions(group, since, claim_after, where, max_attempts)
        return await run_async(
            workers.consume(self, self._life, options, handler, give_up_after, batch, model)
        )

    def pipe(
        self,
        queue: DeferredQueue[Any, Event],
        key: str | Iterable[str] | None = None,
        *,
        group: str,
        where: Where = None,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """Puts each record into the queue, natively, and acknowledges entries once written.

        Batches are `{tuple of the key's fields: Event}`; for a single str, the field's value is
        the key. "topic" is the event's topic. The default is the hub's `topic_field` and
        `name_field`. So that an old value never follows a newer one, one of the group's members
        works at a time. Another takes over `claim_after` seconds after it dies. `where` is as for
        `consume`.
        """
        return run(
            workers.pipe(
                self, self._life, GroupOptions(group, since, claim_after, where), queue, key
            )
        )

    async def pipe_async(
        self,
        queue: DeferredQueue[Any, Event],
        key: str | Iterable[str] | None = None,
        *,
        group: str,
        where: Where = None,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """As `pipe`, without blocking the event loop."""
        options = GroupOptions(group, since, claim_after, where)
        return await run_async(workers.pipe(self, self._life, options, queue, key))

    # Tables

    def history(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        where: Where = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """The records of the stream and its archive, oldest first, as a table: `topic`, `id`,
        `time`, and a column for each field, or in nested records each path. Ctrl-C stops it.

        Args:
            topics: As for `subscribe`.
            since: As for `subscribe`. The default is all there is.
            until: The same forms. A time is left out and an id is not, so ranges that meet do not
                overlap. The default is the stream's end when the reading starts.
            limit: The most rows, counted from the oldest.
            where: As for `subscribe`.
            last: The most rows, counted from the newest. They are read from the stream's end.
            columns: Only these fields, and what is nested in them.
            progress: Whether to show a bar. By default a notebook or a terminal gets one after a
                second.

        Warns:
            TableWarning: Trimming or a gap in the archive has cut into the range, entries were
                rejected, or values do not fit their declared types.
        """
        query = self._history.query(topics, since, until, where, limit, last)
        return run(self._history.table(self._history.request(query, columns, progress)))

    async def history_async(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        where: Where = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `history`, without blocking the event loop."""
        query = self._history.query(topics, since, until, where, limit, last)
        return await run_async(self._history.table(self._history.request(query, columns, progress)))

    def history_batches(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        where: Where = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        rows: int = 100_000,
        progress: bool | None = None,
    ) -> Batches:
        """As `history`, in tables of at most `rows` rows, for a range that is larger than memory.

        From one table to the next, columns may be added or widen, unless `types` declares them.
        DuckDB and Polars can scan the result as one table.
        """
        query = self._history.query(topics, since, until, where, limit, last)
        request = self._history.request(query, columns, progress)
        return Batches(self._history, request, checks.integer("rows", rows, 1))

    def history_batches_async(
        self,
        topics: Topics = ALL,
        since: Since = None,
        until: Since = None,
        limit: int | None = None,
        *,
        where: Where = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        rows: int = 100_000,
        progress: bool | None = None,
    ) -> "AsyncGenerator[pyarrow.Table]":
        """As `history_batches`, for `async for`."""
        query = self._history.query(topics, since, until, where, limit, last)
        request = self._history.request(query, columns, progress)
        return self._history.batches_async(request, checks.integer("rows", rows, 1))

    def current(
        self,
        topics: Topics = ALL,
        *,
        where: Where = None,
        since: Since = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """The last value of each reading of each topic, however old: a row each, with `topic`,
        `name`, `value`, `text`, `time` and `id`.

        With `where`, it has the readings whose last record matches. It reads all of the stream and
        its archive, unless `since` is given. The other arguments are as
        for `history`.
        """
        return run(self._history.current(self._history.query(topics, since, None, where), progress))

    async def current_async(
        self,
        topics: Topics = ALL,
        *,
        where: Where = None,
        since: Since = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `current`, without blocking the event loop."""
        query = self._history.query(topics, since, None, where)
        return await run_async(self._history.current(query, progress))

    def series(
        self,
        topics: Topics = ALL,
        names: str | Iterable[str] | None = None,
        since: Since = None,
        until: Since = None,
        *,
        every: datetime.timedelta | float | str = "1m",
        agg: Aggregate = "mean",
        where: Where = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """Readings over time, as a wide table: `topic`, `time`, which is a bucket's start by the
        records' own times, and a column for each reading. Only the result is held in memory.

        Args:
            names: The readings. The default is all that have numbers.
            every: A bucket's length: a timedelta, seconds, or an age such as "1m" or "1h".
            agg: What a cell holds of its bucket's numbers.

        The other arguments are as for `history`.
        """
        query = self._history.query(topics, since, until, where)
        return run(self._history.series(query, names, every, agg, progress))

    async def series_async(
        self,
        topics: Topics = ALL,
        names: str | Iterable[str] | None = None,
        since: Since = None,
        until: Since = None,
        *,
        every: datetime.timedelta | float | str = "1m",
        agg: Aggregate = "mean",
        where: Where = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `series`, without blocking the event loop."""
        query = self._history.query(topics, since, until, where)
        return await run_async(self._history.series(query, names, every, agg, progress))

    def archiver(
        self,
        *,
        keep: datetime.timedelta | float | str | None = None,
        every: datetime.timedelta | float | str = "1m",
    ) -> Archiver:
        """Copies the streams to the hub's `archive` in the background, each entry exactly once.

        It goes on from where the archive ends, and never trims Redis. Of several archivers for one
        folder, one works and the others stand by.

        Args:
            keep: How long files stay, such as "90d". The default is for ever.
            every: How often it writes. It writes sooner if Redis is about to trim what it has read.

        Raises:
            ArchiveError: The folder cannot be opened, or its newest file is damaged.
        """
        return run(start_archiver(self, self._life, self._location.archive, keep, every))

    async def archiver_async(
        self,
        *,
        keep: datetime.timedelta | float | str | None = None,
        every: datetime.timedelta | float | str = "1m",
    ) -> Archiver:
        """As `archiver`, without blocking the event loop."""
        return await run_async(
            start_archiver(self, self._life, self._location.archive, keep, every)
        )

    def topics(
        self,
        topics: Topics = ALL,
        *,
        by: str | FromHub | None = FROM_HUB,
        entries: int | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """What is in the stream: a row for each topic and value of the field `by`, with its
        `count` and its last record. Ctrl-C stops it.

        Args:
            topics: As for `subscribe`.
            by: The field that tells a topic's rows apart; by default the hub's `name_field`. With
                None, each topic has one row.
            entries: Read only this many of each stream's newest entries, and no archive. The
                default is all.
            progress: As for `history`.

        Warns:
            TableWarning: No record has the field `by`, unless that is the default.
        """
        return run(self._history.topics(topics, by, entries, progress))

    async def topics_async(
        self,
        topics: Topics = ALL,
        *,
        by: str | FromHub | None = FROM_HUB,
        entries: int | None = None,
        progress: bool | None = None,
    ) -> "pyarrow.Table":
        """As `topics`, without blocking the event loop."""
        return await run_async(self._history.topics(topics, by, entries, progress))

    def live(
        self,
        topics: Topics = ALL,
        span: datetime.timedelta | float | str = "5m",
        *,
        where: Where = None,
        by: str | FromHub | None = FROM_HUB,
        values: str | Iterable[str] | None = None,
        time: str | FromHub | None = FROM_HUB,
        fps: float = 4,
        layout: Mapping[str, Any] | None = None,
    ) -> Chart:
        """A chart for a notebook, which starts with the last `span` and goes on by itself.

        Args:
            topics: As for `subscribe`.
            span: How much it shows: a timedelta, seconds, or an age such as "30s" or "2h".
            where: As for `subscribe`.
            by: Each topic has a line for each value of this field, by default `name_field`.
            values: The fields to draw. The default is each reading: the value of a record that has
                a name, and otherwise every number.
            time: The field for the time axis, by default `time_field`. With None, records stand
                where they arrived.
            fps: The most redrawings in a second.
            layout: Plotly's layout options, such as {"height": 600, "title": "Plant 1"}.

        Warns:
            TableWarning: No record has a field that `by`, `values` or `time` names, unless that is
                the default.
        """
        return run(self._live.live(self, topics, span, where, by, values, time, fps, layout))

    async def live_async(
        self,
        topics: Topics = ALL,
        span: datetime.timedelta | float | str = "5m",
        *,
        where: Where = None,
        by: str | FromHub | None = FROM_HUB,
        values: str | Iterable[str] | None = None,
        time: str | FromHub | None = FROM_HUB,
        fps: float = 4,
        layout: Mapping[str, Any] | None = None,
    ) -> Chart:
        """As `live`, without blocking the event loop."""
        return await run_async(
            self._live.live(self, topics, span, where, by, values, time, fps, layout)
        )

    def replay(
        self,
        table: object,
        speed: float | None = 1.0,
        *,
        topic: Topic | None = None,
        time: str | None = None,
        restamp: bool = False,
        stream: str | None = None,
    ) -> Replay:
        """Publishes a table's rows in the background, as its devices did.

        Args:
            table: From pandas, Polars, DuckDB or pyarrow. Each value that is not null is a field.
                The dotted columns of a table from `history` are nested again.
            speed: 1 is the recorded pace, and 60 a minute each second; rows go in the order of
                their times. None publishes them as they stand, with no pauses.
            topic: One topic for all rows. The default is each row's topic field, or its `topic`.
            time: The column with the times. The default is the hub's `time_field`, or the first of
                a time type.
            restamp: Set the time field to when each row is due.
            stream: As for `publish`.
        """
        options = replay_options(speed, topic, time, restamp, stream)
        return run(self._live.replay(self, recording.prepare(self._settings, table, options)))

    async def replay_async(
        self,
        table: object,
        speed: float | None = 1.0,
        *,
        topic: Topic | None = None,
        time: str | None = None,
        restamp: bool = False,
        stream: str | None = None,
    ) -> Replay:
        """As `replay`, without blocking the event loop."""
        options = replay_options(speed, topic, time, restamp, stream)
        rows = await asyncio.to_thread(recording.prepare, self._settings, table, options)
        return await run_async(self._live.replay(self, rows))

    def _run(self) -> Steps[None]:
        engine = yield from self._life.start()
        yield engine.core.stopped, FOREVER
        engine.core.raise_if_failed()

    def _conclude(self, *, clean: bool) -> None:
        if engine := self._life.engine:
            engine.conclude(clean=clean)

    def _stats(self) -> Steps[HubStats]:
        engine = yield from self._life.start()
        stats: HubStats = yield from result_of(engine.core.stats())
        return stats

    def _metrics(self) -> Steps[str]:
        engine = yield from self._life.start()
        text: str = yield from result_of(engine.core.metrics())
        return text

    def _unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        return self._life.unsubscribe(name if callable(name) else checks.text("name", name))


def connect(url: str, **options: Unpack[HubOptions]) -> Hub:
    """Makes a `Hub` with these options, which that describes, and starts it."""
    return Hub(url, **options).start()


async def connect_async(url: str, **options: Unpack[HubOptions]) -> Hub:
    """As `connect`, without blocking the event loop."""
    return await Hub(url, **options).start_async()
