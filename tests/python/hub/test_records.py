import asyncio
import json
import math
import pickle

import fanhub
import pytest
from faststream.redis import RedisBroker
from support import PATIENCE, ids, take, until


@pytest.fixture
def read(redis, connect, client):
    """Adds an entry, and returns its event, having checked that a socket gets the same JSON."""

    def read(fields, topic="7", **options):
        hub = connect(**options)
        subscription = hub.subscribe(topic)
        socket = client(hub.listen(port=0).port, f"/ws/data/{topic}")
        entry_id = redis.add(fields)
        event = subscription.get(PATIENCE)
        assert (event.topic, event.id, event.stream) == (topic, entry_id, "DeviceData")
        assert socket.text() == event.json
        json.loads(event.json, parse_constant=pytest.fail)
        return event

    return read


def test_a_newlife_record(read):
    event = read(
        {
            "Id": "7301234567890123457",
            "DeviceId": "7",
            "Name": '湿度 "north"\\',
            "Value": "0042\t😀\x01</b>",
            "Timestamp": "-1",
            "Unit": "",
        }
    )
    assert event.json == (
        '{"Id":7301234567890123457,"DeviceId":7,"Name":"湿度 \\"north\\"\\\\",'
        '"Value":"0042\\t😀\\u0001</b>","Timestamp":-1,"Unit":""}'
    )
    assert event.data == json.loads(event.json)
    assert list(event) == ["Id", "DeviceId", "Name", "Value", "Timestamp", "Unit"]


def test_bytes_that_are_not_utf8(read):
    event = read({"DeviceId": 7, "Value": b"a\xffb", b"\xfe": "x", "Nul": "a\0b"})
    assert event.data == {"DeviceId": 7, "Value": b"a\xffb", b"\xfe": "x", "Nul": "a\0b"}
    assert event.json == '{"DeviceId":7,"Value":"a\ufffdb","\ufffd":"x","Nul":"a\\u0000b"}'


@pytest.mark.parametrize("size", [100, 101, 102, 65_510, 65_511, 65_512, 1 << 20])
def test_values_around_each_frame_size(read, size):
    assert read({"DeviceId": 7, "Value": "x" * size})["Value"] == "x" * size


def test_a_device_id_that_is_no_number(read):
    assert (
        read({"DeviceId": "t4013", "Id": "007"}, "t4013").json == '{"DeviceId":"t4013","Id":"007"}'
    )


@pytest.mark.parametrize(
    ("kind", "text", "value", "as_json"),
    [
        (float, "21.5", 21.5, "21.5"),
        (float, " 21 ", 21.0, "21.0"),
        (float, "1e-05", 1e-05, "1e-05"),
        (float, "+inf", math.inf, "null"),
        (float, "warm", "warm", '"warm"'),
        (float, "", "", '""'),
        (int, "+007", 7, "7"),
        (int, str(2**70), 2**70, str(2**70)),
        (int, "1.5", "1.5", '"1.5"'),
        (int, "9" * 5000, "9" * 5000, f'"{"9" * 5000}"'),
        (bool, "True", True, "true"),
        (bool, "0", False, "false"),
        (bool, "maybe", "maybe", '"maybe"'),
        (str, "12", "12", '"12"'),
    ],
    ids=lambda value: str(value)[:12],
)
def test_declared_types(read, kind, text, value, as_json):
    event = read({"DeviceId": 7, "Id": text}, types={"Id": kind})
    assert (event["Id"], type(event["Id"])) == (value, type(value))
    assert event.json == f'{{"DeviceId":7,"Id":{as_json}}}'


def test_an_event_reads_like_a_dict(read):
    event = read({"DeviceId": 7, "Value": "21.5", "Big": 2**53 + 1, "Name": "x", "Bad": "nan"})
    assert (event.number("Value"), event.number("Big")) == (21.5, 2**53 + 1)
    assert math.isnan(event.number("Bad"))
    assert (event.number("Name", None), event.number("Nope", default=0)) == (None, 0)
    assert (event.get("Nope"), event.get("Nope", 1), event.get("Name")) == (None, 1, "x")
    assert ("Name" in event, 5 in event, len(event)) == (True, False, 5)
    assert dict(event) == dict(event.items()) == event.data
    with pytest.raises(ValueError, match='"Name" is "x", not a number'):
        event.number("Name")
    with pytest.raises(KeyError, match=r"""no field 'value'; it has .*"Value", """):
        event["value"]
    copy = pickle.loads(pickle.dumps(event))
    assert (repr(copy), copy.json, copy.stream) == (repr(event), event.json, event.stream)


BODY = '{"DeviceId": 7, "Value": 21.50, "Big": 9007199254740993, "At": {"lat": [1, null]}}'


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"body": BODY}, {}),
        ({"__data": BODY, "traceparent": "00-ab-cd-01"}, {}),
        ({"method": "publish", "payload": BODY}, {"payload_field": "payload"}),
        ({"message": f"\ufeff{BODY}\r\n"}, {"topic_field": "deviceid"}),
    ],
)
def test_json_in_one_field(read, fields, options):
    event = read(fields, **options)
    assert event.json == '{"DeviceId":7,"Value":21.50,"Big":9007199254740993,"At":{"lat":[1,null]}}'
    assert event.data == json.loads(BODY)


@pytest.mark.parametrize(
    "fields",
    [
        {"body": '{"Meta": {"device": {"ID": "7"}}}'},
        {"body": '{"meta.device.id": 7}'},
        {"meta": '{"device": {"id": 7}}', "Value": "flat, with nested JSON as text"},
    ],
)
def test_a_dotted_topic_field(read, fields):
    assert read(fields, topic_field="meta.device.id").topic == "7"


def test_the_topic_may_stand_beside_the_payload(read):
    assert read({"DeviceId": 7, "p": '{"v": 1}'}, payload_field="p").data == {"v": 1}


def test_an_exact_name_wins_over_another_case(read):
    assert read({"deviceid": 8, "DeviceId": 7}).topic == "7"
    assert read({"_class": "a.Reading", "deviceId": 7}).topic == "7"


def test_payloads_with_nan_and_declared_types(read):
    body = json.dumps({"DeviceId": 7, "Id": 2**60, "Value": math.nan, "N": "5"})
    event = read({"body": body}, types={"Id": str, "N": int, "Value": float})
    assert event.data == {"DeviceId": 7, "Id": str(2**60), "Value": None, "N": 5}


def test_faststream_envelopes(redis, hub):
    async def publish():
        async with RedisBroker(redis.url) as broker:
            await broker.publish(
                {"DeviceId": 7, "Value": 1.5}, stream="DeviceData", headers={"a": "b"}
            )

    subscription = hub.subscribe(7)
    asyncio.run(publish())
    assert subscription.get(PATIENCE).data == {"DeviceId": 7, "Value": 1.5}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"device": 7, "Value": 1}, 'topic_field="DeviceId"; its fields are ["device", "Value"]'),
        ({"DeviceId": "", "a\nb": 1}, '["DeviceId", "a\\nb"]'),
        ({"method": "x", "payload": BODY}, "name it in payload_field"),
        ({"body": '{"DeviceId": 7,'}, "not valid JSON"),
        ({"body": '{"DeviceId": [7]}'}, "no topic"),
        ({"body": '{"DeviceId": 7, "a": ' + "[" * 100_000}, "limit of 64 levels"),
        ({"__data__": b"\x89BIN\r\n\x1a\n" + b"\xff" * 12}, "no topic"),
        ({"DeviceId": 7, "Value": "x" * (16 << 20)}, "the limit is 16777216"),
        ({"DeviceId": 7, "Value": "x" * (40 << 20)}, "the limit is 16777216"),
    ],
)
def test_a_rejected_entry_is_counted_and_the_next_arrives(redis, hub, caplog, fields, cause):
    subscription = hub.subscribe(fanhub.ALL)
    redis.add(fields)
    written = redis.write(1)
    assert ids(take(subscription, 1)) == written
    assert hub.stats()["rejected"] == 1
    until(lambda: cause in caplog.text)


def test_rejections_do_not_flood_the_log(redis, hub, caplog):
    for _ in range(200):
        redis.add({"a": 1, "b": 2})
    until(lambda: hub.stats()["rejected"] == 200)
    hub.close()
    assert caplog.text.count("rejected entry") == 3


def test_a_burst_of_large_entries_arrives_whole(redis, hub):
    subscription = hub.subscribe(7)
    written = redis.write(60, size=1 << 20)
    assert ids(take(subscription, 60)) == written
