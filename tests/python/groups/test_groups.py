"""`hub.consume` and `hub.pipe`."""

import asyncio
import contextlib
import json
import random
import signal
import sqlite3
import threading
import time

import fanhub
import pytest
from support import PATIENCE, ids, python, take, until
from support.groups import DEAD, dead_ids, group, settled
from support.redis_server import RedisServer


@pytest.fixture
def pipe(cleanup, connect):
    def pipe(finish, url=None, key="DeviceId", period=0.01, **options):
        queue = cleanup.enter_context(fanhub.DeferredQueue(finish, period=period, give_up_after=0))
        return connect(url).pipe(queue, key, group="g", **options)

    return pipe


@pytest.mark.parametrize("kind", ["def", "batch", "async"])
def test_members_share_the_entries_and_touch_no_other_group(redis, connect, kind):
    seen = []

    async def coroutine(event):
        seen.append(event)

    redis.write(5)
    redis.client.xgroup_create("DeviceData", "theirs", "0")
    redis.client.xreadgroup("theirs", "gone", {"DeviceData": ">"}, count=2)
    theirs = group(redis, "theirs")
    handler = {"def": seen.append, "batch": seen.extend, "async": coroutine}[kind]
    workers = [connect().consume(handler, group="g", batch=kind == "batch") for _ in range(3)]
    written = redis.write(20_000)
    until(lambda: sum(worker.stats()["acknowledged"] for worker in workers) == 20_000)
    assert sorted(ids(seen)) == written
    assert settled(redis)
    assert group(redis, "theirs") | {"lag": 0} == theirs | {"lag": 0}
    for worker in workers:
        worker.close()
    assert group(redis)["consumers"] == 0


def test_a_hub_that_only_works_keeps_count_and_can_still_be_subscribed_to(redis, hub):
    worker = hub.consume(len, group="g")
    redis.write(5000)
    until(lambda: worker.stats()["acknowledged"] == hub.stats()["unwatched"] == 5000)
    subscription = hub.subscribe(7)
    written = redis.write(5000)
    assert ids(take(subscription, 5000)) == written
    assert (hub.stats()["entries"], hub.stats()["gaps"]) == (10_000, 0)


def test_since_applies_only_to_a_new_group(redis, hub):
    seen = []
    written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 4))[-4:]
    for _ in range(2):
        with hub.consume(seen.append, group="g", since="0") as worker:
            written += redis.write(1)
            until(lambda: settled(redis))
        assert worker.stats()["gaps"] == 0
    assert ids(seen) == written


def test_an_entry_is_acknowledged_only_after_its_handler_returns(redis, connect):
    started, release, stolen = threading.Event(), threading.Event(), []
    connect().consume(lambda _: started.set() or release.wait(PATIENCE), group="g")
    redis.write(1)
    assert started.wait(PATIENCE)
    connect().consume(stolen.append, group="g")
    assert group(redis)["pending"] == 1
    release.set()
    until(lambda: settled(redis))
    assert stolen == []


def test_a_slow_handler_is_acknowledged_as_it_goes_and_stops_when_closed(redis, hub):
    seen, writers = [], []

    def handler(event):
        seen.append(event)
        time.sleep(0.15)
        if len(seen) == 3:
            writers.append(threading.current_thread())
            worker.close()
            closed.set()

    closed = threading.Event()
    worker = hub.consume(handler, group="g")
    redis.write(8)
    assert closed.wait(PATIENCE)
    writers[0].join(PATIENCE)
    assert (len(seen), group(redis)["pending"]) == (3, 6)


@pytest.mark.parametrize("batch", [False, True])
def test_failures_are_retried_and_poison_becomes_a_dead_letter(redis, hub, connect, batch):
    handled, attempts = set(), []

    def handler(item):
        for number in ids(item if batch else [item]):
            attempts.append(number)
            if number == 3 or (number == 4 and attempts.count(4) < 2):
                raise ValueError("no good")
            handled.add(number)

    worker = hub.consume(handler, group="g", max_attempts=3, give_up_after=0, batch=batch)
    written = redis.write(50)
    undecodable = redis.add({"no": "topic", "at": "all"})
    until(lambda: settled(redis))
    assert handled == set(written) - {3}
    assert attempts.count(3) >= 3 if batch else attempts.count(3) == 3
    assert worker.stats()["dead"] == 2

    letters = {
        json.loads(fields[b"fanhub:dead"])["id"]: fields for _, fields in redis.client.xrange(DEAD)
    }
    assert letters[undecodable][b"no"] == b"topic"
    [letter] = take(connect(stream=DEAD).subscribe(7, since="0"), 1)
    source = redis.client.xrange("DeviceData")[3][0].decode()
    # Users have stored this format. It must open in every later release.
    note = f'{{"format":1,"id":"{source}","error":"ValueError(\'no good\')"}}'
    assert letter.data == {"Id": 3, "DeviceId": 7, "Value": "v", "fanhub:dead": note}


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_a_database_that_is_down_makes_no_dead_letters(redis, hub, pipe, kind):
    seen, failures, up = [], [], threading.Event()

    def write(events):
        if not up.is_set():
            failures.append(1)
            raise OSError("down")
        seen.extend(events)

    if kind == "pipe":
        pipe(lambda batch: write(batch.values()), key="Id")
    else:
        hub.consume(lambda event: write([event]), group="g", max_attempts=2, give_up_after=0)
    written = []
    while len(failures) < 15:
        written += redis.write(3)
        count = len(failures)
        until(lambda count=count: len(failures) > count)
    up.set()
    until(lambda: settled(redis))
    assert sorted(ids(seen)) == written
    assert not redis.client.exists(DEAD)


def test_a_lone_pipe_takes_nothing_over(redis, pipe):
    first = redis.add({"Id": -1, "DeviceId": 7})
    redis.write(100)
    worker = pipe(lambda batch: None, since=first)
    until(lambda: worker.stats()["acknowledged"] == 100)
    assert worker.stats()["claimed"] == 0


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_what_a_dead_member_held_is_claimed_or_is_a_gap(redis, hub, pipe, caplog, kind):
    redis.client.xgroup_create("DeviceData", "g", mkstream=True)
    written = redis.write(10)
    redis.client.xreadgroup("g", "dead", {"DeviceData": ">"})
    redis.client.xtrim("DeviceData", 6, approximate=False)
    seen = []
    if kind == "pipe":
        worker = pipe(lambda batch: seen.extend(batch.values()), key="Id")
    else:
        worker = hub.consume(seen.append, group="g", claim_after=0.1)
        until(
            lambda: (
                b"dead"
                not in [each["name"] for each in redis.client.xinfo_consumers("DeviceData", "g")]
            )
        )
    until(lambda: settled(redis) and "missed records" in caplog.text)
    assert ids(seen) == written[4:]
    assert (worker.stats()["gaps"], worker.stats()["claimed"]) == (1, 6)


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_a_trim_a_flush_and_a_restart(redis, hub, pipe, kind):
    seen = []
    if kind == "pipe":
        worker = pipe(lambda batch: seen.extend(batch.values()), key="Id", claim_after=2)
    else:
        worker = hub.consume(seen.append, group="g", claim_after=2)
    expected = []

    def expect(numbers, gaps):
        expected.extend(numbers)
        until(lambda: len(seen) >= len(expected) and settled(redis))
        assert (ids(seen), worker.stats()["gaps"]) == (expected, gaps)

    expect(redis.write(5), gaps=0)
    expect(redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 5)), gaps=0)
    expect(redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 2))[-2:], gaps=1)
    expect(redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 5)), gaps=1)
    redis.stop(save=True)
    redis.start()
    expect(redis.write(5), gaps=1)
    expect(redis.write(5, then=("XGROUP", "DESTROY", "DeviceData", "g")), gaps=2)
    redis.client.flushall()
    expect(redis.write(5), gaps=3)


def test_a_pipe_merges_by_key_and_acknowledges_only_what_is_written(redis, hub):
    batches = []
    with fanhub.DeferredQueue(batches.append, period=1000) as queue:
        worker = hub.pipe(queue, group="g")
        hub.publish(8, {"Name": "first", "Value": 0})
        hub.publish_many({"DeviceId": 7, "Name": "ab"[n % 2], "Value": n} for n in range(1000))
        until(lambda: worker.stats()["pending"] == 1001)
        assert (len(queue), group(redis)["pending"]) == (3, 1001)
        hub.publish(7, {"Value": "it has no Name"})
        until(lambda: redis.client.exists(DEAD))
    [batch] = batches
    values = {key: event["Value"] for key, event in batch.items()}
    assert values == {(8, "first"): "0", (7, "a"): "998", (7, "b"): "999"}
    assert settled(redis)
    assert not redis.client.exists("DeviceData:lease:g")


def test_a_pipe_flushes_early_and_pauses(redis, hub):
    release = threading.Event()
    with fanhub.DeferredQueue(lambda _: release.wait(PATIENCE), period=1000) as queue:
        worker = hub.pipe(queue, "DeviceId", group="g")
        hub.publish("never superseded", {})
        hub.publish_many({"DeviceId": number % 10} for number in range(249_999))
        until(lambda: worker.stats()["pending"] >= 200_000 and hub.stats()["entries"] == 250_000)
        assert group(redis)["pending"] <= 210_000
        release.set()
        until(lambda: (stats := worker.stats())["acknowledged"] + stats["pending"] == 250_000)
    assert settled(redis)


def test_a_standby_takes_over_at_once_from_one_that_closes(redis, pipe):
    first_seen, second_seen = {}, {}
    first = pipe(first_seen.update)
    until(lambda: first.stats()["active"])
    second = pipe(second_seen.update)
    before = redis.write(10)
    until(lambda: settled(redis))
    assert (second.stats()["active"], second_seen) == (0, {})
    first.close()
    after = redis.write(10)
    until(lambda: settled(redis))
    assert (first_seen[7]["Id"], second_seen[7]["Id"]) == (before[-1], after[-1])


def test_a_holder_that_is_cut_off_writes_nothing_after_its_successor(redis, relay, connect, pipe):
    writes = []
    with fanhub.DeferredQueue(writes.append, period=1000) as queue:
        holder = connect(f"{relay.url}?timeout=1000").pipe(
            queue, "DeviceId", group="g", claim_after=1
        )
        redis.write(1)
        until(lambda: holder.stats()["pending"] == 1)
        relay.silence()
        pipe(writes.append, claim_after=1)
        newest = redis.write(1)
        until(lambda: settled(redis))
        queue.flush()
        relay.close()
    assert ids(batch[7] for batch in writes)[-1:] == newest


def test_a_lost_reply_is_made_up_for_in_order(redis, relay, pipe):
    seen = []
    worker = pipe(lambda batch: seen.extend(batch.values()), f"{relay.url}?timeout=2", "Id")
    written = redis.write(5)
    until(lambda: worker.stats()["acknowledged"] == 5)
    relay.silence()
    written += redis.write(5) + redis.write(5)
    until(lambda: settled(redis))
    assert ids(seen) == written


def test_async_twins_and_an_async_handler_on_its_loop(redis):
    async def main():
        loops, state = [], {}

        async def handler(_):
            loops.append(asyncio.get_running_loop())

        async with fanhub.Hub(redis.url) as hub, fanhub.DeferredQueue(state.update) as queue:
            workers = [
                await hub.consume_async(handler, group="c"),
                await hub.pipe_async(queue, group="g"),
            ]
            await hub.publish_many_async([{"DeviceId": 7, "Name": "a"}] * 3)
            while len(loops) < 3 or not (await workers[1].stats_async())["pending"]:
                await asyncio.sleep(0.005)
        assert (loops, list(state)) == ([asyncio.get_running_loop()] * 3, [(7, "a")])

    asyncio.run(main())
    assert group(redis, "c")["pending"] == group(redis)["pending"] == 0


def test_what_cannot_work_is_refused(redis, connect, memory):
    with pytest.raises(ValueError, match="need Redis"):
        memory.consume(print, group="g")
    with pytest.raises(ValueError, match="bookmark"):
        connect(group="g").consume(print, group="g")
    with pytest.raises(TypeError, match="DeferredQueue"):
        connect().pipe(print, group="p")
    with pytest.raises(ValueError, match="claim_after"):
        connect().consume(print, group="c", claim_after=0)
    with pytest.raises(ValueError, match="give_up_after"):
        connect().consume(print, group="c", give_up_after=-1)
    assert len(redis.client.xinfo_groups("DeviceData")) == 1


def test_a_number_for_batch_is_the_most_in_a_list(redis, hub):
    batches = []
    written = redis.write(3000)
    hub.consume(batches.append, group="g", since="0", batch=100)
    until(lambda: settled(redis))
    assert max(map(len, batches)) == 100
    assert [event["Id"] for batch in batches for event in batch] == written


def test_stats_outlast_the_worker_and_its_hub(redis, hub):
    redis.write(3)
    with hub.consume(len, group="g", since="0") as worker:
        until(lambda: settled(redis))
    hub.consume(len, group="other").close()
    last = worker.stats()
    hub.close()
    assert worker.stats() == last
    assert (last["acknowledged"], last["active"], last["error"]) == (3, 0, None)


@pytest.mark.parametrize("kind", ["def", "batch", "async"])
@pytest.mark.parametrize(
    "error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, BaseException]
)
def test_whatever_a_handler_raises_costs_one_try_of_its_entry(redis, hub, kind, error):
    seen, raised = [], []

    def handle(*events):
        if 3 in ids(events) and not raised:
            raised.append(1)
            raise error
        seen.extend(events)

    async def coroutine(event):
        await asyncio.sleep(0)
        handle(event)

    written = redis.write(8)
    handler = {"def": handle, "batch": lambda events: handle(*events), "async": coroutine}[kind]
    hub.consume(handler, group="g", since="0", batch=kind == "batch")
    until(lambda: settled(redis))
    assert (sorted(ids(seen)), raised) == (written, [1])


@pytest.mark.parametrize("misspelt", ["key", "topic_field"])
def test_while_nothing_fits_nothing_is_acknowledged(redis, connect, pipe, caplog, misspelt):
    written = redis.write(5000)
    if misspelt == "key":
        worker = pipe(len, key="Devcie", since="0")
    else:
        misled = connect(topic_field="Devcie")
        worker = misled.consume(len, group="g", since="0")
        until(lambda: "Devcie" in (misled.stats()["error"] or ""))
    error = until(lambda: worker.stats()["error"])
    assert '"Devcie"; its fields are ["Id", "DeviceId", "Value"]' in error
    until(lambda: error in caplog.text)
    written += redis.write(5)
    worker.close()
    assert (worker.stats()["acknowledged"], redis.client.exists(DEAD)) == (0, 0)
    assert group(redis)["pending"] < 1000

    rows = {}
    pipe(rows.update, key="Id")
    until(lambda: settled(redis))
    assert sorted(rows) == written


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_a_stream_that_only_starts_with_junk_is_worked_through(redis, hub, pipe, kind):
    for number in range(300):
        redis.add({"Id": number, "no": "topic"})
    seen = []
    if kind == "pipe":
        worker = pipe(lambda batch: seen.extend(batch.values()), since="0")
    else:
        worker = hub.consume(seen.append, group="g", since="0")
    until(lambda: worker.stats()["error"])
    redis.add({"Id": 300, "DeviceId": 7})
    until(lambda: settled(redis))
    assert (ids(seen), dead_ids(redis), worker.stats()["error"]) == ([300], list(range(300)), None)


@pytest.mark.parametrize(
    ("options", "fields", "topic"),
    [
        ({"topic_field": "sensor"}, {"Sensor": "a", "Name": "t"}, "a"),
        ({"topic_field": "sensor"}, {"data": '{"sensor":7,"Name":"t"}'}, 7),
        ({"topic_field": None}, {"DeviceId": 7, "Name": "t"}, "DeviceData"),
        ({"topic_field": "device.id"}, {"data": '{"device":{"id":7},"Name":"t"}'}, "7"),
        ({"payload_field": "body"}, {"DeviceId": 7, "body": '{"Name":"t"}'}, "7"),
    ],
)
def test_the_default_key_follows_topic_field(redis, connect, options, fields, topic):
    redis.add(fields)
    rows = {}
    with fanhub.DeferredQueue(rows.update, period=0.01) as queue:
        connect(**options).pipe(queue, group="g", since="0")
        until(lambda: rows)
    assert list(rows) == [(topic, "t")]


@pytest.fixture
def reloading(cleanup, tmp_path):
    """A Redis that can go back to its last save and keep its clients, as behind a proxy."""
    server = RedisServer(tmp_path, options=("--enable-debug-command", "yes"))
    cleanup.callback(server.stop)
    return server


@pytest.mark.parametrize("copy", ["behind", "unread", "no group", "another lease"])
def test_an_older_copy_on_one_link_is_a_gap_and_repeats_nothing(reloading, pipe, caplog, copy):
    redis, values, release = reloading, [], threading.Event()

    def finish(batch):
        release.wait(PATIENCE)
        values.extend(ids(batch.values()))

    def write():
        [number] = redis.write(1)
        until(lambda: number in values and settled(redis))

    if copy == "no group":
        redis.write(1)
        redis.client.save()
    worker = pipe(finish, redis.url, since="0", claim_after=2)
    if copy == "unread":
        # The copy has every entry, and lacks only the reading of them.
        with redis.client.pipeline() as together:
            together.xadd("DeviceData", {"Id": 0, "DeviceId": 7})
            together.execute_command("DEBUG", "RELOAD")
            together.execute()
    elif copy != "no group":
        redis.write(1)
        until(lambda: group(redis)["pending"] == 1)
        redis.client.save()
    release.set()
    until(lambda: values == [0] and settled(redis))
    if copy != "unread":
        write()
        write()
    before = list(values)

    with redis.client.pipeline() as together:
        together.execute_command("DEBUG", "RELOAD", "NOSAVE")
        if copy == "another lease":
            together.set("DeviceData:lease:g", "other")
        together.execute()
    if copy == "another lease":
        until(lambda: "has lapsed" in caplog.text)
        redis.client.delete("DeviceData:lease:g")
    until(lambda: worker.stats()["gaps"] and settled(redis) and "missed records" in caplog.text)
    redis.add({"Id": 9, "DeviceId": 7})
    until(lambda: 9 in values and settled(redis))
    assert (values, worker.stats()["gaps"]) == ([*before, 9], 1)


def test_setid_has_a_pipe_read_again(redis, pipe):
    seen = []
    worker = pipe(lambda batch: seen.extend(batch.values()), key="Id", claim_after=2)
    written = redis.write(5)
    until(lambda: settled(redis))
    redis.client.xgroup_setid("DeviceData", "g", "0")
    until(lambda: len(seen) == 10)
    assert (ids(seen), worker.stats()["gaps"]) == (written * 2, 0)


def test_a_pipe_that_regains_its_lease_writes_what_it_had_not(redis, hub, caplog):
    rows = {}
    with fanhub.DeferredQueue(rows.update, period=1000) as queue:
        worker = hub.pipe(queue, "Id", group="g", claim_after=1)
        written = redis.write(5)
        until(lambda: worker.stats()["pending"] == 5)
        redis.client.set("DeviceData:lease:g", "other")
        until(lambda: "has lapsed" in caplog.text)
        redis.client.delete("DeviceData:lease:g")
        until(lambda: queue.flush() or settled(redis))
    assert sorted(rows) == written


CONSUMER = """
    import os, sys, time, fanhub
    log = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    def handler(event):
        time.sleep(0.001)
        os.write(log, b"%d %d\\n" % (os.getpid(), event["Id"]))
    hub = fanhub.Hub(sys.argv[1])
    hub.consume(handler, group="g", claim_after=1)
    print("ready", flush=True)
    hub.run()
"""


def test_4_processes_consume_and_one_is_killed(redis, spawn, tmp_path):
    log = tmp_path / "handled"
    members = [spawn(python(CONSUMER, redis.url, log)) for _ in range(4)]
    assert [member.stdout.readline() for member in members] == ["ready\n"] * 4
    written = redis.write(4000)
    until(lambda: log.read_text().count(f"{members[0].pid} ") > 50)
    members[0].kill()
    until(lambda: settled(redis))
    lines = [line.split() for line in log.read_text().splitlines()]
    assert {int(number) for _, number in lines} == set(written)
    assert len({pid for pid, _ in lines}) == 4


PIPE = """
    import sqlite3, sys, fanhub
    database = sqlite3.connect(sys.argv[2], check_same_thread=False, timeout=20)
    database.execute("PRAGMA synchronous = OFF")
    def save(batch):
        rows = [(key, event["Id"]) for key, event in batch.items()]
        with database:
            database.executemany("INSERT OR REPLACE INTO latest VALUES (?, ?)", rows)
    hub = fanhub.Hub(sys.argv[1])
    hub.pipe(fanhub.DeferredQueue(save, period=0.02, batch_size=16), "DeviceId", group="g",
             since="0", claim_after=0.4)
    hub.run()
"""


def test_4_processes_pipe_and_the_holder_is_killed_50_times(redis, hub, spawn, tmp_path):
    chance, path = random.Random(1), tmp_path / "state.db"
    with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
        database.executescript("""
            CREATE TABLE latest (device PRIMARY KEY, id);
            CREATE TABLE regressions (id);
            CREATE TRIGGER watch BEFORE INSERT ON latest
            WHEN new.id < (SELECT id FROM latest WHERE device = new.device)
            BEGIN INSERT INTO regressions VALUES (new.id); END;
        """)
        members, expected, count = {}, {}, 0

        def holder():
            lease = redis.client.get("DeviceData:lease:g")
            return lease and members.get(int(lease.split(b"-")[-2]))

        for _ in range(50):
            while len(members) < 4:
                member = spawn(python(PIPE, redis.url, path))
                members[member.pid] = member
            victim = until(holder)
            for _ in range(chance.randrange(1, 200)):
                records = [{"Id": count + n, "DeviceId": chance.randrange(300)} for n in range(20)]
                hub.publish_many(records)
                expected |= {record["DeviceId"]: record["Id"] for record in records}
                count += 20
            members.pop(victim.pid).send_signal(signal.SIGKILL)
        until(lambda: settled(redis))
        assert dict(database.execute("SELECT * FROM latest")) == expected
        assert database.execute("SELECT * FROM regressions").fetchall() == []
    assert not redis.client.exists(DEAD)


def test_a_worker_that_hangs_says_so_and_leaves_new_entries_to_others(redis, hub, caplog, cleanup):
    release, seen = threading.Event(), []
    cleanup.callback(release.set)
    hung = hub.consume(lambda event: release.wait(), group="g", claim_after=0.2)
    written = redis.write(1)
    error = until(lambda: hung.stats()["error"])
    assert "has not returned within claim_after" in error
    until(lambda: error in caplog.text)
    assert hub.stats()["error"] == error

    hub.consume(seen.append, group="g", claim_after=0.2)
    written += redis.write(100)
    until(lambda: sorted(set(ids(seen))) == written)
    release.set()
    until(lambda: hung.stats()["error"] is None)
