"""Reading from replicas, which may be late, or be given an older copy while a link lasts."""

import time

import fanhub
import pytest
from support import PATIENCE, ids, take, until
from support.redis_server import STREAM
from support.topologies import hold_back


@pytest.fixture
def replicate(redis, start_redis):
    redis.client.config_set("repl-diskless-sync-delay", 0)

    def start(master=redis):
        replica = start_redis("--replicaof", "127.0.0.1", master.port)
        until(lambda: replica.client.info("replication")["master_link_status"] == "up")
        return replica

    return start


def late_replica(redis, replicate, entries=300):
    redis.write(entries)
    replica = replicate()
    hold_back(redis, replica)
    return replica


def await_next_millisecond():
    now = int(time.time() * 1000)
    until(lambda: time.time() * 1000 >= now + 2)


def let_catch_up(replica):
    replica.client.config_set("masterauth", "")


@pytest.mark.parametrize("has", ["older entries", "an empty stream", "no key"])
def test_a_late_replica_is_waited_for(redis, replicate, relay, connect, has):
    if has == "an empty stream":
        redis.client.xgroup_create(STREAM, "any", mkstream=True)
    replica = late_replica(redis, replicate, 300 if has == "older entries" else 0)
    hub = connect(relay.url)
    subscription = hub.subscribe(7)
    written = redis.write(50)
    assert ids(take(subscription, 50)) == written

    relay.switch(replica.port)
    until(lambda: "is a replica that lacks entries" in (hub.stats()["error"] or ""))
    written = redis.write(5)
    let_catch_up(replica)
    assert ids(take(subscription, 5)) == written
    stats = hub.stats()
    assert (stats["gaps"], stats["error"]) == (0, None)


def test_a_position_that_is_ahead_of_a_replica_waits_there(redis, replicate, connect):
    replica = late_replica(redis, replicate)
    redis.write(50)
    position = connect().subscribe(7).position
    written = redis.write(5)

    hub = connect(replica.url)
    subscription = hub.subscribe(7, since=position)
    with pytest.warns(fanhub.TableWarning, match="lacks later entries"):
        assert len(hub.history(since=position)) == 0
    let_catch_up(replica)
    assert ids(take(subscription, 5)) == written


def test_a_position_that_waits_learns_of_a_promotion(redis, replicate, connect):
    replica = late_replica(redis, replicate)
    redis.write(50)
    position = connect().subscribe(7).position
    subscription = connect(replica.url).subscribe(7, since=position)
    # Two connections greet, and then one asks for the role twice.
    until(lambda: replica.client.info("commandstats")["cmdstat_hello"]["calls"] > 3)
    replica.client.replicaof("no", "one")
    with pytest.raises(fanhub.Gap, match="older copy"):
        subscription.get(PATIENCE)


def test_a_late_replica_that_is_promoted_is_a_gap(redis, replicate, relay, connect):
    replica = late_replica(redis, replicate)
    hub = connect(relay.url)
    subscription = hub.subscribe(7)
    redis.write(50)
    take(subscription, 50)
    relay.switch(replica.port)
    until(lambda: "is a replica that lacks entries" in (hub.stats()["error"] or ""))

    replica.client.replicaof("no", "one")
    with pytest.raises(fanhub.Gap, match="older copy"):
        subscription.get(PATIENCE)
    replica.add({"DeviceId": 7, "Id": 9000})
    assert ids(take(subscription, 1)) == [9000]


@pytest.mark.parametrize("new_entries", [0, 3, 500])
def test_an_older_copy_on_an_unbroken_link_is_a_gap_with_no_repeat(
    redis, replicate, connect, new_entries
):
    older = late_replica(redis, replicate)
    older.client.replicaof("no", "one")
    older.client.config_set("repl-diskless-sync-delay", 0)
    replica = replicate()
    subscription = connect(replica.url).subscribe(7)
    redis.write(3)
    take(subscription, 3)

    await_next_millisecond()
    written = older.write(new_entries, size=2)
    redis.client.replicaof("127.0.0.1", older.port)
    with pytest.raises(fanhub.Gap, match="older copy"):
        subscription.get(PATIENCE)
    written += older.write(2, size=2)
    events = take(subscription, len(written))
    assert [(event["Id"], event["Value"]) for event in events] == [(n, "vv") for n in written]


@pytest.mark.parametrize("new_entries", [0, 500])
def test_a_restored_key_is_a_gap_with_no_repeat(redis, hub, new_entries):
    redis.write(300)
    redis.client.copy(STREAM, "older")
    subscription = hub.subscribe(7, since="0")
    redis.write(3)
    take(subscription, 303)

    await_next_millisecond()
    written = redis.write(new_entries, stream="older", then=("RENAME", "older", STREAM))
    with pytest.raises(fanhub.Gap, match="older copy"):
        subscription.get(PATIENCE)
    written += redis.write(2)
    assert ids(take(subscription, len(written))) == written
