"""The reply bus: one process waits for an answer that arrives at another."""

import datetime
import os
from collections.abc import Callable, Iterable
from typing import Any, Self, cast

from fanhub._bus import settings
from fanhub._bus.engine import BusEngine
from fanhub._bus.replies import AsyncReply, Callbacks, Expectation, Listener, Reply
from fanhub._bus.settings import Payload, RequestId
from fanhub._errors import Error, InvalidValueError
from fanhub._options import checks
from fanhub._options.location import Credentials
from fanhub._runtime.lifecycle import ConnectedLifecycle, Starting
from fanhub._runtime.waiting import Steps, result_of, run, run_async
from fanhub._stats import BusStats

__all__ = ["AsyncReply", "Bus", "Reply"]

Duration = float | datetime.timedelta


class Bus(Starting):
    """Carries one reply to each request's listener, through ZooKeeper.

    Making a bus opens nothing; `start`, or any other use, does. Closing it ends the requests that
    still wait with ClosedError.

    Args:
        zookeeper: "host:port,host:port/chroot", or a list. The default is $ZOOKEEPER_HOSTS, or
            else 127.0.0.1:2181.
        redis: The URL of a Redis for the flags. The default is $REDIS_HOST with $REDIS_PASSWORD,
            or else none; "memory://" is none too.
        credentials: For that Redis, as for `Hub`.
        root: The node under which each request has its own.
        flag_key: A flag's key, in which {id} is the request's id, or {path} its node.
        trust_flag: Lets `publish` return False for a missing flag, without asking ZooKeeper.
        binary: Gives listeners bytes. Otherwise a reply is a str, unless it is not UTF-8.
        auth: "user:password", for ZooKeeper's digest scheme.
        acl: For the nodes that the bus makes, as "scheme:id:permissions". The default admits only
            `auth`'s user, or without that anyone.
        session_timeout: How long the bus may be cut off before its requests fail.
        max_listeners: How many requests may wait at once.
    """

    def __init__(
        self,
        zookeeper: str | Iterable[str] | None = None,
        *,
        redis: str | None = None,
        credentials: Credentials | None = None,
        root: str = "/event/bus/watcher",
        flag_key: str = "fanhub:bus:{path}",
        trust_flag: bool = False,
        binary: bool = False,
        auth: str | tuple[str, str] | None = None,
        acl: str | Iterable[str] | None = None,
        session_timeout: Duration = 10.0,
        max_listeners: int = 15_000,
    ) -> None:
        checked = settings.make_settings(
            zookeeper,
            root=root,
            flag_key=flag_key,
            trust_flag=trust_flag,
            auth=auth,
            acl=acl,
            session_timeout=session_timeout,
            max_listeners=max_listeners,
        )
        location = settings.redis_location(redis, credentials)
        if trust_flag and location.address is None:
            raise InvalidValueError("trust_flag needs `redis`, where the flags are")
        self._binary = bool(binary)
        self._name = f"{checked.name} {checked.root or '/'}"
        self._life: ConnectedLifecycle[BusEngine] = ConnectedLifecycle(
            "the bus", lambda: BusEngine(checked, location)
        )

    def __repr__(self) -> str:
        return f"<fanhub.Bus {self._name} ({self._life.state})>"

    def start(self) -> Self:
        """Returns once there is a session. Later outages are ridden out.

        Raises:
            ConnectError: ZooKeeper cannot be reached. The bus may be started again.
        """
        run(self._life.start())
        return self

    def expect(self, request_id: RequestId | None = None, timeout: Duration = 30.0) -> Reply:
        """Listens for one reply, and returns a Future once it can be published to.

        Without `request_id` a random one is made; either way it is the Future's `id`.

        Raises:
            InvalidValueError: The id has a listener already, or cannot name a node.
            BusError: There are too many listeners, or ZooKeeper refused the node.
            AccessError: The root's ACL does not admit this client.
            ConnectError: ZooKeeper cannot be reached.
        """
        return Reply(run(self._arm(request_id, timeout)), None)

    def expect_async(
        self, request_id: RequestId | None = None, timeout: Duration = 30.0
    ) -> Expectation:
        """As `expect`, for `async with`: armed on entry, and cleaned up on exit.

        Inside the block, `await reply` gives the answer. Awaiting this instead of entering it
        gives the same object, which then listens until its timeout.
        """
        return Expectation(lambda: self._arm(request_id, timeout))

    def add_listener(
        self,
        request_id: RequestId | None,
        on_message: Callable[[Any], object],
        timeout: Duration = 30.0,
        on_timeout: Callable[[], object] | None = None,
        *,
        on_error: Callable[[Error], object] | None = None,
    ) -> Reply:
        """As `expect`, and calls one of the callbacks, once, unless the Future is cancelled.

        They run on a pool of threads, where one that blocks delays no other. Coroutines run on the
        event loop that made this call, or else on one that the bus provides. If only one of
        `on_timeout` and `on_error` is given, it is called for every ending without a reply.
        """
        return run(self._add_listener(request_id, on_message, timeout, on_timeout, on_error))

    async def add_listener_async(
        self,
        request_id: RequestId | None,
        on_message: Callable[[Any], object],
        timeout: Duration = 30.0,
        on_timeout: Callable[[], object] | None = None,
        *,
        on_error: Callable[[Error], object] | None = None,
    ) -> Reply:
        """As `add_listener`, without blocking the event loop."""
        steps = self._add_listener(request_id, on_message, timeout, on_timeout, on_error)
        return await run_async(steps)

    def publish(self, request_id: RequestId, response: Payload) -> bool:
        """Returns True if a listener took the reply, and False if none waits for it any more.

        Raises:
            InvalidValueError: The id cannot name a node, or the reply is too large.
            AccessError: The node's ACL does not admit this client.
            UnknownOutcomeError: The link broke, and the reply may or may not have been delivered.
            ConnectError: ZooKeeper cannot be reached, and nothing was sent.
        """
        return run(self._publish(request_id, response))

    async def publish_async(self, request_id: RequestId, response: Payload) -> bool:
        """As `publish`, without blocking the event loop."""
        return await run_async(self._publish(request_id, response))

    def stats(self) -> BusStats:
        """The bus's state and counters."""
        return run(self._stats())

    async def stats_async(self) -> BusStats:
        """As `stats`, without blocking the event loop."""
        return await run_async(self._stats())

    def _arm(self, request_id: object, timeout: object) -> Steps[Listener]:
        name = os.urandom(16).hex() if request_id is None else settings.request_id(request_id)
        seconds = settings.timeout(timeout)
        engine = yield from self._life.start()
        pending = engine.core.listen(name, seconds)
        listener = Listener(name, seconds, pending, engine, self._binary, self)
        try:
            yield from result_of(pending.armed)
        except BaseException:  # A caller that is interrupted gets no handle to cancel it with.
            listener.abandon()
            raise
        return listener

    def _add_listener(
        self,
        request_id: object,
        on_message: Callable[[Any], object],
        timeout: object,
        on_timeout: Callable[[], object] | None,
        on_error: Callable[[Error], object] | None,
    ) -> Steps[Reply]:
        if not callable(on_message):
            raise checks.wrong_type("on_message", "a function", on_message)
        checks.function("on_timeout", on_timeout)
        checks.function("on_error", on_error)
        listener = yield from self._arm(request_id, timeout)
        return Reply(listener, Callbacks(on_message, on_timeout, on_error))

    def _publish(self, request_id: object, response: object) -> Steps[bool]:
        name, data = settings.request_id(request_id), settings.payload(response)
        engine = yield from self._life.start()
        taken: bool = yield from result_of(engine.core.publish(name, data))
        return taken

    def _stats(self) -> Steps[BusStats]:
        engine = yield from self._life.start()
        mine = {"discarded": engine.discarded, "handler_errors": engine.handler_errors}
        return cast("BusStats", engine.core.stats() | mine)
