"""The Hub: fanhub's front door."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

from fanhub import _checks, _core, _server
from fanhub._asgi.serve import serve
from fanhub._asgi.terms import Expires, Terms, WebSocket, deadline_of
from fanhub._closing import Closing
from fanhub._core import Event
from fanhub._errors import Error, Gap, InvalidTypeError
from fanhub._handler import Order
from fanhub._lifecycle import Lifecycle
from fanhub._queue import workers
from fanhub._queue.deferred import DeferredQueue
from fanhub._queue.workers import Job, Worker
from fanhub._request import Since, Topic, Topics, make_request
from fanhub._server import Server
from fanhub._settings import MIB, make_settings
from fanhub._subscription import Subscription
from fanhub._waiting import FOREVER, Steps, answer, run, run_async

Function = TypeVar("Function", bound=Callable[[Any], object])
Record: TypeAlias = Mapping[str, Any] | Event


class Options(TypedDict, total=False):
    """What every way of subscribing takes. `Hub.subscribe` describes them."""

    name: str | None
    since: Since
    snapshot: bool
    latest: str | bool | None
    on_gap: Callable[[Gap], object] | None


class Hub(Closing):
    """Reads Redis streams once, and delivers each record by topic.

    Making a hub opens nothing, so a module may do it before a server forks. `start`, `with`,
    `async with`, `lifespan` or any other use starts it. It closes when it is no longer referenced.

    Args:
        url: redis://[user:password@]host:port/db, unix:///path, a NewLife connection string, or
            memory:// for no Redis.
        stream: The stream's key, or a list of keys.
        topic_field: The field that holds the topic, or a dotted path into JSON. With None the
            topic is the stream's key.
        payload_field: The field that holds the record as JSON, if entries have other fields too.
        types: The types of fields: int, float, bool or str.
        group: A consumer group in which to keep the hub's place across restarts.
        retain: Keeps the last record of each topic (True), or of each value of the named field
            within a topic, for `snapshot=True`.
        maxlen: Publishing trims the stream to about this many entries.
        origins: Origins of other sites whose pages may connect.
        hosts: Host names, other than loopback, by which a loopback server may be reached.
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
        stream: str | Iterable[str] = "DeviceData",
        topic_field: str | None = "DeviceId",
        payload_field: str | None = None,
        types: Mapping[str, type] | None = None,
        group: str | None = None,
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
        self._life = Lifecycle(self._settings)

    def __repr__(self) -> str:
        address, streams = self._settings.address, self._settings.streams
        where = f"{address.name} {', '.join(map(repr, streams))}" if address else "memory://"
        state = (
            "closed" if self._life.closed else "running" if self._life.running else "not started"
        )
        return f"<fanhub.Hub {where} ({state})>"

    # Life cycle

    def start(self) -> Self:
        """Returns once the hub's place in the stream is fixed. Later outages are ridden out.

        Raises:
            ConnectError: Redis cannot be reached. The hub may be started again.
            AccessError: Redis refused the credentials.
            RedisError: The key is not a stream, or Redis refused for another reason.
        """
        run(self._life.start())
        return self

    async def start_async(self) -> Self:
        """As `start`, without blocking the event loop."""
        await run_async(self._life.start())
        return self

    def run(self) -> None:
        """Starts the hub, and blocks until it is closed or Ctrl-C is pressed."""
        run(self._run())

    async def run_async(self) -> None:
        """As `run`, without blocking the event loop."""
        await run_async(self._run())

    def __enter__(self) -> Self:
        return self.start()

    async def __aenter__(self) -> Self:
        return await self.start_async()

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Runs the hub for the life of an ASGI app: `FastAPI(lifespan=hub.lifespan)`.

        Unlike `start`, this starts a closed hub afresh, so tests may run an app many times.
        """
        self._life.reopen()
        async with self:
            yield

    def _run(self) -> Steps[None]:
        engine = yield from self._life.start()
        yield engine.core.stopped, FOREVER

    def _close(self, *, blocking: bool) -> Steps[None]:
        return self._life.close(blocking=blocking)

    # Subscribing

    def on(
        self, topics: Topics, *, batch: bool = False, **options: Unpack[Options]
    ) -> Callable[[Function], Function]:
        """Makes the decorated function, `def` or `async def`, a handler. See `subscribe`.

        This does not start the hub. Redefining a top-level function replaces its handler, so
        running a notebook's cell again leaves one.
        """
        request, on_gap = self._request(topics, **options)

        def declare(function: Function) -> Function:
            _checks.function("a handler", function)
            run(self._life.declare(Order(request, function, batch, on_gap)))
            return function

        return declare

    @overload
    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[Event], object] | None = None,
        *,
        batch: Literal[False] = False,
        **options: Unpack[Options],
    ) -> Subscription[Event]: ...

    @overload
    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[list[Event]], object] | None = None,
        *,
        batch: Literal[True],
        **options: Unpack[Options],
    ) -> Subscription[list[Event]]: ...

    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[Any], object] | None = None,
        *,
        batch: bool = False,
        **options: Unpack[Options],
    ) -> Subscription[Any]:
        """Subscribes to topics: each record arrives once and in order, or a gap is reported.

        Args:
            topics: A str or an integer (always exact), a Prefix, ALL, or an iterable of these.
            handler: Called with each event, in order, on a thread of the hub's; a coroutine runs
                on the event loop that subscribed. Its exceptions are logged. Without one, iterate
                over the subscription.
            batch: Deliver lists of whatever has arrived, instead of single events.
            name: Replaces any earlier subscription with this name.
            since: Where to start: a position, an entry id, an aware datetime, a timedelta, or
                "0" for all there is. The default is now.
            snapshot: First deliver the records that the hub retains.
            latest: Prefer freshness to completeness: of the records that wait, keep only the
                newest per topic (True), or per topic and value of the named field.
            on_gap: Called with a Gap when records are missing. Without it, iteration raises the
                Gap, and a handler's is logged as an error.
        """
        return run(self._subscribe(topics, handler, batch, options))

    async def subscribe_async(
        self,
        topics: Topics,
        handler: Callable[[Any], object] | None = None,
        *,
        batch: bool = False,
        **options: Unpack[Options],
    ) -> Subscription[Any]:
        """As `subscribe`, without blocking the event loop."""
        return await run_async(self._subscribe(topics, handler, batch, options))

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
        return engine.publisher.reach(topic) > 0

    def _request(
        self,
        topics: Topics,
        *,
        name: str | None = None,
        since: Since = None,
        snapshot: bool = False,
        latest: str | bool | None = None,
        on_gap: Callable[[Gap], object] | None = None,
        **unknown: object,
    ) -> tuple[_core.Request, Callable[[Gap], object] | None]:
        if unknown:
            raise InvalidTypeError(f"there is no option {min(unknown)!r}")
        _checks.function("on_gap", on_gap)
        request = make_request(
            self._settings, topics, name=name, since=since, snapshot=snapshot, latest=latest
        )
        return request, on_gap

    def _subscribe(
        self,
        topics: Topics,
        function: Callable[[Any], object] | None,
        batch: bool,
        options: Options,
    ) -> Steps[Subscription[Any]]:
        _checks.function("handler", function)
        request, on_gap = self._request(topics, **options)
        engine = yield from self._life.start()
        if function is not None:
            order = Order(request, function, batch, on_gap)
            handler = yield from self._life.add_handler(engine, order)
            return Subscription(self, engine, handler.mailbox, request.name)
        mailbox = _core.Mailbox()
        subscription: Subscription[Any] = Subscription(self, engine, mailbox, request.name)
        subscription._make_readable(batch, on_gap)
        self._life.withdraw_named(request.name)
        yield from answer(engine.core.subscribe(mailbox, request))
        return subscription

    def _unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        return self._life.unsubscribe(name if callable(name) else _checks.text("name", name))

    # Publishing

    def publish(self, topic: Topic, data: Record, stream: str | None = None) -> str | None:
        """Adds a record to the stream, for every process that reads it, and returns its id.

        The topic becomes the record's topic field; if it has one, the two must agree. `stream`
        defaults to the hub's first. On a memory:// hub there is no id, and this returns None.

        Raises:
            ConnectError: Redis could not be reached. The message says whether the record may have
                been written. It is never sent twice.
        """
        return run(self._publish(topic, data, stream))

    async def publish_async(
        self, topic: Topic, data: Record, stream: str | None = None
    ) -> str | None:
        """As `publish`, without blocking the event loop."""
        return await run_async(self._publish(topic, data, stream))

    def publish_many(
        self, records: Iterable[Record], stream: str | None = None
    ) -> list[str | None]:
        """Publishes records that each hold their topic field, pipelined. Returns their ids.

        All are checked first, so if one is not valid, none is written.
        """
        return run(self._publish_many(records, stream))

    async def publish_many_async(
        self, records: Iterable[Record], stream: str | None = None
    ) -> list[str | None]:
        """As `publish_many`, without blocking the event loop."""
        return await run_async(self._publish_many(records, stream))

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
                return reached
        return run(self._dispatch(topic, data, sender, context))

    async def dispatch_async(
        self, topic: Topic, data: Record, sender: str | None = None, context: object = None
    ) -> int:
        """As `dispatch`, without blocking the event loop."""
        return await run_async(self._dispatch(topic, data, sender, context))

    def _publish(self, topic: Topic, data: Record, stream: str | None) -> Steps[str | None]:
        engine = self._life.running or (yield from self._life.start())
        sent = engine.publisher.publish(topic, data, _checks.optional_text("stream", stream))
        if sent is None:
            yield engine.inbox, FOREVER
            return None
        ids: list[str] = yield from answer(sent)
        return ids[0]

    def _publish_many(self, records: Iterable[Record], stream: str | None) -> Steps[list[Any]]:
        if isinstance(records, Mapping | str | bytes) or not isinstance(records, Iterable):
            raise _checks.wrong_type("records", "an iterable of dicts", records)
        stream = _checks.optional_text("stream", stream)
        engine = yield from self._life.start()
        draft = _core.Draft()
        try:
            for record in records:
                engine.publisher.add(draft, record, stream)
        except Error as error:
            error.add_note(f"That is record {len(draft)}, counting from 0. Nothing was written.")
            raise
        count = len(draft)
        sent = engine.publisher.send(draft)
        if sent is None:
            yield engine.inbox, FOREVER
            return [None] * count
        return (yield from answer(sent))  # type: ignore[no-any-return]

    def _dispatch(
        self, topic: Topic, data: Record, sender: str | None, context: object
    ) -> Steps[int]:
        while True:
            engine = yield from self._life.start()
            reached = engine.publisher.dispatch(topic, data, sender, context)
            if reached is not None:
                return reached
            yield engine.inbox, FOREVER

    # Serving

    def listen(self, host: str = "127.0.0.1", port: int = 8000, *, public: bool = False) -> Server:
        """Starts the native server, which runs no Python. With port 0, a free port is chosen.

        Anyone who can connect can read every topic, so an address beyond loopback, or a request
        that came through a proxy, needs `public=True`.

        Raises:
            ListenError: The address cannot be bound.
        """
        return run(self._listen(host, port, public))

    async def listen_async(
        self, host: str = "127.0.0.1", port: int = 8000, *, public: bool = False
    ) -> Server:
        """As `listen`, without blocking the event loop."""
        return await run_async(self._listen(host, port, public))

    async def serve(
        self,
        websocket: WebSocket,
        topics: Topics,
        *,
        subprotocol: str | None = None,
        expires: Expires = None,
        on_message: Callable[[Any], object] | None = None,
        detach: bool = False,
        **options: Unpack[Options],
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
        if not hasattr(websocket, "application_state"):
            raise _checks.wrong_type("serve's first argument", "a WebSocket", websocket)
        request, on_gap = self._request(topics, **options)
        terms = Terms(request, subprotocol, deadline_of(expires), on_message, on_gap, detach)
        engine = self._life.running or await run_async(self._life.start())
        self._life.withdraw_named(request.name)
        await serve(engine, websocket, terms)

    def _listen(self, host: str, port: int, public: bool) -> Steps[Server]:
        engine = yield from self._life.start()
        return (yield from _server.listen(self, engine, host, port, public))

    # Consumer groups

    def consume(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        batch: bool = False,
    ) -> Worker:
        """Shares the whole stream among the group's members. Each entry is handled at least once.

        An entry is acknowledged after the handler returns, and retried if it raises.

        Args:
            handler: Called with each event, `def` or `async def`; with `batch`, with lists.
            since: Where a new group starts, as for `subscribe`. The default is the end.
            claim_after: Seconds after which others take over what a dead member held.
            max_attempts: An entry that fails this often, while others succeed, is moved to the
                stream `<stream>:dead:<group>`.
        """
        job = Job(group, since, claim_after)
        return run(workers.consume(self, self._life, job, handler, max_attempts, batch))

    async def consume_async(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        batch: bool = False,
    ) -> Worker:
        """As `consume`, without blocking the event loop."""
        job = Job(group, since, claim_after)
        return await run_async(workers.consume(self, self._life, job, handler, max_attempts, batch))

    def pipe(
        self,
        queue: DeferredQueue,
        key: str | Iterable[str] = ("DeviceId", "Name"),
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """Puts each entry into the queue, natively, and acknowledges it once it is written.

        Batches are `{tuple of the key's fields: Event}`; for a single str, the field's value is
        the key. So that an old value never follows a newer one, one of the group's members works
        at a time. Another takes over `claim_after` seconds after it dies.
        """
        return run(workers.pipe(self, self._life, Job(group, since, claim_after), queue, key))

    async def pipe_async(
        self,
        queue: DeferredQueue,
        key: str | Iterable[str] = ("DeviceId", "Name"),
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """As `pipe`, without blocking the event loop."""
        job = Job(group, since, claim_after)
        return await run_async(workers.pipe(self, self._life, job, queue, key))

    # Watching

    def stats(self) -> dict[str, Any]:
        """The hub's state and counters. docs/reference.md lists them."""
        return run(self._stats())

    async def stats_async(self) -> dict[str, Any]:
        """As `stats`, without blocking the event loop."""
        return await run_async(self._stats())

    def _stats(self) -> Steps[dict[str, Any]]:
        engine = yield from self._life.start()
        stats: dict[str, Any] = yield from answer(engine.core.stats())
        return stats | {"handler_errors": engine.handler_errors}


def connect(url: str, **options: Any) -> Hub:
    """Makes a Hub with these options, and starts it."""
    return Hub(url, **options).start()


async def connect_async(url: str, **options: Any) -> Hub:
    """As `connect`, without blocking the event loop."""
    return await Hub(url, **options).start_async()
