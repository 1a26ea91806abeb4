"""`where` has one meaning, through each of Python's interfaces."""

import datetime
import json
import random

import fanhub
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import PATIENCE, ids, take, until

BIG = 2**53
FLAT = ["9", "40", "40.0", "4e1", "100", "-3", "AUTO", "", "nan", "007", "True", "1", str(BIG + 1)]
FLAT_CASES = [
    (40, ["40", "40.0", "4e1"]),
    ("40", ["40"]),
    ({"lt": 40}, ["9", "-3", "1"]),
    ({"lt": "40"}, ["9", "-3", "1"]),
    ({"ge": 40, "le": 100}, ["40", "40.0", "4e1", "100"]),
    ({"gt": BIG}, [str(BIG + 1)]),
    (BIG, []),
    (BIG + 1, [str(BIG + 1)]),
    (7, []),
    (["AUTO", 9, "007"], ["9", "AUTO", "007"]),
    ([], []),
    (True, ["True", "1"]),
    (None, [""]),
    ({"ne": [40, "AUTO", 1]}, ["9", "100", "-3", "nan", "007", "True", str(BIG + 1)]),
    ({"ne": None}, [value for value in FLAT if value]),
    ({"ge": "A", "lt": "B"}, ["AUTO"]),
    (np.array([9, 100]), ["9", "100"]),
    ({np.float32(9), 1}, ["9", "1"]),
    (pa.array(["AUTO"]), ["AUTO"]),
]


def test_flat_text(redis, hub):
    # Together, so that each filter picks from what is shared; and in history, alone.
    live = [hub.subscribe(7, where={"V": condition}) for condition, _ in FLAT_CASES]
    redis.add({"DeviceId": 7, "Id": -1})
    for number, value in enumerate(FLAT):
        redis.add({"DeviceId": 7, "Id": number, "V": value})
    until(lambda: hub.stats()["entries"] == len(FLAT) + 1)
    for events, (condition, expected) in zip(live, FLAT_CASES, strict=True):
        due = [FLAT.index(value) for value in expected]
        assert ids(hub.history(where={"V": condition}, columns="Id").to_pylist()) == due, condition
        assert ids(take(events, len(due))) == due, condition
        with pytest.raises(TimeoutError):
            events.get(0)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"e.power": {"gt": 10}}, [1, 2]),
        ({"rx.0.rssi": -70}, [0]),
        ({"on": False}, [1]),
        ({"on": {"ne": True}}, [1]),
        ({"on": None}, [2]),
        ({"e": {"ne": None}, "topic": ["a", "c"]}, [0, 2]),
        ({"site": "north"}, [0, 1, 2]),
        ({}, [0, 1, 2]),
    ],
)
def test_nested_records(redis, connect, where, expected):
    records = [
        {"DeviceId": "a", "e": {"power": 5}, "rx": [{"rssi": -70}], "on": True},
        {"DeviceId": "b", "e": {"power": 12.5}, "rx": [], "on": False},
        {"DeviceId": "c", "e": {"power": "11"}, "on": None},
    ]
    body = json.dumps([record | {"Id": n} for n, record in enumerate(records)])
    redis.add({"site": "north", "body": body})
    hub = connect(payload_field="body")
    assert ids(hub.history(where=where, columns="Id").to_pylist()) == expected
    assert (
        ids(hub.subscribe(fanhub.ALL, where=where, since="0", batch=True).get(PATIENCE)) == expected
    )


def test_bounds_that_are_times(redis, hub):
    for number, time in enumerate(
        [1_441_886_399_000, "2015-09-10 12:00:00", "2015-09-10T15:00+02:00"]
    ):
        redis.add({"DeviceId": 7, "Id": number, "Timestamp": time, "due": time})
    noon = datetime.datetime(2015, 9, 10, 12, tzinfo=datetime.UTC)
    for path in ("Timestamp", "time", "due"):
        for bound, expected in (({"ge": noon}, [1, 2]), ({"le": "2015-09-10T12:00:00Z"}, [0, 1])):
            assert ids(hub.history(where={path: bound}, columns="Id").to_pylist()) == expected


def test_declared_types_and_missing_values_count(redis, connect):
    for number, value in enumerate(["21,5", "-999", "30"]):
        redis.add({"DeviceId": 7, "Id": number, "V": value})
    hub, where = connect(types={"V": float}, missing=-999), {"V": {"lt": 25}}
    assert hub.history(where=where)["V"].to_pylist() == [21.5]
    assert hub.subscribe(7, where=where, since="0").table(PATIENCE)["V"].to_pylist() == [21.5]


def test_many_filters_agree_with_pandas_while_they_fall_behind(connect):
    rng, hub = random.Random(18), connect(max_buffer=2000)
    bounds = [(rng.randrange(100), rng.choice("ab")) for _ in range(30)]
    readers = [
        hub.subscribe(range(3), where={"Name": name, "Value": {"lt": bound}})
        for bound, name in bounds
    ]
    frame = pd.DataFrame(
        {"Id": n, "DeviceId": n % 4, "Name": rng.choice("ab"), "Value": rng.uniform(0, 100)}
        for n in range(4000)
    )
    hub.publish_many(frame.to_dict("records"))
    for events, (bound, name) in zip(readers, bounds, strict=True):
        due = frame[(frame.DeviceId < 3) & (frame.Name == name) & (frame.Value < bound)]
        assert ids(take(events, len(due))) == list(due.Id)
        with pytest.raises(TimeoutError):
            events.get(0)


def test_snapshots_latest_and_dispatch(connect):
    hub, where = connect(retain=True), {"Value": {"gt": 5}}
    hub.publish_many({"Id": n, "DeviceId": n % 2, "Value": v} for n, v in enumerate([9, 9, 1, 8]))
    until(lambda: hub.stats()["entries"] == 4)
    none = hub.subscribe(fanhub.ALL, where={"Value": 0}, snapshot=True)
    events = hub.subscribe(fanhub.ALL, where=where, snapshot=True, latest=True)
    assert ids(take(events, 1)) == [3]
    for number, value in ((4, 7), (5, 0)):
        hub.dispatch(0, {"Id": number, "Value": value})
    assert ids(take(events, 1)) == [4]
    assert ids(take(none, 1)) == [5]


def test_one_function_may_have_two_filters(hub):
    seen = []
    for bound in ({"lt": 1}, {"gt": 8}):
        hub.on(7, where={"Id": bound})(_note)
    _note.seen = seen
    hub.publish_many({"DeviceId": 7, "Id": n} for n in range(10))
    until(lambda: sorted(seen) == [0, 9])


def _note(event):
    _note.seen.append(event["Id"])


@pytest.mark.needs_redis
def test_groups_acknowledge_what_does_not_match(redis, hub):
    consumed, piped = [], {}
    where = {"Name": "speed"}
    hub.consume(consumed.append, group="c", where=where)
    hub.pipe(fanhub.DeferredQueue(piped.update, period=0.01), "Lane", group="p", where=where)
    for number in range(10):
        fields = {"Name": "speed", "Lane": "x"} if number in (2, 5) else {"Name": "flow"}
        redis.add({"DeviceId": 7, "Id": number} | fields)
    groups = lambda: redis.client.xinfo_groups("DeviceData")  # noqa: E731
    until(lambda: [(each["lag"], each["pending"]) for each in groups()] == [(0, 0)] * 2)
    assert (ids(consumed), ids(piped.values())) == ([2, 5], [5])
    assert redis.client.keys("*dead*") == []


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("Value < 40", "must be a dict"),
        ({"Value": {"<": 40}}, "not lt, le"),
        ({"e": {"power": 1}}, "e.power"),
        ({"Value": {}}, "no condition"),
        ({"Value": {"lt": None}}, "needs a number"),
        ({"Value": [[1]]}, "with an array"),
        ({"Value": float("nan")}, "not valid"),
        ({"Value": datetime.date.today()}, "a time goes with"),
        ({1: 2}, "must be a str"),
        ({"Value": list(range(9999))}, "16 KiB"),
        (dict.fromkeys(map(str, range(33)), 1), "32 fields"),
    ],
)
def test_a_bad_filter_names_its_fault(memory, where, cause):
    for call in (memory.subscribe, memory.history):
        with pytest.raises(fanhub.Error, match=cause):
            call(7, where=where)


def test_a_table_warns_of_a_field_that_no_record_has(hub):
    hub.publish(7, {"Value": 1})
    with pytest.warns(fanhub.TableWarning, match="where=.Valeu. names no field"):
        assert len(hub.history(where={"Valeu": 1})) == 0
