"""Clients that all differ share one copy of each record, and one budget."""

import datetime
import json
import random

import fanhub
import pytest
from support import PATIENCE, ids, until
from support.client import TEXT
from websockets.sync.client import connect as dial

MIB = 1 << 20


def test_a_large_record_reaches_sockets_that_each_have_another_topic(redis, connect, client):
    hub = connect(max_buffered=16 * MIB)
    port = hub.listen(port=0).port
    peers = [client(port, "/ws", small_buffer=True) for _ in range(40)]
    for number, peer in enumerate(peers):
        peer.ask("subscribe", topics=["all", f"own{number}"])
        peer.messages(2)
    redis.add({"DeviceId": "all", "Value": "x" * 2 * MIB})
    until(lambda: hub.stats()["entries"] == 1)
    assert hub.stats()["buffered_bytes"] < 3 * MIB
    assert {len(peer.events(1)[0]["Value"]) for peer in peers} == {2 * MIB}


def test_snapshots_go_at_each_clients_pace_and_are_whole(redis, connect, client):
    written = redis.write(5000, device=str, size=500)
    hub = connect(retain=True, max_buffered=16 * MIB)
    port = hub.listen(port=0).port
    peers = [client(port, "/ws", small_buffer=True) for _ in range(20)]
    for peer in peers:
        peer.subscribe(prefix="", snapshot=True)
    later = redis.write(10, device=lambda number: f"new{number}")
    until(lambda: hub.stats()["entries"] == 10 and not hub.stats()["warming"])
    assert hub.stats()["buffered_bytes"] < 4 * MIB
    for peer in peers:
        assert ids(peer.events(5010)) == written + later


def test_a_python_subscriber_has_its_whole_snapshot_at_once(redis, connect):
    written = redis.write(20_000, device=str)
    table = connect(retain=True).subscribe(list(map(str, written)), snapshot=True).table()
    assert table["Id"].to_pylist() == written


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("streams", [2, 2000])
def test_every_position_resumes_exactly_in_several_streams(redis, connect, streams, compress):
    keys = [f"s{number}" for number in range(streams)]
    hub = connect(stream=keys)
    url = hub.listen(port=0, compress=compress).url.replace("http", "ws") + "/ws"
    chance = random.Random(1)
    values = [
        "ab" * chance.choice([1, 40, 300, 40_000]) + chance.randbytes(9).hex() for _ in range(40)
    ]
    for number, value in enumerate(values):
        redis.add({"DeviceId": 7, "Id": number, "Value": value}, keys[number % 2])
    until(lambda: hub.stats()["entries"] == 40)

    with dial(url, proxy=None, max_size=None) as peer:
        peer.send(json.dumps({"op": "subscribe", "topic": 7, "since": "0"}))
        messages = iter(lambda: json.loads(peer.recv(PATIENCE)), None)
        events = (message for message in messages if message["op"] == "event")
        position = next(messages)["pos"]
        got = [next(events) for _ in range(40)]
    for event in got:
        event["pos"] = position = event["pos"] or position + event["mark"]
    assert [event["data"]["Value"] for event in got] == [
        values[event["data"]["Id"]] for event in got
    ]
    for cut in (0, 13, 30):
        with hub.subscribe(7, since=got[cut]["pos"]) as rest:
            resumed = [rest.get(PATIENCE)["Id"] for _ in range(39 - cut)]
        assert sorted(resumed) == sorted(event["data"]["Id"] for event in got[cut + 1 :])


def test_a_socket_cannot_pile_subscriptions_on_one_topic(hub, client):
    peer = client(hub.listen(port=0).port, "/ws")
    for number in range(100):
        # Each starts at a time of its own that is still to come, so none can merge.
        peer.send(TEXT, b'{"op":"subscribe","prefix":"","since":"%d"}' % (4 * 10**12 + number))
    assert peer.ending().reason == "too many replays at once"


def test_every_interface_reads_the_same_times(redis, hub, client):
    hour_ago = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    for number, minutes in enumerate((0, 58)):
        ms = int(hour_ago.timestamp() * 1000) + minutes * 60_000
        redis.add({"DeviceId": 7, "Id": number}, id=f"{ms}-0")
    east = datetime.timezone(datetime.timedelta(hours=8))
    iso = (hour_ago + datetime.timedelta(minutes=30)).astimezone(east).isoformat()
    port = hub.listen(port=0).port
    for since in ("5min", "0.5h", iso):
        assert hub.subscribe(7, since=since).get(PATIENCE)["Id"] == 1
        assert hub.history(since=since)["Id"].to_pylist() == [1]
        assert ids(client(port, f"/ws/data/7?since={since}").records(1)) == [1]
        peer = client(port, "/ws")
        peer.subscribe(topic=7, since=since)
        assert ids(peer.events(1)) == [1]


def test_what_is_dispatched_during_a_snapshot_follows_it(connect, client):
    hub = connect("memory://", retain="Name")
    count = 5000
    hub.publish_many(
        {"DeviceId": n, "Name": "old", "Id": n, "Value": "x" * 500} for n in range(count)
    )
    peer = client(hub.listen(port=0).port, "/ws", small_buffer=True)
    peer.subscribe(prefix="", snapshot=True)
    hub.publish(count - 1, {"Name": "new", "Id": count})
    assert ids(peer.events(count + 1)) == list(range(count + 1))


def test_a_handler_gets_its_snapshot_even_if_the_hub_closes_at_once(connect):
    seen = []
    with connect("memory://", retain=True) as hub:
        hub.publish_many({"DeviceId": number} for number in range(30_000))
        hub.subscribe(fanhub.ALL, seen.extend, snapshot=True, batch=True)
    assert len(seen) == 30_000


def test_a_record_that_would_take_long_to_compress_goes_as_it_is(redis, hub, client):
    offer = {"Sec-WebSocket-Extensions": "permessage-deflate"}
    peer = client(hub.listen(port=0, compress=True).port, "/ws/data/7", offer)
    assert peer.headers["Sec-WebSocket-Extensions"].startswith("permessage-deflate")
    redis.add({"DeviceId": 7, "Value": "x" * 4 * MIB})
    assert len(peer.records(1)[0]["Value"]) == 4 * MIB
