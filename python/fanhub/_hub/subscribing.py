"""A hub's subscriptions and handlers."""

from collections.abc import Callable
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from fanhub import _core
from fanhub._core import Event
from fanhub._errors import Gap, InvalidTypeError
from fanhub._hub.base import HubBase
from fanhub._options import checks
from fanhub._options.subscription import Since, Topic, Topics, make_spec
from fanhub._runtime.waiting import Steps, result_of, run, run_async
from fanhub._subscribe import places
from fanhub._subscribe.handler import HandlerSpec
from fanhub._subscribe.subscription import Subscription

Function = TypeVar("Function", bound=Callable[[Any], object])


class Options(TypedDict, total=False):
    """What every way of subscribing takes. `Hub.subscribe` describes them."""

    name: str | None
    since: Since
    snapshot: bool
    latest: str | bool | None
    on_gap: Callable[[Gap], object] | None


class Subscribing(HubBase):
    def on(
        self, topics: Topics, *, batch: bool | int = False, **options: Unpack[Options]
    ) -> Callable[[Function], Function]:
        """Makes the decorated function, `def` or `async def`, a handler. See `subscribe`.

        This does not start the hub. Redefining a top-level function replaces its handler, so
        running a notebook's cell again leaves one.
        """
        spec, on_gap = self._request(topics, **options)
        size = checks.batch_size(batch)

        def declare(function: Function) -> Function:
            checks.function("a handler", function)
            run(self._life.declare(HandlerSpec(spec, function, size, on_gap)))
            return function

        return declare

    @overload
    def subscribe(  # type: ignore[overload-overlap]  # False is an int too.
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
        batch: Literal[True] | int,
        **options: Unpack[Options],
    ) -> Subscription[list[Event]]: ...

    def subscribe(
        self,
        topics: Topics,
        handler: Callable[[Any], object] | None = None,
        *,
        batch: bool | int = False,
        **options: Unpack[Options],
    ) -> Subscription[Any]:
        """Subscribes to topics: each record arrives once and in order, or a gap is reported.

        Args:
            topics: A str or an integer (always exact), a Prefix, ALL, or an iterable of these.
            handler: Called with each event, in order, on a thread of the hub's; a coroutine runs
                on the event loop that subscribed. Its exceptions are logged. Without one, iterate
                over the subscription.
            batch: Deliver lists of whatever has arrived, instead of single events: of at most
                this many, or with True, 5,000.
            name: Replaces any earlier subscription with this name. In a hub with a `group`, it
                also names the place that this resumes from.
            since: Where to start: a position, an entry id, an aware datetime, a timedelta, or
                "0" for all there is. The default is now, or in a hub with a `group`, its place.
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
        batch: bool | int = False,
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
        return engine.publisher.count_subscribers(topic) > 0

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
    ) -> tuple[_core.SubscriptionSpec, Callable[[Gap], object] | None]:
        if unknown:
            raise InvalidTypeError(f"there is no option {min(unknown)!r}")
        checks.function("on_gap", on_gap)
        spec = make_spec(
            self._settings, topics, name=name, since=since, snapshot=snapshot, latest=latest
        )
        return spec, on_gap

    def _subscribe(
        self,
        topics: Topics,
        function: Callable[[Any], object] | None,
        batch: bool | int,
        options: Options,
    ) -> Steps[Subscription[Any]]:
        checks.function("handler", function)
        batch = checks.batch_size(batch)
        spec, on_gap = self._request(topics, **options)
        engine = yield from self._life.start()
        if function is not None or spec.name:
            yield from engine.refresh_places()
        if function is not None:
            declared = HandlerSpec(spec, function, batch, on_gap)
            handler = yield from self._life.add_handler(engine, declared)
            return Subscription(self, engine, handler.mailbox, spec.name, topics)
        mailbox = _core.Mailbox()
        subscription: Subscription[Any] = Subscription(self, engine, mailbox, spec.name, topics)
        if engine.has_bookmark:
            mailbox.identify(places.identity(spec, None))
        subscription._make_readable(batch, on_gap)
        self._life.withdraw_named(spec.name)
        yield from result_of(engine.core.subscribe(mailbox, spec))
        if spec.snapshot:
            yield from result_of(engine.core.await_snapshot(mailbox))
        return subscription

    def _unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        return self._life.unsubscribe(name if callable(name) else checks.text("name", name))
