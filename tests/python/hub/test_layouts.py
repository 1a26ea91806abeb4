"""Paths, payload formats, times and missing values, as events and sockets have them."""

import datetime
import gzip
import json
import pickle
import zoneinfo

import cbor2
import fanhub
import msgpack
import pytest
from support import PATIENCE, take, until

NOON = datetime.datetime(2026, 3, 4, 12, tzinfo=datetime.UTC)
MQTT = {"topic_field": "topic", "payload_field": "payload"}


@pytest.fixture
def read(redis, connect):
    """The one event of an entry."""

    def read(fields, id="*", **options):
        redis.client.flushall()
        redis.add(fields, id=id)
        with connect(**options) as hub:
            return hub.subscribe(fanhub.ALL, since="0").get(PATIENCE)

    return read


def test_an_event_has_paths_and_the_fields_beside_its_payload(read):
    record = {"a": {"b": [{"c": "1.5"}], "x.y": 2}, "a.b": "literal", "qos": "own"}
    event = read({"topic": "t", "retain": "1", "qos": "0", "payload": json.dumps(record)}, **MQTT)
    for each in (event, pickle.loads(pickle.dumps(event))):
        assert (each["a.b"], each["a.x.y"], each["a.b.0"]) == ("literal", 2, {"c": "1.5"})
        assert (each.number("a.b.0.c"), each["retain"], each["qos"]) == (1.5, "1", "own")
        assert ("a.x.y" in each, "A.x.y" in each, each.get("a.b.1", 5)) == (True, False, 5)
        assert each.data == json.loads(each.json) == record
        assert each.time == event.time
    with pytest.raises(ValueError, match=r'"a.b.0" is .*, not a number'):
        event.number("a.b.0")
    with pytest.raises(KeyError, match=r"a\.z"):
        event["a.z"]


def test_a_path_leads_into_flat_text_and_into_what_is_dispatched(read, memory):
    event = read({"DeviceId": 4, "Pos": '{"lat": 10.5}'})
    assert (event["Pos.lat"], event["Pos"]) == (10.5, '{"lat": 10.5}')
    events = memory.subscribe(4)
    memory.dispatch(4, {"Pos": {"lat": 10.5}})
    event = events.get(PATIENCE)
    assert (event["Pos.lat"], event.time) == (10.5, None)


def test_an_event_that_the_last_release_pickled_opens():
    stored = b"cfanhub._values\nrestore_event\n(V7\nV1700000000000-0\nVS\nN"
    stored += b"(dVTimestamp\nI1700000005\nsNtR."
    assert pickle.loads(stored).time.timestamp() == 1700000005


def test_types_and_missing_reach_any_depth_and_the_socket(redis, connect, client):
    types = {"a.power": float, "a.list.1": int, "whole": str, "Pos.lat": float}
    hub = connect(types=types, missing=[-999, "ERR"])
    peer = client(hub.listen(port=0).port, "/ws/data/-999")
    record = {"a": {"power": "40", "list": [-999.0, "02"]}, "whole": {"x": 1}, "e": "ERR"}
    redis.add({"d": json.dumps({"DeviceId": -999} | record)})
    redis.add({"DeviceId": -999, "Pos": '{"lat":"1","lon":-999}', "t": "-999.00", "u": "-9999"})
    assert peer.records(2) == [
        {"DeviceId": -999, "a": {"power": 40.0, "list": [None, 2]}, "whole": '{"x":1}', "e": None},
        {"DeviceId": -999, "Pos": '{"lat":1.0,"lon":null}', "t": None, "u": "-9999"},
    ]


def test_retain_and_latest_take_paths(redis, connect):
    for number, kind in enumerate("abab"):
        redis.add({"d": json.dumps({"DeviceId": 7, "n": number, "of": {"kind": kind}})})
    hub = connect(retain="of.kind")
    for options in ({"snapshot": True}, {"since": "0", "latest": "OF.kind"}):
        assert [event["n"] for event in take(hub.subscribe(7, **options), 2)] == [2, 3]
    assert hub.topics(by="of.kind").select(["of.kind", "count"]).to_pylist() == [
        {"of.kind": "a", "count": 2},
        {"of.kind": "b", "count": 2},
    ]


@pytest.mark.parametrize(
    ("payload", "data"),
    [
        ("19.5", {"v": 19.5}),
        (b"19.5\r\n\0", {"v": 19.5}),
        ("ON", {"v": "ON"}),
        ('"a b"', {"v": "a b"}),
        ("true", {"v": True}),
        ("007", {"v": "007"}),
        ("NAN", {"v": None}),
        ("", {"v": ""}),
        ("[info] booted", {"v": "[info] booted"}),
        (
            '{"a":nan,"b":-Inf,"c":+INFINITY,"d":"nan"}\0\0',
            {"a": None, "b": None, "c": None, "d": "nan"},
        ),
    ],
)
def test_what_firmware_writes(read, payload, data):
    assert read({"topic": "t", "payload": payload}, value_field="v", **MQTT).data == data


RECORD = {"DeviceId": 7, "a": {"b": [1.5, None, "é"]}, "raw": b"\xff\x00", "big": 2**64 - 1}


@pytest.mark.parametrize(
    ("name", "dumps", "loads"),
    [
        ("msgpack", lambda record: msgpack.dumps(record, datetime=True), msgpack.loads),
        ("cbor", cbor2.dumps, cbor2.loads),
    ],
)
def test_binary_payloads_are_read_and_published(redis, read, connect, name, dumps, loads):
    for moment in (NOON, NOON.replace(microsecond=250), NOON.replace(year=1969)):
        event = read({"d": dumps(RECORD | {"Timestamp": moment})}, payload_format=name)
        assert (event.topic, event.time) == ("7", moment)
        assert {key: event[key] for key in RECORD} == RECORD
    numbered = {"DeviceId": 7, 0: [{-1: 1, 300: {}}, 5], "a": {2: 3}, -200: 4}
    event = read({"d": dumps(numbered)}, payload_format=name)
    assert event.data == json.loads(json.dumps(numbered))
    connect(payload_format=name, stream="out").publish(7, RECORD)
    [(_, fields)] = redis.client.xrange("out")
    assert loads(fields[b"data"]) == RECORD


def test_fields_that_are_each_json(redis, read, connect):
    fields = {"deviceId": '"m1"', "v": "3.5", "at": '{"x":[1]}', "_class": "a.B"}
    event = read(fields, payload_format="json-fields")
    assert event.data == {"deviceId": "m1", "v": 3.5, "at": {"x": [1]}, "_class": "a.B"}
    connect(payload_format="json-fields", stream="out").publish("m1", {"s": "1", "on": True})
    assert redis.client.xrange("out")[0][1] == {b"DeviceId": b'"m1"', b"s": b'"1"', b"on": b"true"}


@pytest.mark.parametrize("payload_format", ["json", "json-fields"])
@pytest.mark.parametrize("alarms", [[], [{"c": 1}, {"c": 2}]])
def test_a_record_whose_only_field_is_a_list_is_published_as_one(connect, payload_format, alarms):
    hub = connect(topic_field=None, payload_format=payload_format)
    events = hub.subscribe(fanhub.ALL)
    hub.publish_many([{"alarms": alarms}, {"end": "yes"}])
    assert [event.data for event in take(events, 2)] == [{"alarms": alarms}, {"end": "yes"}]


def test_an_elements_own_time_wins_in_any_letter_case(read):
    payload = {"DeviceId": 7, "Timestamp": 10**9, "T": 1, "m": [{"timestamp": 1772625600, "t": 2}]}
    event = read({"d": json.dumps(payload)}, records_field="m")
    assert (event.time, event["T"], event["t"]) == (NOON, 1, 2)


def test_a_name_that_repeats_is_collapsed_once(read):
    payload = '{"DeviceId":7' + ',"a":{"b":1}' * 400_000 + "}"
    assert read({"d": payload}, types={"a": str})["a"] == '{"b":1}'


def test_a_topic_of_several_fields_is_read_and_published(connect):
    hub = connect(topic_field=["site", "at.line"])
    events = hub.subscribe(fanhub.ALL)
    hub.publish_many([{"site": "a", "at": {"line": 2}}])
    hub.publish("b/c/3", {"v": 1})
    hub.publish("d/4", {"at": {"line": 4}})
    assert [event.topic for event in take(events, 3)] == ["a/2", "b/c/3", "d/4"]
    with pytest.raises(ValueError, match="no part for the topic field"):
        hub.publish("a", {"v": 1})
    with pytest.raises(ValueError, match='the topic is "a/2" but'):
        hub.publish("a/2", {"site": "b"})


@pytest.mark.parametrize(
    ("value", "options", "offset"),
    [
        ("1772625600.25", {}, 0.25),
        ("1772625600000", {"time_format": "ms"}, 0),
        ("1772625600000000", {"time_format": "us"}, 0),
        ("52", {"time_format": "s"}, 52 - NOON.timestamp()),
        ("-1.5", {"time_format": "s"}, -1.5 - NOON.timestamp()),
        ("639082224005000000", {"time_format": "ticks"}, 0.5),
        ("2026030412", {"time_format": "%Y%m%d%H"}, 0),
        ("2026-063", {"time_format": "%Y-%j"}, -43200),
        ("3/4/26 1:00:00.5 PM", {"time_format": "%m/%d/%y %I:%M:%S.%f %p"}, 3600.5),
        ("04 Mar 2026 13:00 +0100", {"time_format": "%d %b %Y %H:%M %z", "time_zone": "Japan"}, 0),
        ("04.03.2026 17:30", {"time_format": "%d.%m.%Y %H:%M", "time_zone": "Asia/Kolkata"}, 0),
        ("2026-03-04T13:00:00", {"time_zone": zoneinfo.ZoneInfo("Europe/Berlin")}, 0),
        ("2026-03-04T08:30:00", {"time_zone": "-03:30"}, 0),
        ("2026-03-04T12:00:00Z", {"time_zone": "Europe/Berlin"}, 0),
    ],
)
def test_times_in_each_format(read, value, options, offset):
    event = read({"DeviceId": 7, "at": json.dumps({"t": value})}, time_field="AT.t", **options)
    assert event.time == NOON + datetime.timedelta(seconds=offset)
    assert event.time.tzinfo == datetime.UTC


@pytest.mark.parametrize("hour", [0, 1])
def test_of_an_hour_that_comes_twice_the_nearer_counts(read, hour):
    moment = datetime.datetime(2026, 10, 25, hour, 30, tzinfo=datetime.UTC)
    fields = {"DeviceId": 7, "Timestamp": "2026-10-25 02:30:00"}
    entry_id = f"{int(moment.timestamp() + 2)}000-0"
    assert read(fields, id=entry_id, time_zone="Europe/Berlin").time == moment


@pytest.mark.parametrize("count", [0, 52000, 46085.5, 20240101, 2026030410, 639082152000000000])
def test_a_count_that_is_no_date_gives_way_to_the_entrys_time(read, count):
    assert read({"DeviceId": 7, "Timestamp": count}, id="1772625600000-0").time == NOON


def test_with_no_time_field_the_time_is_the_entrys(read):
    fields = {"DeviceId": 7, "Timestamp": 1700000000}
    assert read(fields, id="1772625600000-0", time_field=None).time == NOON


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time_format": "seconds"}, '"ticks" or a pattern'),
        ({"time_format": "%H:%M"}, "has no year"),
        ({"time_format": "%Y %Z"}, "use time_zone"),
        ({"time_format": "%Y %Q"}, '"%Q"'),
        ({"time_zone": "Europe/Berln"}, "Europe/Berln"),
        ({"payload_format": "protobuf"}, "msgpack"),
        ({"topic_field": []}, "give None"),
        ({"topic_field": {"a", "b"}}, "has an order"),
        ({"missing": [None]}, "a number or a str"),
        ({"missing": {"t": -999}}, "for all fields"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(fanhub.Error, match=cause):
        fanhub.Hub("memory://", **options)


def records(count, **envelope):
    return json.dumps(envelope | {"all": [0] * count})


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"d": msgpack.dumps(RECORD)}, {}, 'payload_format="msgpack" may read it'),
        ({"topic": "t", "payload": cbor2.dumps(RECORD)}, MQTT, 'payload_format="cbor" may'),
        ({"d": "{}"}, {"payload_format": "cbor"}, 'payload_format="json" may'),
        ({"topic": "t", "payload": gzip.compress(b"{}")}, MQTT, "compressed with gzip"),
        ({"topic": "t", "payload": "{'a': 1}"}, MQTT, "it is \"{'a': 1}\""),
        ({"topic": "t", "payload": '[{"a": 1'}, MQTT, "not valid JSON"),
        ({"topic": "t", "payload": "{}"}, {}, '"payload", name it in payload_field'),
        ({"d": '{"rows":[{"deviceId":1}]}'}, {}, 'records_field="rows" may'),
        ({"d": '{"a":{"b":{"deviceId":1}}}'}, {}, 'topic_field="a.b.deviceId" may'),
        ({"d": records(50_001, DeviceId=7)}, {"records_field": "all"}, "limit of 50000 records"),
        ({"d": records(2000, DeviceId="x" * 200)}, {"records_field": "all"}, "together inherit"),
        ({"d": records(1_000_000)}, {"topic_field": None}, "limit of 1000000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rejection_says_what_came_and_what_would_read_it(
    redis, connect, caplog, fields, options, cause
):
    hub = connect(**options)
    redis.add(fields)
    until(lambda: hub.stats()["rejected"] == 1 and cause in caplog.text)


def test_a_missing_stream_is_told_with_those_that_exist(redis, connect, caplog):
    redis.client.execute_command("SELECT", 3)
    redis.client.mset({f"key{n}": n for n in range(3000)})
    for key in ("sensors", "alerts"):
        redis.add({"a": 1}, stream=key)
    message = '"DeviceData" does not exist in database 3, whose streams are "alerts", "sensors"'
    hub = connect(redis.url + "/3")
    until(lambda: message in caplog.text)
    for call in (hub.history, hub.topics):
        with pytest.warns(fanhub.TableWarning, match=message):
            call()
