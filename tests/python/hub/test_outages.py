import json
import os

import fanhub
import pytest
from support import ids, take, until
from support.client import get
from support.redis_server import RedisServer


def test_a_restart_with_persistence_has_no_gap_and_no_repeat(redis, hub, client):
    port = hub.listen(port=0).port
    socket, subscription = client(port, "/ws/data/7"), hub.subscribe(7)
    written = redis.write(100)
    redis.stop(save=True)
    until(lambda: "Connection refused" in get(port, "/healthz")[1])
    status, body = get(port, "/healthz")
    assert (status, hub.stats()["connected"]) == (503, False)
    assert f"127.0.0.1:{redis.port}" in json.loads(body)["cause"]
    late, late_socket = hub.subscribe(8), client(port, "/ws/data/8")
    replay = hub.subscribe(7, since="0")

    redis.start()
    written += redis.write(100)
    other = redis.write(1, device=8)
    assert ids(socket.records(200)) == ids(take(subscription, 200)) == written
    assert ids(take(replay, 200)) == written
    assert ids(take(late, 1)) == ids(late_socket.records(1)) == other
    assert get(port, "/healthz") == (200, '{"status":"ok"}')
    assert (hub.stats()["gaps"], hub.stats()["outages"]) == (0, 1)


@pytest.mark.parametrize(
    ("how", "old_id", "new_id"),
    [
        ("flush", "*", "*"),
        ("restart", "*", "*"),
        ("at once", "1-{}", "2-{}"),
        ("at once", "2-{}", "1-{}"),
        ("at once", "1-{}", "1-{}"),
    ],
)
def test_losing_the_stream_is_one_gap_and_then_every_new_entry(
    redis, hub, client, caplog, how, old_id, new_id
):
    subscription = hub.subscribe(7)
    socket = client(hub.listen(port=0).port, "/ws/data/7")
    for number in range(5):
        redis.add({"DeviceId": 7, "Id": "old"}, id=old_id.format(number))
    take(subscription, 5)
    if how == "restart":
        redis.stop()
        redis.start()
    with redis.client.pipeline(transaction=how == "at once") as pipe:
        pipe.flushall()
        for number in range(50):
            pipe.xadd("DeviceData", {"DeviceId": 7, "Id": number}, id=new_id.format(number))
        pipe.execute()
    with pytest.raises(fanhub.Gap) as raised:
        take(subscription, 1)
    assert raised.value.reason == "reset"
    assert ids(take(subscription, 50)) == list(range(50))
    assert socket.ending().code == 1013
    hub.close()
    assert len(caplog.records) <= 5


def test_an_older_copy_is_a_gap_with_no_repeat(redis, hub):
    subscription = hub.subscribe(7)
    redis.write(5)
    redis.client.save()
    take(subscription, 5 + len(redis.write(5)))
    redis.stop()
    redis.start()
    written = redis.write(3)
    with pytest.raises(fanhub.Gap, match="older copy"):
        take(subscription, 1)
    assert ids(take(subscription, 3)) == written


def test_a_silent_link_is_replaced_and_nothing_is_lost(redis, relay, connect):
    hub = connect(relay.url)
    subscription = hub.subscribe(7)
    written = redis.write(10)
    seen = take(subscription, 10)
    relay.silence()
    written += redis.write(10)
    assert ids(seen + take(subscription, 10)) == written
    assert hub.stats()["outages"] == 1


def test_a_trim_that_overtakes_the_reader_is_a_gap_and_no_other_is(redis, hub):
    subscription = hub.subscribe(7)
    for _ in range(3):
        written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 10))
        assert ids(take(subscription, 10)) == written
    redis.client.xtrim("DeviceData", 0, approximate=False)
    written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 9))
    with pytest.raises(fanhub.Gap, match="trimmed"):
        take(subscription, 1)
    assert ids(take(subscription, 9)) == written[1:]
    assert hub.stats()["gaps"] == 1


def test_a_redis_whose_memory_is_full_can_be_read(redis, connect):
    written = redis.write(300)
    redis.client.config_set("maxmemory", 1)
    assert ids(take(connect().subscribe(7, since="0"), 300)) == written


def test_a_key_of_the_wrong_type_is_an_outage(redis, hub):
    subscription = hub.subscribe(7)
    redis.client.set("DeviceData", "text")
    until(lambda: "not a stream" in (hub.stats()["error"] or ""))
    redis.client.delete("DeviceData")
    written = redis.write(1)
    assert ids(take(subscription, 1)) == written


@pytest.mark.redis6
def test_redis_6_delivers_and_says_once_what_it_cannot_promise(cleanup, tmp_path_factory, caplog):
    redis = RedisServer(tmp_path_factory.mktemp("redis"), os.environ["FANHUB_TEST_REDIS6"])
    cleanup.callback(redis.stop)
    assert redis.client.info()["redis_version"].startswith("6.")
    with fanhub.connect(redis.url, group="machine") as hub:
        subscription = hub.subscribe(7)
        written = redis.write(300) + redis.write(300)
        assert (
            ids(take(subscription, 600)) == ids(take(hub.subscribe(7, since="0"), 600)) == written
        )
        written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
        with pytest.raises(fanhub.Gap, match="may have been trimmed"):
            take(subscription, 1)
        events = take(subscription, 2)
        assert ids(events) == written[-2:]
    assert redis.client.xinfo_groups("DeviceData")[0]["last-delivered-id"].decode() == events[1].id
    assert caplog.text.count("older than version 7") == 1
