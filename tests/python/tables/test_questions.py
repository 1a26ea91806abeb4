"""`last`, `columns`, `current`, `series`, and scanning batches."""

import asyncio
import json
import random

import duckdb
import fanhub
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from support import ids

START = 1_700_000_000_000
AGGREGATES = ["mean", "min", "max", "sum", "count", "first", "last"]


def fleet(hub, count=3000, streams=(None,)):
    """Uneven devices, whose readings come late, out of order, and sometimes as words."""
    rng = random.Random(18)
    records = [
        {
            "Id": number,
            "DeviceId": int(rng.paretovariate(0.7)) % 13,
            "Name": rng.choice(["speed", "speed", "flow", "PM2.5"]),
            "Value": rng.choice(["nan", "AUTO"]) if number % 50 == 0 else rng.gauss(40, 30),
            "Timestamp": START + 300 * number - rng.randrange(200_000),
        }
        for number in range(count)
    ]
    for first in range(0, count, 20):
        hub.publish_many(records[first : first + 20], rng.choice(streams))
    frame = pd.DataFrame(records)
    return frame.assign(
        Value=pd.to_numeric(frame.Value, errors="coerce"),
        time=pd.to_datetime(frame.Timestamp, unit="ms", utc=True).dt.as_unit("ns"),
    )


@pytest.mark.parametrize("streams", [["DeviceData"], ["c", "a", "b"]], ids=len)
def test_last_is_the_end_of_history(connect, streams):
    hub = connect(stream=streams)
    fleet(hub, streams=streams)
    since, until = (hub.history()["id"][row] for row in (500, 2500))
    for topics in (fanhub.ALL, [1], [12]):
        for options in ({}, {"where": {"Value": {"lt": 10}}}, {"since": since, "until": until}):
            whole = ids(hub.history(topics, **options).to_pylist())
            for last in (0, 1, 100, 5000):
                table = hub.history(topics, last=last, **options)
                assert ids(table.to_pylist()) == (whole[-last:] if last else [])
    with pytest.raises(ValueError, match="give limit"):
        hub.history(limit=1, last=1)


@pytest.mark.needs_redis
def test_last_may_begin_among_an_entrys_records(redis, hub):
    redis.add({"body": json.dumps([{"DeviceId": 7, "Id": n} for n in range(5)])})
    assert ids(hub.history(last=2).to_pylist()) == [3, 4]


@pytest.mark.needs_redis
def test_last_reads_only_the_end_and_warns_only_if_it_reaches_a_trim(redis, connect):
    redis.write(30_000)
    redis.client.xtrim("DeviceData", 29_000, approximate=False)
    sent = lambda: redis.client.info("stats")["total_net_output_bytes"]  # noqa: E731
    hub = connect()
    before = sent()
    assert ids(hub.history(since="1h", last=3).to_pylist()) == [29_997, 29_998, 29_999]
    assert sent() - before < 100_000
    with pytest.warns(fanhub.TableWarning, match="trimmed"):
        assert len(hub.history(since="1h", last=29_001)) == 29_000


def test_columns(redis, connect):
    hub = connect(types={"n": int})
    record = {"DeviceId": 7, "id": "own", "Value": "AUTO", "e": {"a": 1, "b": 2}, "each": 3, "n": 1}
    redis.add({"body": json.dumps(record | {"rx": [{"rssi": -70}]})})
    table = hub.history(columns=["rx.0.rssi", "e", "time", "value", "id_"])
    assert table.drop_columns(["topic", "id", "time"]).to_pylist() == [
        {"rx.0.rssi": -70, "e.a": 1, "e.b": 2, "Value": None, "Value_text": "AUTO", "id_": "own"}
    ]
    assert table.column_names[3:6] == ["rx.0.rssi", "e.a", "e.b"]
    assert hub.history(columns=[], where={"n": 1}).column_names == ["topic", "id", "time"]
    assert hub.history(8, columns="n").column_names == ["topic", "id", "time", "n"]
    with pytest.warns(fanhub.TableWarning, match="columns=.nope. names no field"):
        assert hub.history(columns="nope")["nope"].to_pylist() == [None]


def test_series_agrees_with_pandas(hub):
    frame = fleet(hub).dropna().sort_values("time", kind="stable")
    groups = frame.groupby(["DeviceId", frame.time.dt.floor("45s"), "Name"]).Value
    for agg in AGGREGATES:
        expected = groups.agg(agg).unstack(fill_value=0 if agg == "count" else None)
        expected = expected.rename_axis(index=["topic", "time"], columns=None).reset_index()
        got = hub.series(every="45s", agg=agg).to_pandas().astype({"topic": int})
        pd.testing.assert_frame_equal(got, expected, rtol=1e-12)
    some = hub.series([2, 1], ["speed", "flow"], every="1d", where={"Value": {"gt": 50}})
    fast = frame[(frame.DeviceId == 1) & (frame.Name == "speed") & (frame.Value > 50)]
    assert some.column_names == ["topic", "time", "speed", "flow"]
    assert some["speed"][0].as_py() == pytest.approx(fast.Value.mean())


def test_series_of_nested_records(redis, connect):
    for seconds, on in ((-61, True), (-1, False), (-2, True)):
        record = {"DeviceId": 7, "at": seconds, "e": {"kW": seconds}, "on": on, "time": 1, "s": "x"}
        redis.add({"body": json.dumps(record)})
    hub = connect(time_field="at", time_format="s")
    table = asyncio.run(hub.series_async())
    assert table["time"].cast("int64").to_pylist() == [-120 * 10**9, -60 * 10**9]
    assert table.drop_columns(["topic", "time"]).to_pydict() == {
        "e.kW": [-61, -1.5],
        "on": [1, 0.5],
        "time_": [1, 1],
    }
    with pytest.warns(fanhub.TableWarning, match="names has .kW.*e.kW"):
        assert hub.series(names="kW").column_names == ["topic", "time", "kW"]
    for options, cause in (({"agg": "avg"}, "one of"), ({"every": "1M"}, "every")):
        with pytest.raises(ValueError, match=cause):
            hub.series(**options)


def test_current_agrees_with_pandas(hub):
    last = fleet(hub).drop_duplicates(["DeviceId", "Name"], keep="last")
    expected, got = last.sort_values(["DeviceId", "Name"]), hub.current().to_pandas()
    assert list(got) == ["topic", "name", "value", "text", "time", "id"]
    assert (list(got.topic.astype(int)), list(got.name), list(got.time)) == (
        list(expected.DeviceId),
        list(expected.Name),
        list(expected.time),
    )
    np.testing.assert_array_equal(got.value, expected.Value)
    slow = hub.current(where={"Value": {"lt": 40}})
    assert slow["value"].to_pylist() == list(expected.Value[expected.Value < 40])
    assert hub.current("nobody").schema == hub.current().schema


@pytest.mark.needs_redis
def test_current_of_mixed_shapes(redis, hub):
    for record in (
        {"alarm": "ok", "fix": {"lat": 1}, "cfg": None, "serial": 2**60 + 1},
        {"alarm": "OVERHEAT"},
        {"rpm": 0, "fix": None, "cfg": {"on": True}},
        [{"Name": "t", "Value": v, "Timestamp": START + v} for v in (3, 1)],
    ):
        records = record if isinstance(record, list) else [record]
        redis.add({"body": json.dumps([each | {"DeviceId": 7} for each in records])})
    assert [(row["name"], row["value"], row["text"]) for row in hub.current(7).to_pylist()] == [
        ("alarm", None, "OVERHEAT"),
        ("cfg.on", 1, "true"),
        ("fix", None, None),
        ("rpm", 0, None),
        ("serial", 2.0**60, str(2**60 + 1)),
        ("t", 3, None),
    ]


def test_batches_scan_as_the_table_that_history_gives(hub):
    cases = {
        "widens": [1, 2, 3, 4.5, 5],
        "ends_as_text": ["21.50", "N/A", "x", "y", "z"],
        "begins_with_words": ["N/A", "-", 1, 2, 3],
    }
    records = [{name: values[n] for name, values in cases.items()} for n in range(5)]
    hub.publish_many(record | {"DeviceId": 7} for record in records)
    hub.publish(7, {"late": 1})
    expected, batches = hub.history(), hub.history_batches(rows=2)
    with pytest.warns(fanhub.TableWarning, match="ends_as_text"):
        assert pa.table(batches).to_pylist() == expected.to_pylist()
    hub.publish(7, {"later": 1})
    assert polars.DataFrame(batches).equals(polars.from_arrow(expected))
    assert duckdb.sql("select sum(widens), count(late) from batches").fetchall() == [(15.5, 1)]
    assert pa.table(hub.history_batches(8)).num_rows == 0
    some = hub.history_batches(rows=2, columns="widens")
    assert len(next(some)) == 2
    some.close()
    assert list(some) == []
