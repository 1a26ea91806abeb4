"""`model=`, publishing models, and events that are made by hand."""

import asyncio
import dataclasses
import datetime
import enum
import ipaddress
import pickle
import sys
from typing import Annotated, Literal

import fanhub
import pydantic
import pytest
from support import take, until

MOMENT = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)


class Reading(pydantic.BaseModel):
    device: str = pydantic.Field(alias="DeviceId")
    value: float = pydantic.Field(alias="Value", lt=100)


class Mode(enum.Enum):
    ECO = "eco"


@dataclasses.dataclass(slots=True)
class Place:
    lat: float
    lon: float


@dataclasses.dataclass(slots=True)
class Report:
    DeviceId: str
    place: Place
    cells: list[int]
    battery: float | None
    at: datetime.datetime
    mode: Mode
    on: bool
    note: str


class Gateway(pydantic.BaseModel):
    DeviceId: int
    address: ipaddress.IPv4Address
    uptime: datetime.timedelta
    readings: list[Reading]


class Level(enum.Enum):
    LOW = 1


class Strict(pydantic.BaseModel, strict=True, extra="forbid"):
    value: float = pydantic.Field(validation_alias="Value")
    at: datetime.datetime
    level: Level
    pair: tuple[int, int]


@dataclasses.dataclass
class Settings:
    gear: Literal[1, 2]
    level: Level
    period: datetime.timedelta
    value: Annotated[float, pydantic.Field(alias="Value")]


def publish(hub, *values):
    hub.publish_many({"DeviceId": 7, "Value": value} for value in values)


def values(readings):
    return [reading.value for reading in readings]


@pytest.mark.parametrize("layout", [{}, {"payload_field": "body"}, {"payload_format": "msgpack"}])
@pytest.mark.parametrize(
    "record",
    [
        Reading(DeviceId="7", Value=21.5),
        Report("7", Place(52.5, 13.4), [1, 2], None, MOMENT, Mode.ECO, False, '{"text": 1}'),
        Strict(Value=1.5, at=MOMENT, level=Level.LOW, pair=(1, 2)),
        Settings(2, Level.LOW, datetime.timedelta(seconds=90), 1.5),
        Gateway(
            DeviceId=7, address="10.0.0.1", uptime=90, readings=[Reading(DeviceId="a", Value=1)]
        ),
    ],
    ids=lambda record: type(record).__name__,
)
def test_what_is_published_comes_back_equal(connect, layout, record):
    hub = connect(**layout)
    subscription = hub.subscribe(7, model=type(record))
    hub.publish(7, record)
    assert take(subscription, 1) == [record]
    hub.dispatch(7, record)
    assert take(subscription, 1) == [record]


def test_several_models_are_published_at_once(hub):
    subscription = hub.subscribe(7, model=Reading)
    hub.publish_many(Reading(DeviceId="7", Value=value) for value in (1, 2))
    assert values(take(subscription, 2)) == [1, 2]


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_handler_gets_the_valid_and_the_others_are_counted(hub, caplog, batch, is_async):
    got = []

    def note(item):
        assert item
        got.extend(item if batch else [item])

    async def note_async(item):
        note(item)

    hub.on(7, model=Reading, batch=batch)(note_async if is_async else note)
    wrong = hub.publish(7, {"Value": "hot"})
    hub.drain()
    publish(hub, 1, 100, 2)
    hub.drain()
    assert values(got) == [1, 2]
    assert (hub.stats()["invalid"], hub.stats()["handler_errors"]) == (2, 0)
    assert f"the record {wrong} of the topic '7' does not validate against Reading" in caplog.text
    assert "valid number" in caplog.text
    assert "fanhub_invalid_total 2" in hub.metrics()


def test_every_way_of_iterating_passes_over_the_invalid(hub):
    one, looped, batched, awaited = (
        hub.subscribe(7, model=Reading, batch=batch) for batch in (False, False, 2, False)
    )
    publish(hub, "", 1, "x", "y", 2, 500)
    hub.drain()

    async def read():
        return [await anext(awaited), await awaited.get_async()]

    assert values(take(one, 2)) == values([next(looped), next(looped)]) == [1, 2]
    assert [values(each) for each in take(batched, 2)] == [[1], [2]]
    assert values(asyncio.run(read())) == [1, 2]
    with pytest.raises(TimeoutError):
        one.get(0)
    assert hub.stats()["invalid"] == 4 + 3 + 4 + 3


def test_a_payload_is_taken_at_its_word(connect):
    hub = connect(payload_field="body")
    subscription = hub.subscribe(7, model=Strict)
    good = {"Value": 1.5, "at": MOMENT, "level": 1, "pair": [1, 2]}
    wrong = [{"Value": "1.5"}, {"pair": "[1, 2]"}, {"other": 1}]
    hub.publish_many({"DeviceId": 7} | good | change for change in [*wrong, {"Value": 2}])
    assert values(take(subscription, 1)) == [2]
    assert hub.stats()["invalid"] == 3


def test_a_validator_is_given_the_event_and_may_raise_anything(connect):
    class Located(pydantic.BaseModel):
        share: float
        topic: str = pydantic.Field("", validate_default=True)

        @pydantic.field_validator("topic")
        @classmethod
        def from_event(cls, _, info):
            return f"{info.context.topic} {1 / info.data['share']}"

    hub = connect(topic_field=None)
    subscription = hub.subscribe(fanhub.ALL, model=Located)
    hub.publish_many([{"share": 0}, {"share": 2}])
    assert take(subscription, 1)[0].topic == "DeviceData 0.5"
    assert hub.stats()["invalid"] == 1


@pytest.mark.needs_redis
@pytest.mark.parametrize("batch", [False, True])
def test_a_worker_makes_a_dead_letter_of_the_invalid(hub, redis, batch):
    got = []
    options = {"group": "g", "max_attempts": 2, "give_up_after": 0, "batch": batch}
    worker = hub.consume(got.extend if batch else got.append, model=Reading, **options)
    publish(hub, 1, "hot", 2)
    until(lambda: publish(hub, 3) or worker.stats()["dead"])
    hub.drain()
    assert set(values(got)) == {1, 2, 3}
    [(_, letter)] = redis.client.xrange("DeviceData:dead:g")
    assert b"hot" in b" ".join(letter.values())
    assert hub.stats()["invalid"] == 1


def test_mistakes_name_their_cause(memory, monkeypatch):
    for model in (type("Plain", (), {}), Reading(DeviceId="7", Value=1), 5):
        with pytest.raises(fanhub.InvalidTypeError, match="model must be a class"):
            memory.subscribe(7, model=model)
    with pytest.raises(ValueError, match="a table has no models"):
        memory.subscribe(7, model=Reading, batch="table")
    with pytest.raises(TypeError, match="an iterable of"):
        memory.publish_many(Reading(DeviceId="7", Value=1))
    with pytest.raises(TypeError, match="a dataclass or a pydantic model, not type"):
        memory.publish(7, Place)
    monkeypatch.setitem(sys.modules, "pydantic", None)
    with pytest.raises(fanhub.MissingExtraError, match=r"fanhub\[models\]"):
        memory.on(7, model=Place)
    assert memory.publish(7, Place(1, 2))


def test_an_event_that_is_made_by_hand_reads_like_any_other():
    data = {"Value": "21.5", "ENERGY": {"Power": 3, "cells": [1.5]}, "Timestamp": MOMENT}
    made = fanhub.Event(7, data)
    for event in (made, pickle.loads(pickle.dumps(made))):
        assert (event.topic, event.id, event.stream, event.time) == ("7", None, None, MOMENT)
        assert (event.number("Value"), event["ENERGY.cells.0"]) == (21.5, 1.5)
        assert event.data == data | {"Timestamp": MOMENT.isoformat()}
    full = fanhub.Event("a", Place(1, 2), id="1714564800000-0", stream="s", sender="me", context=[])
    assert (full.time, full.stream, full.sender, full.context) == (MOMENT, "s", "me", [])
    assert full.json == '{"lat":1,"lon":2}'
    for arguments, options in [(("", {}), {}), ((7, {}), {"id": "x"}), ((7, [1]), {})]:
        with pytest.raises(fanhub.Error):
            fanhub.Event(*arguments, **options)
