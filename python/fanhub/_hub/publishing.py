"""A hub's ways to send records."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from fanhub import _core
from fanhub._core import Event
from fanhub._errors import Error, InvalidTypeError
from fanhub._hub.base import HubBase
from fanhub._options import checks
from fanhub._options.subscription import Topic
from fanhub._runtime.waiting import FOREVER, Steps, result_of, run, run_async

Record: TypeAlias = Mapping[str, Any] | Event


class Publishing(HubBase):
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
        sent = engine.publisher.publish(topic, data, checks.optional_text("stream", stream))
        if sent is None:
            yield engine.inbox, FOREVER
            return None
        ids: list[str] = yield from result_of(sent)
        return ids[0]

    def _publish_many(self, records: Iterable[Record], stream: str | None) -> Steps[list[Any]]:
        if hasattr(records, "__arrow_c_stream__"):
            raise InvalidTypeError("publish_many takes dicts; for a table, use replay(speed=None)")
        if isinstance(records, Mapping | str | bytes) or not isinstance(records, Iterable):
            raise checks.wrong_type("records", "an iterable of dicts", records)
        stream = checks.optional_text("stream", stream)
        engine = yield from self._life.start()
        batch = _core.PublishBatch()
        try:
            for record in records:
                engine.publisher.add(batch, record, stream)
        except Error as error:
            error.add_note(f"That is record {len(batch)}, counting from 0. Nothing was written.")
            raise
        count = len(batch)
        sent = engine.publisher.send(batch)
        if sent is None:
            yield engine.inbox, FOREVER
            return [None] * count
        return (yield from result_of(sent))  # type: ignore[no-any-return]

    def _dispatch(
        self, topic: Topic, data: Record, sender: str | None, context: object
    ) -> Steps[int]:
        while True:
            engine = yield from self._life.start()
            reached = engine.publisher.dispatch(topic, data, sender, context)
            if reached is not None:
                return reached
            yield engine.inbox, FOREVER
