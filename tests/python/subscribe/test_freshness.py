"""`latest`, `retain` and `snapshot`."""

import functools

import pytest
from support import PATIENCE, ids, take, until


def readings(numbers, devices=1, names=4):
    return [
        {"Id": number, "DeviceId": 7 + number % devices, "Name": f"n{number // devices % names}"}
        for number in numbers
    ]


@pytest.mark.parametrize(("latest", "keys"), [("Name", 8), (True, 2)])
def test_latest_keeps_the_newest_of_each_key(hub, latest, keys):
    subscription = hub.subscribe([7, 8], latest=latest)
    for start in range(0, 3000, 100):
        hub.publish_many(readings(range(start, start + 100), devices=2))
    until(lambda: hub.stats()["entries"] == 3000)
    assert ids(take(subscription, keys)) == list(range(3000 - keys, 3000))
    with pytest.raises(TimeoutError):
        subscription.get(0)


@pytest.mark.parametrize("kind", ["python", "socket"])
def test_a_viewer_that_takes_one_in_200_stays_fresh_and_ends_right(hub, client, kind):
    if kind == "python":
        subscription = hub.subscribe(7, latest="Name")
        read = lambda: subscription.get(PATIENCE)  # noqa: E731
    else:
        socket = client(hub.listen(port=0).port, "/ws/data/7?latest=Name")
        read = lambda: socket.records(1)[0]  # noqa: E731
    shown = {}
    for end in range(200, 20_001, 200):
        hub.publish_many(readings(range(end - 200, end)))
        until(lambda end=end: hub.stats()["entries"] == end)
        record = read()
        # A socket gets a round of four keys, which takes four of these turns to read.
        assert end - record["Id"] <= 6 * 200
        shown[record["Name"]] = record["Id"]
    while sorted(shown.values()) != list(range(19_996, 20_000)):
        record = read()
        assert record["Id"] > shown[record["Name"]]
        shown[record["Name"]] = record["Id"]


def test_a_snapshot_is_warmed_from_the_tail_and_joins_the_live_records(connect, client):
    connect().publish_many([{"Id": -1, "DeviceId": 9}, *readings(range(5000), devices=2)])
    hub = connect(retain="Name")
    until(lambda: not hub.stats()["warming"])
    assert hub.stats()["retained"] == 9
    hub.publish(7, {"Id": 5000, "Name": "n0"})
    until(lambda: hub.stats()["entries"] == 1)
    subscription = hub.subscribe([7, 9], snapshot=True)
    socket = client(hub.listen(port=0).port, "/ws/data/7?snapshot=1")
    hub.publish(7, {"Id": 5001, "Name": "n0"})
    assert ids(take(subscription, 6)) == [-1, 4994, 4996, 4998, 5000, 5001]
    assert ids(socket.records(5)) == [4994, 4996, 4998, 5000, 5001]


def test_the_newest_record_of_any_stream_is_retained(redis, connect):
    for number, stream in enumerate("aba"):
        redis.add({"DeviceId": 7 + number // 2, "Id": number}, stream, id=f"{number + 1}-0")
    hub = connect(stream=["a", "b"], retain=True)
    assert ids(take(hub.subscribe(7, snapshot=True), 1)) == [1]


def test_a_key_field_ignores_case_and_its_absence_is_logged(memory, caplog):
    loose, wrong = memory.subscribe(7, latest="name"), memory.subscribe(7, latest="Nmae")
    memory.publish_many(readings(range(8)))
    assert (ids(take(loose, 4)), ids(take(wrong, 1))) == ([4, 5, 6, 7], [7])
    until(lambda: 'latest="Nmae"' in caplog.text)


def test_retain_is_bounded_and_says_so(connect, caplog):
    hub = connect("memory://", retain=True, max_retained=50_000)
    for topic in range(1000):
        hub.dispatch(topic, {"Id": topic})
    stats = hub.stats()
    assert 50 < stats["retained"] == 1000 - stats["evicted"] < 200
    assert ids(take(hub.subscribe([0, 999], snapshot=True), 1)) == [999]
    until(lambda: "max_retained" in caplog.text)


def test_a_snapshot_needs_retain_and_no_since(connect, client):
    with pytest.raises(ValueError, match="retain"):
        connect().subscribe(7, snapshot=True)
    with pytest.raises(ValueError, match="since"):
        connect(retain=True).subscribe(7, snapshot=True, since="0")
    assert client(connect().listen(port=0).port, "/ws/data/7?snapshot=true").status == 400


@pytest.fixture
def warming(redis, connect):
    """A hub that has started, and cannot load its older records until it is let."""
    redis.add({"Id": -1, "DeviceId": "silent"})
    redis.add({"Id": -2, "DeviceId": "woken", "Value": "x" * (8 << 20)})
    redis.client.eval(FILL, 1, "DeviceData", 150_000)
    # Redis drops the connection that asks for the large entry.
    limit = functools.partial(redis.client.config_set, "client-output-buffer-limit")
    limit("normal 4mb 0 0")
    return connect(retain=True), lambda: limit("normal 0 0 0")


FILL = "for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'Id', -3, 'DeviceId', 7) end"


@pytest.mark.needs_redis
def test_warming_delays_no_live_record_and_says_when_it_is_stuck(redis, warming):
    hub, let_warm = warming
    live = hub.subscribe(7)
    written = redis.write(3)
    assert ids(take(live, 3)) == written
    until(lambda: "cannot load the retained records" in (hub.stats()["error"] or ""))
    assert hub.stats()["warming"]

    let_warm()
    assert ids(take(hub.subscribe("silent", snapshot=True), 1)) == [-1]
    stats = hub.stats()
    assert (stats["warming"], stats["retained"], stats["error"]) == (False, 3, None)


@pytest.mark.needs_redis
def test_a_snapshot_waits_for_warming_and_misses_nothing_meanwhile(redis, warming, client):
    hub, let_warm = warming
    handled = []
    hub.subscribe(["silent", "woken", 7], handled.append, snapshot=True)
    socket = client(hub.listen(port=0).port, "/ws")
    for topic in ("silent", "woken", "7"):
        socket.subscribe(topic=topic, snapshot=True)
    written = redis.write(3, device="woken")
    until(lambda: hub.stats()["entries"] == 3)
    assert handled == []

    let_warm()
    until(lambda: len(handled) == 5)
    assert ids(handled) == [-1, -3, *written]
    events = ids(socket.events(5))
    assert sorted(events) == [-3, -1, *written]
    assert [number for number in events if number >= 0] == written


@pytest.mark.needs_redis
def test_a_key_that_stops_being_a_stream_holds_up_no_snapshot(redis, warming):
    hub, let_warm = warming
    redis.client.set("DeviceData", "something else")
    let_warm()
    assert ids(take(hub.subscribe(7, snapshot=True), 1)) == [-3]
