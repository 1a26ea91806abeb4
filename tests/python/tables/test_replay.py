import asyncio
import datetime
import decimal
import io
import random
import time

import duckdb
import fanhub
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import PATIENCE, take, until

BIG = 2**53 + 1


def recorded(seconds, **columns):
    times = pd.to_datetime([1_400_000_000 + second for second in seconds], unit="s")
    return pd.DataFrame({"DeviceId": 7, "Id": range(len(seconds)), "Timestamp": times} | columns)


def entries(redis, stream="DeviceData"):
    return [
        {name.decode(): value.decode() for name, value in fields.items()}
        for _, fields in redis.client.xrange(stream)
    ]


@pytest.mark.parametrize("options", [{}, {"payload_field": "body"}], ids=["flat", "json"])
def test_csv_files_make_the_round_trip_unchanged(connect, options):
    chance, frames = random.Random(3), []
    for sensor, digits in (("speed_6005", None), ("occupancy_t4013", 2), ("007", 2)):
        # Uneven steps, and some times twice.
        minutes = sorted(chance.choices(range(20_000), k=2000))
        lines = [
            f"{datetime.datetime(2015, 9, 1) + datetime.timedelta(minutes=minute)},"
            f"{round(chance.uniform(0, 99), digits)}"
            for minute in minutes
        ]
        text = "\n".join(["timestamp,value", *lines])
        frames.append(pd.read_csv(io.StringIO(text)).assign(DeviceId=sensor))
    given = pd.concat(frames, ignore_index=True)
    hub = connect(**options)
    assert hub.replay(given, speed=None).wait(PATIENCE) == 6000
    back = hub.history().to_pandas()
    pd.testing.assert_frame_equal(back[given.columns], given)
    assert back["topic"].equals(given["DeviceId"])
    assert (back["time"] == pd.to_datetime(given["timestamp"], utc=True)).all()


@pytest.mark.parametrize(
    "convert",
    [lambda table: table, pa.Table.to_pandas, pl.DataFrame, lambda table: table.to_batches()[0]],
    ids=["arrow", "pandas", "polars", "batch"],
)
@pytest.mark.needs_redis
def test_history_replays_as_itself(redis, connect, convert):
    for record in (
        {
            "Id": BIG,
            "Value": "1.5",
            "topic": "x",
            "id": "007",
            "on": "True",
            "Timestamp": 1700000005,
        },
        {"Value": "90.0", "time": "noon", "id_": "", "note": '{"a":1}', "Timestamp": 1700000006},
        {"Id": 3, "Value": "inf", "id_": "y", "on": "False", "Timestamp": 1700000007},
    ):
        redis.add({"DeviceId": 7} | record)
    first = connect().history()
    copy = connect(stream="copy")
    copy.replay(convert(first), speed=1e6).wait(PATIENCE)
    assert entries(redis, "copy") == entries(redis)
    assert copy.history().drop_columns("id").to_pylist() == first.drop_columns("id").to_pylist()


@pytest.mark.needs_redis
def test_how_each_type_is_written(redis, hub):
    noon = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)
    cases = {
        "DeviceId": (pa.array([7.0]), "7"),
        "small": (pa.array([0.1], pa.float32()), "0.1"),
        "nan": (pa.array([float("nan")]), "nan"),
        "unsigned": (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        "category": (pa.array(["a"]).dictionary_encode(), "a"),
        "money": (pa.array([decimal.Decimal("1.10")]), "1.10"),
        "list": (pa.array([[1, None]]), "[1,null]"),
        "struct": (pa.array([{"x": 1.5}]), '{"x":1.5}'),
        "day": (pa.array([noon.date()]), "2024-05-01"),
        "took": (pa.array([datetime.timedelta(seconds=1.5)]), "1.5"),
        "Timestamp": (pa.array([noon], pa.timestamp("ns", "Asia/Tokyo")), "2024-05-01 12:00:00Z"),
    }
    table = pa.table({name: values for name, (values, _) in cases.items()} | {"none": [None]})
    hub.replay(table).wait(PATIENCE)
    assert entries(redis) == [{name: text for name, (_, text) in cases.items()}]


@pytest.mark.needs_redis
def test_frames_as_people_have_them(redis, hub):
    frame = pd.DataFrame(
        {"Value": [1.5, "off", None], "meta": [{"a": 1}, {"b": 2}, None], 0: [1, None, 2]},
        index=pd.date_range("2024-05-01", periods=3, freq="1500us"),
    )
    hub.replay(frame, topic=7).wait(PATIENCE)
    hub.replay(duckdb.sql("SELECT 'a' AS topic, 1700000000 AS ts"), time="ts").wait(PATIENCE)
    assert hub.replay(frame[:0], topic=7).wait(PATIENCE) == 0
    day = "2024-05-01 00:00:00"
    assert entries(redis) == [
        {
            "DeviceId": "7",
            "Timestamp": f"{day}.000000",
            "Value": "1.5",
            "meta": '{"a":1}',
            "0": "1.0",
        },
        {"DeviceId": "7", "Timestamp": f"{day}.001500", "Value": "off", "meta": '{"b":2}'},
        {"DeviceId": "7", "Timestamp": f"{day}.003000", "0": "2.0"},
        {"DeviceId": "a", "ts": "1700000000", "Timestamp": "1700000000"},
    ]


def test_it_keeps_the_recorded_pace_in_the_order_of_time(memory):
    events = memory.subscribe(7)
    start = time.monotonic()
    with memory.replay(recorded([20, 0, 10, 1e6]), speed=100) as replay:
        assert [event["Id"] for event in take(events, 3)] == [1, 2, 0]
        assert time.monotonic() - start >= 0.2
        with pytest.raises(TimeoutError, match="still going"):
            replay.wait(0.01)
        until(lambda: "3 of 4 rows" in replay._repr_html_())
    assert (replay.done, replay.wait(), replay.total, len(events.table())) == (True, 3, 4, 0)


@pytest.mark.parametrize("id", [42, "pump"])
@pytest.mark.needs_redis
def test_a_users_own_id_column_is_published(redis, hub, id):
    frame = pd.DataFrame({"topic": ["a"], "id": [id], "time": pd.to_datetime(["2024-01-01"])})
    hub.replay(frame).wait(PATIENCE)
    assert entries(redis)[0]["id"] == str(id)
    assert hub.history("a")["time"].cast("int64").to_pylist() == [frame["time"][0].value]


@pytest.mark.needs_redis
def test_history_replays_as_itself_from_csv_or_with_an_index(redis, connect):
    redis.add({"DeviceId": 7, "id": "x", "Value": 1.5, "Timestamp": 1700000005})
    frame = connect().history().to_pandas()
    frames = {
        "csv": pd.read_csv(io.StringIO(frame.to_csv(index=False))),
        "indexed": frame.set_index(["topic", "time"]).assign(topic="7"),
    }
    for stream, each in frames.items():
        connect(stream=stream).replay(each).wait(PATIENCE)
        assert entries(redis, stream) == entries(redis)


@pytest.mark.needs_redis
def test_restamping(redis, hub):
    start = pd.Timestamp.now("UTC").floor("ms")
    hub.replay(recorded([0, 10]), speed=100, restamp=True).wait(PATIENCE)
    hub.replay(recorded([0]), speed=None, restamp=True).wait(PATIENCE)
    assert ["Timestamp" in entry for entry in entries(redis)] == [True] * 3
    times = hub.history().to_pandas()["time"]
    assert start <= times.min()
    assert abs(times[1] - times[0] - pd.Timedelta("100ms")) <= pd.Timedelta("1ms")


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ([{"DeviceId": 7}], {}, "table must be a DataFrame or an Arrow table, not list"),
        (pd.DataFrame({"DeviceId": [7]}), {}, "no time among the columns"),
        (pd.DataFrame({"sensor": [7]}), {"speed": None}, "no column 'DeviceId' or 'topic'"),
        (recorded([0, 1], DeviceId=[7, None]), {}, "row 1 has no topic"),
        (recorded([0, 1], DeviceId=["a", ""]), {}, "row 1 has no topic"),
        (recorded([0, 1], Timestamp=["1700000000", "soon"]), {}, "row 1 has 'soon' for its time"),
        (recorded([0, 1], Timestamp=[20240101, 20240102]), {}, "row 0 has 20240101 .* time_format"),
        (recorded([0], odd=[object()]), {}, "cannot send the field 'odd'"),
        (recorded([0], at=pd.period_range("2020", periods=1)), {}, "a Period has no form"),
        (recorded([0], Timestamp=pd.Timestamp("9999-01-01")), {}, "out of bounds"),
        (pd.Series([1]), {}, "not Series"),
        (recorded([0]), {"time": "when"}, "no column 'when'"),
        (recorded([0]), {"speed": 0}, "speed must be above 0"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_published(memory, table, options, cause):
    events = memory.subscribe(fanhub.ALL)
    with pytest.raises(fanhub.Error, match=cause):
        memory.replay(table, **options)
    assert len(events.table()) == 0


def test_publish_many_points_a_table_to_replay(memory):
    with pytest.raises(fanhub.InvalidTypeError, match="replay"):
        memory.publish_many(recorded([0]))


@pytest.mark.needs_redis
def test_what_stops_it_is_logged_and_raised(redis, hub, caplog):
    redis.client.set("taken", 1)
    with pytest.raises(fanhub.RedisError, match="WRONGTYPE"):
        hub.replay(recorded([0]), stream="taken").wait(PATIENCE)
    assert "a replay stopped after 0 of 1 rows" in caplog.text
    replay = hub.replay(recorded([0, 1e6]))
    until(lambda: replay.sent == 1)
    hub.close()
    with pytest.raises(fanhub.ClosedError, match="1 of 2 rows"):
        replay.wait(PATIENCE)


def test_the_async_twins(memory):
    async def replay():
        async with await memory.replay_async(recorded([0, 1]), speed=1000) as playing:
            return await playing.wait_async(PATIENCE)

    assert asyncio.run(replay()) == 2
