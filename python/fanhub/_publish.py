"""`Hub.publish`, `publish_many` and `dispatch`."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from fanhub import _core
from fanhub._errors import Error, InvalidTypeError
from fanhub._options import checks
from fanhub._options.subscription import Topic
from fanhub._runtime.waiting import FOREVER, Steps, result_of
from fanhub._subscribe.lifecycle import HubLifecycle

type Record = Mapping[str, Any] | _core.Event


def publish(life: HubLifecycle, topic: Topic, data: Record, stream: str | None) -> Steps[str]:
    engine = life.running or (yield from life.start())
    sent = engine.publisher.publish(topic, data, checks.optional_text("stream", stream))
    ids: list[str] = yield from result_of(sent)
    engine.published_at = time.monotonic()
    return ids[0]


def publish_many(
    life: HubLifecycle, records: Iterable[Record], stream: str | None
) -> Steps[list[str]]:
    if hasattr(records, "__arrow_c_stream__"):
        raise InvalidTypeError("publish_many takes dicts; for a table, use replay(speed=None)")
    if isinstance(records, Mapping | str | bytes) or not isinstance(records, Iterable):
        raise checks.wrong_type("records", "an iterable of dicts", records)
    stream = checks.optional_text("stream", stream)
    engine = yield from life.start()
    batch = _core.PublishBatch()
    try:
        for record in records:
            engine.publisher.add(batch, record, stream)
    except Error as error:
        error.add_note(f"That is record {len(batch)}, counting from 0. Nothing was written.")
        raise
    ids: list[str] = yield from result_of(engine.publisher.send(batch))
    engine.published_at = time.monotonic()
    return ids


def dispatch(
    life: HubLifecycle, topic: Topic, data: Record, sender: str | None, context: object
) -> Steps[int]:
    while True:
        engine = yield from life.start()
        reached = engine.publisher.dispatch(topic, data, sender, context)
        if reached is not None:
            return reached
        yield engine.inbox, FOREVER
