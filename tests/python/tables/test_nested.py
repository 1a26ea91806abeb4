"""Nested records, the value field and words among numbers, in tables and back out of them."""

import json
import random
import time

import fanhub
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import PATIENCE, take, until
from support.tables import ABSENT, columns

BIG = 2**53 + 1
MQTT = {"topic_field": "topic", "payload_field": "payload"}


def bodies(*records):
    return [{"body": json.dumps({"DeviceId": 7} | record)} for record in records]


def fields(table):
    own = {"topic", "id", "time", "DeviceId"}
    return {name: values for name, values in table.to_pydict().items() if name not in own}


def test_random_nested_records_give_the_columns_of_json_normalize(tabulate):
    chance = random.Random(3)

    def grow(depth):
        leaves = {"i": chance.randrange(99), "f": chance.random(), "s": "1.10", "b": True}
        objects = {name: grow(depth + 1) for name in "xy" if depth < 3 and chance.random() < 0.6}
        return dict(chance.sample(list(leaves.items()), chance.randint(1, 4))) | objects

    records = [grow(0) for _ in range(200)]
    expected = pd.json_normalize(records).astype(object)
    assert fields(tabulate(bodies(*records))) == expected.where(expected.notna(), None).to_dict(
        "list"
    )


def test_what_stays_one_column(tabulate):
    record = {"list": [{"a": 1}], "none": {}, "text": '{"a":1}', "kept": {"a": 1}, "a": {"b": 1}}
    table = tabulate(
        bodies({"a.b": 2} | record), types={"kept": str, "list.0.a": int, "text.a": int}
    )
    assert fields(table) == {
        "a.b": [2],
        "list": ['[{"a":1}]'],
        "none": ["{}"],
        "text": ['{"a":1}'],
        "kept": ['{"a":1}'],
        "list.0.a": [1],
        "text.a": [1],
    }
    table = tabulate([{"Pos": '{"lat":1.5,"n":"2"}', "broken": "{oops"}])
    assert fields(table) == {"Pos.lat": [1.5], "Pos.n": ["2"], "broken": ["{oops"]}


def test_long_names_do_not_multiply(tabulate):
    table = tabulate(bodies({"k" * 100_000: {f"f{n}": n for n in range(50_000)}}))
    assert len(fields(table)) == 1


@pytest.mark.parametrize(
    ("given", "numbers", "texts"),
    [
        (["1", "2"], [1.0, 2.0], None),
        (
            ["20.5", "AUTO", "N/A", "", "09.5", "007"],
            [20.5, None, None, None, 9.5, None],
            [None, "AUTO", "N/A", None, None, "007"],
        ),
        (["none", "+4930123", "-007"], [None] * 3, ["none", "+4930123", "-007"]),
        (["+21", "21.5\0"], [21.0, 21.5], None),
        (["1", str(BIG), "off"], [1, BIG, None], [None, None, "off"]),
    ],
)
def test_the_value_field(tabulate, given, numbers, texts):
    table = tabulate(columns({"value": given}))
    assert repr(fields(table)) == repr(
        {"value": numbers} | ({"value_text": texts} if texts else {})
    )
    assert table["value"].type == (pa.int64() if BIG in numbers else pa.float64())


def test_an_integer_that_a_double_would_round_is_kept_as_text(tabulate):
    with pytest.warns(fanhub.TableWarning, match='would round, so it is in "at.v_text"'):
        table = tabulate(
            bodies(*({"at": {"v": v}} for v in ("1.5", BIG, True))), value_field="AT.V"
        )
    assert fields(table) == {"at.v": [1.5, None, None], "at.v_text": [None, str(BIG), "true"]}


def test_null_words_are_null_among_numbers_and_text_among_words(tabulate):
    words = ["null", "None", "N/A", "undefined", "UNAVAILABLE", "unknown"]
    given = {
        "first": [*words, "1"],
        "later": ["1", *words[:5], "2.5"],
        "text": ["1", "unknown", ABSENT, "on", "off"],
        "only": words,
        "flag": ["unknown", "true"],
        "declared": [*words, "3"],
    }
    table = tabulate(columns(given), types={"declared": int})
    table.validate(full=True)
    assert fields(table) == {
        "first": [None] * 6 + [1],
        "later": [1.0] + [None] * 5 + [2.5],
        "text": ["1", "unknown", None, "on", "off", None, None],
        "only": [*words, None],
        "flag": [None, True] + [None] * 5,
        "declared": [None] * 6 + [3],
    }
    assert fields(tabulate(bodies({"t": 1.5}, {"t": "unavailable"}))) == {"t": [1.5, None]}


def test_the_topic_field_is_never_a_float(tabulate):
    for given in (["1204e5", "2"], ["1.10", "1.1"], ["1", "unknown"]):
        assert tabulate(columns({"DeviceId": given}))["DeviceId"].to_pylist() == given
    assert repr(tabulate(bodies({"DeviceId": 7.0}))["DeviceId"].to_pylist()) == "[7]"


def test_a_column_that_widens_between_batches_warns_and_the_value_does_not(redis, hub):
    for text in ("1", "1.5"):
        redis.add({"DeviceId": 7, "Value": text, "level": text})
    with pytest.warns(fanhub.TableWarning, match='"level" was int64 .* is double') as caught:
        batches = list(hub.history_batches(rows=1))
    assert (len(caught), [batch["Value"].type for batch in batches]) == (1, [pa.float64()] * 2)


def test_a_count_that_is_not_believed_names_the_option(tabulate):
    with pytest.warns(fanhub.TableWarning, match='"52000".* time_format'):
        table = tabulate([{"Timestamp": 52000}])
    assert abs(table["time"][0].as_py().timestamp() - time.time()) < 600


TASMOTA = [
    {"Time": "2026-03-04T11:00:00", "SDS": {"PM2.5": 3.5, "id": "007"}, "list": [1, {"a": None}]},
    {"Time": "2026-03-04T11:00:01", "a.b": {"0": True}, "Value": 9, "none": {}},
    {"Time": "2026-03-04T11:00:02", "Value": "AUTO", "SDS": {"id": "1.10"}},
    {"Time": "2026-03-04T11:00:03", "Value": False},
    {"Time": "2026-03-04T11:00:04", "Value": 2.5},
]


def through_parquet(table):
    pq.write_table(table, sink := pa.BufferOutputStream())
    return pq.read_table(pa.BufferReader(sink.getvalue()))


@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas, through_parquet])
@pytest.mark.parametrize("payload_field", ["payload", None])
def test_a_replay_gives_the_original_records(redis, connect, convert, payload_field):
    records = [{"dev": {"id": "p1"}} | record for record in TASMOTA]
    beside = {"qos": "1"} if payload_field else {}
    for record in records:
        redis.add(beside | {"payload": json.dumps(record)})
    options = {"topic_field": "dev.id", "time_field": "Time", "payload_field": payload_field}
    copy = connect(stream="copy", **options)
    events = copy.subscribe("p1")
    copy.replay(convert(connect(**options).history()), speed=1e6).wait(PATIENCE)
    got = take(events, len(records))
    as_text = [json.dumps(each, sort_keys=True) for each in (records, [e.data for e in got])]
    assert (as_text[1], got[0].get("qos")) == (as_text[0], beside.get("qos"))


@pytest.mark.needs_redis
@pytest.mark.parametrize("convert", [lambda table: table, pl.DataFrame])
def test_a_flat_record_gets_its_json_text_and_its_words_back(redis, connect, convert):
    for value in ("9", "AUTO"):
        redis.add(
            {"DeviceId": 4, "Pos": '{"lat":1.5,"PM2.5":2}', "Value": value, "Timestamp": 10**9}
        )
    connect(stream="copy").replay(convert(connect().history()), speed=None).wait(PATIENCE)
    original, copy = ([f for _, f in redis.client.xrange(key)] for key in ("DeviceData", "copy"))
    assert copy == original


@pytest.mark.parametrize("time_format", ["s", "ticks", "%d.%m.%Y %H:%M:%S.%f"])
def test_a_replay_writes_times_as_the_hub_reads_them(connect, time_format):
    hub = connect(time_field="at", time_format=time_format, time_zone="Asia/Tokyo")
    frame = pd.DataFrame(
        {"DeviceId": [7]}, index=pd.to_datetime(["1999-01-01T00:00Z"]).rename("when")
    )
    hub.replay(frame).wait(PATIENCE)
    hub.replay(frame, restamp=True).wait(PATIENCE)
    recorded, restamped = hub.history()["time"].to_pylist()
    assert (recorded, abs(restamped.timestamp() - time.time()) < 600) == (frame.index[0], True)


@pytest.mark.parametrize("start", [1_500_000_000, None])
@pytest.mark.parametrize("wild", [3600, 80_000, 10**7, -(10**7)])
@pytest.mark.parametrize("after", [0, 2])
def test_one_wild_time_evicts_nothing(memory, start, wild, after):
    start = start or time.time()
    events, chart = memory.subscribe(7), memory.live(7, "1m", fps=50)
    good = list(range(5 + after))
    for number, moment in [
        *enumerate(range(5)),
        *[(-1, wild)] * 2,
        *zip(good[5:], good[5:], strict=True),
    ]:
        memory.publish(7, {"Name": "t", "Value": number, "Timestamp": start + moment})
    memory.publish(
        7, {"Name": "end", "Value": 1, "Timestamp": start + (good[-1] if after else wild)}
    )
    values = events.window("1m").to_pandas().query("Name == 't'")["Value"]
    assert [value for value in values if value >= 0] == good
    until(lambda: len(chart.figure().data) == 2)
    assert [y for y in chart.figure().data[1].y if y >= 0] == good


def test_a_slow_device_keeps_its_rows_and_a_chart_its_newest_point(memory):
    events, chart = memory.subscribe(7), memory.live(8, "1m", fps=50)
    for minute in (0, 20, 40, 60, 140, 80):
        memory.publish(7, {"Value": minute, "Timestamp": 10**9 + 60 * minute})
    assert events.window("1h")["Value"].to_pylist() == [20, 40, 60, 140, 80]
    memory.publish_many({"DeviceId": 8, "Value": s, "Timestamp": 10**9 + s} for s in (0, 1, 2, 600))
    until(lambda: any(600 in trace.y for trace in chart.figure().data))


def test_a_field_that_differs_from_an_options_only_in_case_is_its_own(connect):
    hub = connect(topic_field="S", time_field="T")
    hub.publish("a", {"S": "a", "s": 1.5, "T": 10**9, "t": 20})
    assert hub.history().select(["s", "t"]).to_pylist() == [{"s": 1.5, "t": 20}]
    chart = hub.live(fps=50)
    assert until(lambda: [trace.name for trace in chart.figure().data]) == ["a s", "a t"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time_field": "at.tim"}, 'time_field="at.tim" names no field .*"at.time"'),
        ({"value_field": "Powr"}, 'value_field="Powr" names no field'),
        ({"records_field": "tgas"}, 'records_field="tgas" names no array'),
        ({"payload_field": "bdy"}, 'payload_field="bdy" names no field'),
        ({"types": {"power": str}}, 'but the field is "Power"'),
        ({"time_field": "at.time", "time_zone": "-01:00"}, "give its time_zone"),
    ],
)
def test_an_option_that_is_wrong_warns(redis, connect, options, cause):
    redis.add(bodies({"at": {"time": time.strftime("%F %T", time.gmtime())}, "Power": 1})[0])
    with pytest.warns(fanhub.TableWarning, match=cause):
        connect(**options).history()


def test_a_declared_float_may_have_a_decimal_comma(tabulate):
    with pytest.warns(fanhub.TableWarning, match='"1,234"'):
        table = tabulate(columns({"t": ["69,1", "-0,25", "1,234"]}), types={"t": float})
    assert table["t"].to_pylist() == [69.1, -0.25, None]


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({"time_field": "r.0.t"}, {"r": [{"t": 10**9}]}),
        ({"time_field": None}, {"Value": "AUTO", "Value_text": "own"}),
        ({"time_field": None, "records_field": "v"}, {"v": [{"v": [1, 2]}]}),
    ],
)
def test_a_replay_reads_back_as_the_same_records(redis, connect, options, record):
    redis.add(bodies(record)[0])
    hub, copy = connect(**options), connect(stream="copy", **options)
    copy.replay(hub.history().to_pandas().drop(columns="id")).wait(PATIENCE)
    first, again = (each.subscribe(7, since="0").get(PATIENCE).data for each in (hub, copy))
    assert (again, len(copy.history())) == (first, 1)


@pytest.mark.needs_redis
def test_a_new_topic_goes_where_the_old_one_was(redis, connect):
    redis.add({"topic": "a", "payload": '{"v":1}'})
    hub = connect(time_field=None, **MQTT)
    hub.replay(hub.history(), topic="b").wait(PATIENCE)
    assert redis.client.xrange("DeviceData")[1][1] == {b"topic": b"b", b"payload": b'{"v":1}'}


def test_a_chart_draws_readings(connect):
    hub = connect(name_field="n", value_field="v", time_field="at.ts", **MQTT)
    records = [{"N": "t", "V": "1.5", "other": 5}, {"e": {"power": 40, "fw": "1.10"}, "v": 2}]
    for record in records:
        hub.publish("7", record | {"at": {"ts": 1_700_000_000}})
    chart = hub.live(fps=50)
    until(lambda: len(chart.figure().data) >= 3)
    lines = {trace.name: trace.y[0] for trace in chart.figure().data}
    assert lines == {"7": 2, "7 e.power": 40, "7 t": 1.5}
    assert chart.figure().data[0].x[0] == pd.Timestamp(1_700_000_000, unit="s")
