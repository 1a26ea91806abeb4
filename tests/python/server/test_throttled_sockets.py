"""`throttle` on each route."""

import json
import threading
import time

import pytest
from support import ids, until
from support.client import Closed

ROUTES = ["/ws/data", "/ws", "/sse"]


def reader(client, port, route, throttle):
    """Returns a function that gives the next record's Id."""
    if route == "/ws":
        peer = client(port, route)
        peer.subscribe(topic=7, throttle=throttle)
        return lambda: peer.events(1)[0]["Id"]
    if route == "/ws/data":
        peer = client(port, f"/ws/data/7?throttle={throttle}")
        return lambda: peer.records(1)[0]["Id"]
    peer = client(port, f"/sse?topic=7&throttle={throttle}")
    blocks = (block for block in iter(peer.server_sent, {}) if "data" in block)
    return lambda: json.loads(next(blocks)["data"])["data"]["Id"]


@pytest.mark.parametrize("route", ROUTES)
def test_batches_are_a_period_apart_and_lose_nothing(redis, hub, client, route):
    read = reader(client, hub.listen(port=0).port, route, 0.1)
    start = time.monotonic()
    for _ in range(4):
        written = redis.write(20)
        assert [read() for _ in written] == written
    assert time.monotonic() - start >= 0.3


@pytest.mark.parametrize("route", ROUTES)
def test_what_waits_is_sent_at_shutdown(redis, hub, client, route):
    read = reader(client, hub.listen(port=0).port, route, 3600)
    assert redis.write(1) == [read()]
    held = redis.write(5)
    until(lambda: hub.stats()["entries"] == 6)
    hub.close()
    assert [read() for _ in held] == held
    with pytest.raises((Closed, StopIteration)):
        read()


@pytest.mark.parametrize("route", ROUTES)
def test_a_full_buffer_goes_early(redis, connect, client, route):
    read = reader(client, connect(max_buffer=20_000).listen(port=0).port, route, 3600)
    written = redis.write(3000, size=100)[:2800]
    assert [read() for _ in written] == written


def test_a_throttle_holds_back_only_its_own_topics(redis, hub, client):
    peer = client(hub.listen(port=0).port, "/ws")
    peer.subscribe(topic=7, throttle=3600)
    peer.subscribe(topic=8)
    assert redis.write(1) == ids(peer.events(1))
    held = redis.write(3)
    assert redis.write(2, device=8) == ids(peer.events(2))
    assert peer.settle() == []
    peer.ask("subscribe", prefix="", throttle=1)
    assert "another value of throttle" in peer.message()["message"]
    peer.ask("unsubscribe", topic=8)
    assert ids(message["data"] for message in peer.settle()) == held


def test_requests_with_one_throttle_share_their_batches_and_merge(redis, hub, client):
    peer = client(hub.listen(port=0).port, "/ws")
    peer.subscribe(topic=7, throttle=3600)
    assert redis.write(1) == ids(peer.events(1))
    peer.subscribe(topic=8, throttle=3600)
    until(lambda: hub.stats()["subscribers"] == 1)
    redis.write(1, device=8)
    until(lambda: hub.stats()["entries"] == 2)
    assert peer.settle() == []


def test_a_display_that_is_never_without_news_is_told_positions(redis, connect, client):
    peer = client(connect(ping_interval=1).listen(port=0).port, "/ws")
    peer.subscribe(topic=7, latest=True, throttle=0.05)
    peer.subscribe(topic=8, latest=True, throttle=0.173)
    stop = threading.Event()

    def write():
        while not stop.wait(0.001):
            redis.write(2, device=lambda number: 7 + number % 2)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(2):
            until(lambda: json.loads(peer.text())["op"] == "position")
    finally:
        stop.set()
        writer.join()


@pytest.mark.parametrize("text", ["", "true", "-1", "3601", "nan", "1s"])
def test_a_bad_throttle_in_a_query_gets_400(memory, client, text):
    assert client(memory.listen(port=0).port, f"/ws/data/7?throttle={text}").status == 400


def test_a_bad_throttle_in_a_request_is_an_error(memory, client):
    peer = client(memory.listen(port=0).port, "/ws")
    peer.ask("subscribe", topic=7, throttle="fast")
    assert peer.message()["message"] == "throttle must be a number of seconds, from 0 to 3600"


def test_snapshots_do_not_wait(redis, connect, client):
    written = redis.write(20_000, device=lambda number: f"{number % 2}/{number}")
    peer = client(connect(retain=True).listen(port=0).port, "/ws")
    for half in (0, 1):
        peer.ask("subscribe", prefix=f"{half}/", snapshot=True, throttle=3600)
        assert peer.message()["op"] == "subscribed"
        assert sorted(ids(peer.events(10_000))) == written[half::2]
