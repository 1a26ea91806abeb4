"""Every feature on each kind of Redis, all with TLS, a client certificate and an ACL user."""

import contextlib
import itertools

import fanhub
import pytest
from support import PATIENCE, ids, take, until
from support import zookeeper as zk
from support.topologies import Certificates, Cluster, Single, Watched

# On a Cluster of three, each is on another node.
STREAMS = ["a", "b", "c"]


@pytest.fixture(scope="module", params=[Single, Watched, Cluster])
def started(request, tmp_path_factory):
    def folder():
        return tmp_path_factory.mktemp("redis")

    with contextlib.ExitStack() as cleanup:
        site = request.param(cleanup, folder, Certificates(folder()))
        assert {site.holder(key) for key in STREAMS} == set(site.masters)
        yield site


@pytest.fixture
def site(started):
    for master in started.masters:
        master.client.flushall()
    return started


@pytest.fixture
def connect(cleanup, site):
    return lambda **options: cleanup.enter_context(fanhub.Hub(site.url, stream=STREAMS, **options))


def publish(hub, numbers):
    for stream in STREAMS:
        hub.publish_many(({"DeviceId": 7, "Id": number} for number in numbers), stream)


def by_stream(events):
    return [ids(event for event in events if event.stream == stream) for stream in STREAMS]


def test_inspect_finds_the_streams_of_every_master(site, connect):
    publish(connect(), range(3))
    assert [(each.stream, each.length) for each in fanhub.inspect(site.url)] == [
        (key, 3) for key in STREAMS
    ]


def test_live_catching_up_and_retained(connect):
    hub = connect()
    live = hub.subscribe(7)
    publish(hub, range(500))
    expected = [list(range(500))] * 3
    assert by_stream(take(live, 1500)) == expected
    late = connect(retain=True)
    assert by_stream(take(late.subscribe(7, since="0"), 1500)) == expected
    assert ids(take(late.subscribe(7, snapshot=True), 1)) == [499]
    assert (hub.stats()["connected"], hub.stats()["outages"]) == (True, 0)


def test_a_gap_names_its_stream(site, connect):
    subscription = connect().subscribe(7)
    written = site.holder("b").write(10, stream="b", then=("XTRIM", "b", "MAXLEN", 2))
    with pytest.raises(fanhub.Gap, match="stream 'b'"):
        take(subscription, 1)
    assert ids(take(subscription, 2)) == written[-2:]


def test_a_key_of_the_wrong_type_stops_no_other_stream(site, connect):
    hub = connect()
    subscription = hub.subscribe(7)
    site.holder("b").write(1, stream="b")
    take(subscription, 1)
    site.holder("b").client.set("b", "text")
    until(lambda: '"b" is not a stream' in (hub.stats()["error"] or ""))
    for stream in "ac":
        written = site.holder(stream).write(2, stream=stream)
        assert ids(take(subscription, 2)) == written
    assert {event.stream for event in take(hub.subscribe(7, since="0"), 4)} == {"a", "c"}
    site.holder("b").client.delete("b")
    with pytest.raises(fanhub.Gap):
        take(subscription, 1)
    written = site.holder("b").write(2, stream="b")
    assert ids(take(subscription, 2)) == written
    assert (hub.stats()["connected"], hub.stats()["outages"]) == (True, 1)


def test_history(connect):
    hub = connect()
    publish(hub, range(500))
    assert sorted(hub.history(7, since="0")["Id"].to_pylist()) == sorted(list(range(500)) * 3)
    assert hub.history(7, limit=10).num_rows == 10


@pytest.fixture(scope="module")
def zookeeper(tmp_path_factory):
    with zk.running(tmp_path_factory.mktemp("zookeeper")) as [server]:
        yield server


def test_the_buss_flags(site, zookeeper, cleanup):
    def flags():
        return [master.client.dbsize() for master in site.masters]

    listening, trusting = (
        cleanup.enter_context(fanhub.Bus(zookeeper.hosts, redis=site.url, trust_flag=True))
        for _ in range(2)
    )
    replies = [listening.expect(f"request-{number}", 600) for number in range(60)]
    until(lambda: sum(flags()) == 60)
    assert all(flags())
    for reply in replies:
        assert trusting.publish(reply.id, reply.id)
        assert reply.result(PATIENCE) == reply.id
    until(lambda: sum(flags()) == 0)
    until(lambda: listening.stats()["flagging"] and trusting.stats()["flagging"])


def test_a_bookmark(connect):
    with connect(group="machine") as hub:
        subscription = hub.subscribe(7)
        publish(hub, [0])
        take(subscription, 3)
    publish(connect(), [1, 2])
    assert by_stream(take(connect(group="machine").subscribe(7), 6)) == [[1, 2]] * 3


def test_consume_and_its_dead_letters(site, connect):
    hub, seen = connect(), []
    worker = hub.consume(seen.append, group="STREAMS")
    publish(hub, range(100))
    for stream in STREAMS:
        site.holder(stream).add({"no": "topic", "at": "all"}, stream)
    until(lambda: worker.stats()["acknowledged"] == 303)
    assert [sorted(each) for each in by_stream(seen)] == [list(range(100))] * 3
    for stream in STREAMS:
        dead = f"{stream}:dead:STREAMS"
        assert site.holder(dead).client.xlen(dead) == 1
        assert site.holder(stream).client.xpending(stream, "STREAMS")["pending"] == 0


def test_a_pipe_hands_its_lease_on(site, connect, cleanup):
    latest = {}

    def start():
        queue = cleanup.enter_context(fanhub.DeferredQueue(save, period=0.01))
        return connect().pipe(queue, "Id", group="g", since="0")

    def save(batch):
        latest.update(batch)

    first = start()
    until(lambda: first.stats()["active"] == 3)
    assert all(site.holder(key).client.exists(key) for key in (f"{s}:lease:g" for s in STREAMS))
    second = start()
    publish(connect(), range(50))
    until(lambda: first.stats()["acknowledged"] == 150)
    first.close()
    publish(connect(), range(50, 100))
    until(lambda: second.stats()["acknowledged"] == 150)
    assert sorted(latest) == list(range(100))


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_dead_letters_of_every_stream_are_redriven(connect, kind):
    refused, handled = {3}, []

    def handle(event):
        if event["Id"] in refused:
            raise ValueError("refused")
        handled.append(event)

    def finish(batch):
        for event in sorted(batch.values(), key=lambda event: event["Id"] not in refused):
            handle(event)

    hub = connect()
    if kind == "consume":
        worker = hub.consume(handle, group="g", max_attempts=2, give_up_after=0)
    else:
        queue = fanhub.DeferredQueue(finish, period=0.01, give_up_after=0)
        worker = hub.pipe(queue, ("Id", "Stream"), group="g")
    numbers = itertools.count()

    def publish_more():
        number = next(numbers)
        for stream in STREAMS:
            hub.publish(7, {"Id": number, "Stream": stream}, stream)
        return worker.stats()["dead"] == 3

    until(publish_more)
    refused.clear()
    assert worker.redrive() == 3
    until(lambda: sorted(event.stream for event in handled if event["Id"] == 3) == STREAMS)
    worker.close()
