"""`Hub.publish`, `publish_many` and `dispatch`."""

import dataclasses
import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol

from fanhub import _core
from fanhub._errors import Error, InvalidTypeError
from fanhub._options import checks
from fanhub._options.subscription import Topic
from fanhub._runtime.waiting import FOREVER, Steps, result_of
from fanhub._subscribe.lifecycle import HubLifecycle
from fanhub._values import is_model


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]


class _Model(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


type Record = Mapping[str, Any] | _core.Event | _Dataclass | _Model
"""What can be published: a mapping of fields, an Event, a dataclass or a pydantic model."""


def publish(life: HubLifecycle, topic: Topic, data: Record, stream: str | None) -> Steps[str]:
    engine = life.running or (yield from life.start())
    sent = engine.publisher.publish(topic, data, checks.optional_text("stream", stream))
    ids: list[str] = yield from result_of(sent)
    engine.published_at = time.monotonic()
    engine.sends += 1
    return ids[0]


def publish_many(
    life: HubLifecycle, records: Iterable[Record], stream: str | None
) -> Steps[list[str]]:
    if hasattr(records, "__arrow_c_stream__"):
        raise InvalidTypeError("publish_many takes dicts; for a table, use replay(speed=None)")
    is_one = isinstance(records, Mapping | str | bytes) or is_model(records)
    if is_one or not isinstance(records, Iterable):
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
    engine.sends += 1
    return ids


def dispatch(
    life: HubLifecycle, topic: Topic, data: Record, sender: str | None, context: object
) -> Steps[int]:
    while True:
        engine = yield from life.start()
        reached = engine.publisher.dispatch(topic, data, sender, context)
        if reached is not None:
            engine.sends += 1
            return reached
        yield engine.inbox, FOREVER
