import dataclasses
import datetime
import decimal
import math

import fanhub
import numpy as np
import pytest
from support import PATIENCE, ids, take


@dataclasses.dataclass
class Place:
    lat: float


VALUES = {
    "text": ("é", "é"),
    "raw": (b"\xff", b"\xff"),
    "int": (-(2**70), str(-(2**70))),
    "float": (100000.0, "100000.0"),
    "nan": (math.nan, "nan"),
    "bool": (True, "True"),
    "none": (None, ""),
    "nested": ({"a": [1, math.nan, Place(1.5)]}, '{"a":[1,null,{"lat":1.5}]}'),
    "when": (datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC), "2027-01-02T00:00:00+00:00"),
    "decimal": (decimal.Decimal("1.10"), "1.10"),
    "numpy int": (np.int64(5), "5"),
    "numpy float": (np.float32(0.5), "0.5"),
    "numpy bool": (np.True_, "True"),
    "numpy time": (np.datetime64("2027-01-02T00:00:00", "ns"), "2027-01-02T00:00:00.000000000"),
}


@pytest.mark.parametrize("url", [None, "memory://"])
def test_values_become_text_with_or_without_redis(connect, url):
    hub = connect(url)
    subscription = hub.subscribe(7)
    entry_id = hub.publish(7, {name: value for name, (value, _) in VALUES.items()})
    event = subscription.get(PATIENCE)
    assert event.data == {"DeviceId": 7} | {name: text for name, (_, text) in VALUES.items()}
    assert event.id == entry_id


def test_with_a_payload_field_values_keep_their_types(redis, connect):
    hub = connect(payload_field="body")
    subscription = hub.subscribe(7)
    hub.publish(7, {"Value": 1.5, "On": True, "Note": None})
    assert subscription.get(PATIENCE).data == {
        "DeviceId": 7,
        "Value": 1.5,
        "On": True,
        "Note": None,
    }
    [(_, fields)] = redis.client.xrange("DeviceData")
    assert fields == {b"body": b'{"DeviceId":7,"Value":1.5,"On":true,"Note":null}'}


def test_publish_many_returns_the_ids_in_order(redis, hub):
    subscription = hub.subscribe(7)
    written = hub.publish_many({"Id": number, "DeviceId": 7} for number in range(30_000))
    events = take(subscription, 30_000)
    assert (ids(events), [event.id for event in events]) == (list(range(30_000)), written)
    assert hub.publish_many([]) == []
    assert hub.publish_many(events[:1], stream="copy") == [
        redis.client.xrange("copy")[0][0].decode()
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"Value": 1}, "no topic"),
        ({"DeviceId": 7, "Value": object()}, "the field 'Value'"),
        ({"DeviceId": 7, "Value": "\ud800"}, "surrogates"),
        ({"DeviceId": 7, 5: 1}, "name is a str"),
        ({"DeviceId": 7, "Value": "x" * (16 << 20)}, "limit"),
        ("text", "a dict of fields"),
    ],
)
def test_one_bad_record_stops_them_all(redis, hub, bad, cause):
    with pytest.raises(fanhub.Error, match=cause) as raised:
        hub.publish_many([{"DeviceId": 7}, bad])
    assert "record 1" in raised.value.__notes__[0]
    assert redis.client.dbsize() == 0


def test_a_topic_must_agree_with_the_record(redis, hub):
    with pytest.raises(ValueError, match='"7" but the record\'s "DeviceId" is "8"'):
        hub.publish(7, {"DeviceId": 8})
    hub.publish("7", {"Id": 1, "deviceId": 7})
    assert redis.client.xrange("DeviceData")[0][1] == {b"Id": b"1", b"deviceId": b"7"}


def test_nothing_is_trimmed_unless_asked(redis, connect):
    connect().publish_many([{"DeviceId": 7}] * 5000)
    assert redis.client.xlen("DeviceData") == 5000
    connect(maxlen=100).publish(7, {})
    assert 100 <= redis.client.xlen("DeviceData") < 300


@pytest.mark.parametrize("topic_field", ["DeviceId", None])
def test_only_the_hubs_own_streams_are_trimmed(redis, connect, topic_field):
    hub = connect(stream=["a", "b"], topic_field=topic_field, maxlen=100)
    for stream in ("a", "b", "audit"):
        hub.publish_many([{"DeviceId": 7}] * 1000, stream)
    assert max(redis.client.xlen("a"), redis.client.xlen("b")) < 300
    assert redis.client.xlen("audit") == 1000


def test_a_refusal_says_how_many_were_written(redis, hub):
    redis.add({"DeviceId": 7}, stream="full", id=f"{2**64 - 1}-{2**64 - 3}")
    with pytest.raises(fanhub.RedisError, match="2 of 5 records were written; record 2 was"):
        hub.publish_many([{"DeviceId": 7}] * 5, stream="full")


def test_an_outage_fails_a_publish_plainly_and_the_next_works(redis, hub):
    redis.stop()
    with pytest.raises(ConnectionError, match="nothing was written"):
        hub.publish(7, {})
    redis.start()
    hub.publish(7, {})
    assert redis.client.xlen("DeviceData") == 1


def test_a_publish_with_no_answer_is_not_repeated(redis, relay, connect):
    hub = connect(f"{relay.url}?timeout=1")
    hub.publish(7, {})
    relay.silence()
    with pytest.raises(ConnectionError, match="may have been written"):
        hub.publish(7, {})
    hub.publish(7, {})
    assert redis.client.xlen("DeviceData") == 2
