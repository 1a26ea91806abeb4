"""Masters that are replaced, under Sentinel and in a Cluster, and slots that move."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import signal
import threading

import fanhub
import pytest
from redis.crc import key_slot
from support import PATIENCE, free_port, ids, take, until
from support.redis_server import STREAM, RedisServer
from support.topologies import PASSWORD, Cluster, Watched, command, hold_back, synchronise


@pytest.fixture
def folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("redis")


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(cleanup, lambda: tmp_path_factory.mktemp("redis"))


@pytest.fixture
def cluster(shared_cluster):
    for master in shared_cluster.masters:
        master.client.flushall()
    return shared_cluster


@pytest.fixture
def connect(cleanup):
    return lambda url, **options: cleanup.enter_context(fanhub.Hub(url, **options))


class Load:
    """Publishes numbered records until it is stopped. None is sent twice."""

    def __init__(self, hub, stream=None):
        self.confirmed, self.errors = [], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(hub, stream))
        self._thread.start()

    def await_more(self):
        count = len(self.confirmed)
        until(lambda: len(self.confirmed) > count + 100)

    def close(self):
        self._stop.set()
        self._thread.join()

    def _run(self, hub, stream):
        for first in itertools.count(step=20):
            if self._stop.wait(0.002):
                return
            numbers = range(first, first + 20)
            try:
                hub.publish_many(({"DeviceId": 7, "Id": n} for n in numbers), stream)
                self.confirmed += numbers
            except fanhub.Error as error:
                self.errors.append(error)


def read_through(subscription, last):
    """The numbers up to and with this one, and the reason of each gap among them."""
    numbers, gaps = [], []
    while numbers[-1:] != [last]:
        try:
            numbers.append(subscription.get(PATIENCE)["Id"])
        except fanhub.Gap as gap:
            gaps.append(gap.reason)
    return numbers, gaps


def stored(server, stream=STREAM):
    return [int(fields[b"Id"]) for _, fields in server.client.xrange(stream)]


def test_sentinel_replaces_a_dead_master_under_load(cleanup, folder, connect):
    site = Watched(cleanup, folder)
    site.await_sentinel()
    hub, handled = connect(site.url), []
    subscription = hub.subscribe(7)
    hub.consume(handled.extend, group="g", batch=True, claim_after=1)
    with contextlib.closing(Load(hub)) as load:
        load.await_more()
        synchronise(site.master)
        site.master.stop()
        site.await_promotion()
        load.await_more()
    numbers, gaps = read_through(subscription, load.confirmed[-1])
    kept = stored(site.master)
    assert numbers == sorted(set(numbers))
    assert set(kept) <= set(numbers)
    assert gaps == ([] if numbers == kept else ["reset"])
    until(lambda: set(kept) <= set(ids(handled)))


def test_a_master_that_is_replaced_while_it_runs_is_left(cleanup, folder, connect):
    site = Watched(cleanup, folder, sentinels=2)
    site.await_sentinel()
    hub, old = connect(site.url), site.master
    subscription = hub.subscribe(7)
    hub.publish(7, {"Id": 0})
    synchronise(old)
    site.sentinels[0].stop()
    # So that Sentinel can neither demote it nor close its clients' connections.
    old.client.execute_command("ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client")
    command(site.sentinels[1], "SENTINEL", "FAILOVER", "main")
    site.await_promotion()
    until(lambda: old.client.info("clients")["blocked_clients"] == 0)
    site.master.add({"DeviceId": 7, "Id": 1})
    assert ids(take(subscription, 2)) == [0, 1]
    until(lambda: published_to(hub, site.master))
    assert hub.stats()["gaps"] == 0


def published_to(hub, server):
    with contextlib.suppress(fanhub.ConnectError):
        entry = hub.publish(8, {"Id": 0})
        return server.client.xrange(STREAM, entry, entry)


@pytest.mark.parametrize("new_entries", [3, 3000])
def test_a_replica_that_was_behind_is_a_gap_with_no_repeat(redis, hub_on_copy, new_entries):
    hub, come_back = hub_on_copy
    subscription = hub.subscribe(7)
    written = redis.write(50)
    redis.client.save()
    written += redis.write(50)
    assert ids(take(subscription, 100)) == written
    with come_back():
        written = redis.write(new_entries)
    with pytest.raises(fanhub.Gap) as raised:
        take(subscription, 1)
    assert raised.value.reason == "reset"
    assert read_through(subscription, written[-1]) == (written, [])


def test_two_masters_that_took_as_many_writes_are_a_gap(redis, hub_on_copy):
    hub, come_back = hub_on_copy
    subscription = hub.subscribe(7)
    now = int(redis.add({"DeviceId": 7, "Id": 0}).partition("-")[0])
    redis.client.save()
    redis.add({"DeviceId": 7, "Id": 2}, id=now + 2)
    assert ids(take(subscription, 2)) == [0, 2]
    with come_back():
        for number in (1, 3):
            redis.add({"DeviceId": 7, "Id": number}, id=now + number)
    assert read_through(subscription, 3) == ([3], ["reset"])


@pytest.mark.parametrize("removal", ["XTRIM DeviceData MAXLEN 1", "XDEL DeviceData {}"])
def test_the_last_entry_read_may_be_removed_during_an_outage(redis, hub_on_copy, removal):
    hub, come_back = hub_on_copy
    subscription = hub.subscribe(7)
    redis.write(2)
    last = take(subscription, 2)[-1].id
    redis.client.save()
    with come_back():
        written = redis.write(1, then=removal.format(last).split())
    assert read_through(subscription, written[-1]) == (written, [])


def test_a_master_that_is_demoted_behind_one_name_is_left(redis, relay, connect, cleanup, folder):
    hub = connect(relay.url)
    hub.publish(7, {"Id": 0})
    promoted = RedisServer(folder())
    cleanup.callback(promoted.stop)
    relay._target = promoted.port
    redis.client.replicaof("127.0.0.1", promoted.port)
    with pytest.raises(fanhub.RedisError, match="READONLY"):
        hub.publish(7, {"Id": 1})
    hub.publish(7, {"Id": 2})
    assert stored(promoted) == [2]


@pytest.fixture
def hub_on_copy(redis, connect):
    """A hub, and a block in which Redis has gone back to its last save but the hub cannot yet
    log in. To the hub that is the same as a promoted replica, at a moment of the test's choice."""

    def let_in():
        redis.client.execute_command("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all")

    @contextlib.contextmanager
    def come_back():
        redis.stop()
        redis.start()
        yield
        let_in()

    let_in()
    return connect(f"redis://app:pw@127.0.0.1:{redis.port}"), come_back


@pytest.mark.parametrize("saved", ["unread", "unacknowledged"])
def test_an_older_copy_gives_a_pipe_no_old_value_after_a_newer(redis, hub_on_copy, cleanup, saved):
    hub, come_back = hub_on_copy
    values = []
    queue = fanhub.DeferredQueue(lambda batch: values.extend(ids(batch.values())), period=60)
    worker = hub.pipe(cleanup.enter_context(queue), "DeviceId", group="g")

    def acknowledge():
        queue.flush()
        until(lambda: redis.client.xpending(STREAM, "g")["pending"] == 0)

    redis.write(5)
    until(lambda: worker.stats()["acknowledged"] == 4)
    redis.client.save()
    redis.write(5)
    until(lambda: worker.stats()["acknowledged"] == 9)
    acknowledge()
    with come_back():
        if saved == "unread":
            redis.client.xgroup_destroy(STREAM, "g")
            redis.client.xgroup_create(STREAM, "g", "0")
    until(lambda: worker.stats()["gaps"] == 1)
    queue.flush()
    assert values == [9]
    redis.write(1)
    until(lambda: queue.flush() or values[-1] == 10)
    acknowledge()
    assert values == [9, 10]


def test_a_sentinel_that_is_out_of_date_is_passed_over(cleanup, folder, connect):
    stale, current = Watched(cleanup, folder), Watched(cleanup, folder)
    stale.replica.stop()
    stale.master.client.replicaof("127.0.0.1", current.master.port)
    hosts = ",".join(f"127.0.0.1:{site.sentinels[0].port}" for site in (stale, current))
    assert published_to(connect(f"redis+sentinel://{hosts}/main"), current.master)
    with pytest.raises(fanhub.ConnectError, match="which Sentinel named, is not a master"):
        fanhub.connect(stale.url)
    stale.master.stop()
    assert published_to(connect(f"redis+sentinel://{hosts}/main"), current.master)


def test_sentinel_mistakes_are_named(cleanup, folder, connect):
    site = Watched(cleanup, folder)
    sentinel = site.sentinels[0]
    here, nobody = f"127.0.0.1:{sentinel.port}", f"127.0.0.1:{free_port()}"
    for url, cause in [
        (f"redis://{here}", r"is a Sentinel; write redis\+sentinel://"),
        (f"redis+sentinel://{here}/other", 'knows no master called "other"'),
        (f"redis+sentinel://{nobody}/main", "no Sentinel named the master.*refused"),
    ]:
        with pytest.raises(fanhub.Error, match=cause):
            fanhub.connect(url)
    command(sentinel, "ACL", "SETUSER", "default", ">word")
    with pytest.raises(fanhub.AccessError, match="sentinel_password"):
        fanhub.connect(site.url)
    connect(f"redis+sentinel://{nobody},{here}/main/2?sentinel_password=word").publish(7, {"Id": 1})
    connect(f"{nobody},{here},serviceName=main,sentinelPassword=word").publish(7, {"Id": 1})
    assert set(site.master.client.info("keyspace")) == {"db0", "db2"}


@pytest.mark.parametrize("streams", [["moving"], ["{t}1", "{t}2", "{t}absent", "other"]])
def test_a_slot_moves_while_it_is_read_and_written(cluster, connect, cleanup, streams):
    hub, handled, latest = connect(cluster.url, stream=streams, group="mark"), [], []
    live = hub.subscribe(7)
    hub.consume(handled.extend, group="workers", batch=True)
    queue = fanhub.DeferredQueue(lambda batch: latest.extend(ids(batch.values())), period=0.01)
    hub.pipe(cleanup.enter_context(queue), "DeviceId", group="pipe")
    replays = []
    with contextlib.closing(Load(hub)) as load:
        load.await_more()
        for _ in cluster.move(streams[0]):
            load.await_more()
            replays.append(hub.subscribe(7, since="0"))
            assert ids(take(replays[-1], 1)) == [0]
        load.await_more()
    written = load.confirmed
    assert (load.errors, stored(cluster.holder(streams[0]), streams[0])) == ([], written)
    assert read_through(live, written[-1]) == (written, [])
    for replay in replays:
        assert read_through(replay, written[-1]) == (written[1:], [])
    until(lambda: len(handled) >= len(written) and latest[-1] == written[-1])
    assert (sorted(ids(handled)), latest) == (written, sorted(set(latest)))
    assert hub.stats()["outages"] == 0
    errors = [master.client.info("errorstats") for master in cluster.masters]
    assert {"errorstat_ASK", "errorstat_MOVED"} <= {name for each in errors for name in each}


def allow_writer(cluster, *rules):
    """Returns the URL of a user who may do all that the rules leave."""
    for master in cluster.masters:
        command(master, "ACL", "SETUSER", "writer", "on", f">{PASSWORD}", "~*", "+@all", *rules)
    return cluster.url.replace("app:", "writer:")


def publish_together(hub, numbers):
    """Returns each call's id or error."""

    async def main():
        calls = (hub.publish_async(7, {"Id": number}) for number in numbers)
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(main())


@pytest.mark.parametrize("rules", [[], ["-multi"]])
def test_publishes_in_flight_keep_their_order_while_the_slot_moves(cluster, connect, rules):
    hub, numbers = connect(allow_writer(cluster, *rules)), itertools.count()

    async def publish(moved):
        calls = set()
        while not moved.done():
            calls.add(asyncio.create_task(hub.publish_async(7, {"Id": next(numbers)})))
            await asyncio.sleep(0)
            if len(calls) > 200:
                _, calls = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*calls)

    def epochs(node):
        lines = map(bytes.split, command(node, "CLUSTER", "NODES").splitlines())
        return frozenset((words[0], words[6]) for words in lines)

    def move_round_and_round():
        for _ in range(30):
            # A node that takes a slot before it has heard of the last move can lose it again.
            until(lambda: len({epochs(node) for node in cluster.masters}) == 1)
            list(cluster.move(STREAM))

    async def main():
        moved = asyncio.ensure_future(asyncio.to_thread(move_round_and_round))
        await publish(moved)
        moved.result()

    asyncio.run(main())
    assert stored(cluster.holder(STREAM)) == list(range(next(numbers)))


@pytest.mark.parametrize("rules", [[], ["-multi"]])
def test_no_publish_overtakes_one_that_is_redirected(cluster, connect, rules):
    """A slot begins to leave its node, and stays after all, in the middle of a run of writes."""
    hub, node = connect(allow_writer(cluster, *rules)), cluster.holder(STREAM)
    other = next(master for master in cluster.masters if master is not node)
    slot = ("CLUSTER", "SETSLOT", key_slot(STREAM.encode()))
    records = [{"DeviceId": 7, "Id": number, "Value": "v" * 10_000} for number in range(1500)]
    hub.publish(7, {}, "opens the writer")
    node.client.config_resetstat()
    # The node redirects writes, since it lacks their key. The other sends them back once it runs.
    command(node, *slot, "MIGRATING", command(other, "CLUSTER", "MYID"))
    other._process.send_signal(signal.SIGSTOP)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            written = pool.submit(hub.publish_many, records)
            until(lambda: node.client.info("commandstats").get("cmdstat_xadd"))
        finally:
            command(node, *slot, "STABLE")
            other._process.send_signal(signal.SIGCONT)
    assert len(written.result()) == 1500
    assert node.client.info("commandstats")["cmdstat_xadd"]["rejected_calls"] > 0
    assert stored(node) == list(range(1500))


def test_a_publish_waits_for_nodes_that_point_at_each_other(cluster, connect):
    hub, node = connect(cluster.url, stream="unread"), cluster.holder(STREAM)
    other = next(master for master in cluster.masters if master is not node)
    slot = ("CLUSTER", "SETSLOT", key_slot(STREAM.encode()))
    node.client.config_resetstat()
    command(node, *slot, "MIGRATING", command(other, "CLUSTER", "MYID"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            written = pool.submit(hub.publish, 7, {"Id": 1}, STREAM)
            until(
                lambda: node.client.info("errorstats").get("errorstat_ASK", {}).get("count", 0) > 9
            )
        finally:
            command(node, *slot, "STABLE")
    assert written.result()
    assert stored(node) == [1]


@pytest.mark.parametrize("barred", [None, "-multi", "-exec"])
def test_waiting_publishes_get_their_own_ids_with_or_without_transactions(cluster, connect, barred):
    hub, node = connect(allow_writer(cluster), stream=STREAM), cluster.holder(STREAM)
    allow_writer(cluster, *filter(None, [barred]))
    written = hub.publish_many({"DeviceId": 7, "Id": number} for number in range(2500))
    written += publish_together(hub, range(2500, 2600))
    assert written == [id_.decode() for id_, _ in node.client.xrange(STREAM)]
    assert stored(node) == list(range(2600))


def test_a_user_who_loses_transactions_publishes_each_record_once(cluster, connect):
    hub = connect(allow_writer(cluster))
    hub.publish_many({"DeviceId": 7, "Id": number} for number in range(100))
    allow_writer(cluster, "-multi")
    hub.publish_many({"DeviceId": 7, "Id": number} for number in range(100, 200))
    assert stored(cluster.holder(STREAM)) == list(range(200))


def test_a_clusters_refusals_reach_the_publishes_that_they_concern(cluster, connect, cleanup):
    hub, node = connect(cluster.url), cluster.holder(STREAM)
    node.add({"DeviceId": 7, "Id": -1}, id=f"{2**64 - 1}-{2**64 - 6}")
    answers = publish_together(hub, range(10))
    assert [isinstance(answer, fanhub.RedisError) for answer in answers] == [False] * 5 + [True] * 5
    node.client.delete(STREAM)
    cleanup.callback(node.client.config_set, "maxmemory", 0)
    node.client.config_set("maxmemory", 1)
    with pytest.raises(fanhub.RedisError, match=r"0 of 2500 records were written.*OOM"):
        hub.publish_many([{"DeviceId": 7}] * 2500)
    node.client.config_set("maxmemory", 0)
    hub.publish(7, {"Id": 1})
    assert stored(node) == [1]


def test_publishes_that_wait_behind_a_lost_one_are_not_written(cluster, connect, cleanup):
    hub, node = connect(cluster.url + "?timeout=1"), cluster.holder(STREAM)
    cleanup.callback(node.client.client_unpause)
    node.client.client_pause(60_000, all=False)
    first, *others = map(str, publish_together(hub, range(5)))
    assert "may have been written" in first
    assert ["nothing was written" in other for other in others] == [True] * 4


def test_a_clusters_first_node_dies_and_its_replica_was_behind(cleanup, folder, connect):
    cluster = Cluster(cleanup, folder)
    doomed = cluster.masters[0]
    replica = cluster.add_replica(doomed)
    streams = [cluster.key_on(node) for node in cluster.masters[:2]]
    hub = connect(cluster.url, stream=streams)
    subscription = hub.subscribe(7)
    quiet = connect(cluster.url, stream=streams[1])
    quiet.publish(8, {"Id": 0})
    written = doomed.write(5, stream=streams[0])
    hold_back(doomed, replica)
    take(subscription, 5 + len(doomed.write(5, stream=streams[0])))

    doomed.stop()
    until(lambda: not hub.stats()["connected"])
    # The writer opens only now, and must find the Cluster without the URL's node.
    hub.publish(7, {"Id": 100}, streams[1])
    assert ids(take(subscription, 1)) == [100]
    with pytest.raises(fanhub.ConnectError, match="nothing was written"):
        hub.publish(7, {"Id": -1}, streams[0])
    late = hub.subscribe(7, since="0")
    assert ids(take(late, 1)) == [100]

    cluster.replace(doomed, replica)
    with contextlib.closing(Load(hub, streams[0])) as load:
        load.await_more()
    assert read_through(subscription, load.confirmed[-1]) == (load.confirmed, ["reset"])
    assert stored(replica, streams[0]) == written + load.confirmed
    assert read_through(late, load.confirmed[-1])[0] == written + load.confirmed
    # Its writer still has the old map, and that must not cost it a record.
    assert quiet.publish(8, {"Id": 0}, streams[0])


def test_any_of_several_nodes_will_do_but_only_in_a_cluster(cluster, redis, connect):
    nobody = f"127.0.0.1:{free_port()}"
    node = f"127.0.0.1:{cluster.masters[2].port}"
    for url in (f"redis://{nobody},{node}", f"server={nobody},{node};db=0", f"{nobody},{node}"):
        assert connect(url).publish(7, {"Id": 1})
    with pytest.raises(fanhub.ConnectError, match=r"refused.*not in a Cluster"):
        fanhub.connect(f"redis://{nobody},127.0.0.1:{redis.port}")
    with pytest.raises(fanhub.RedisError, match=r"not allowed in cluster mode|DB index"):
        fanhub.connect(f"redis://{node}/1")


def test_the_least_that_a_reader_of_a_cluster_needs(cluster, connect):
    def allow(*rules):
        for master in cluster.masters:
            command(master, "ACL", "SETUSER", "reader", *rules)

    allow("on", f">{PASSWORD}", "%R~DeviceData", "+xread", "+xinfo|stream", "+multi", "+exec")
    url = cluster.url.replace("app:", "reader:")
    with pytest.raises(fanhub.AccessError, match=r"cluster\|slots"):
        fanhub.connect(url)
    allow("+cluster|slots", "+asking")
    subscription, writer = connect(url).subscribe(7), connect(cluster.url)
    for number, _ in enumerate(cluster.move(STREAM)):
        writer.publish(7, {"Id": number})
        assert ids(take(subscription, 1)) == [number]
