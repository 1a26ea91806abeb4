"""What becomes a dead letter, what does not, and `redrive`."""

import asyncio
import collections
import signal
import threading

import fanhub
import pytest
from support import PATIENCE, ids, python, take, until
from support.groups import DEAD, add_letter, dead_ids, group, settled

KINDS = ["consume", "batch", "pipe"]


@pytest.fixture
def work(cleanup, connect):
    """Starts a worker or a pipe that calls `write` with lists of events."""

    def work(kind, write, hub=None, key="Id", since="0", **options):
        hub = hub or connect()
        if kind == "pipe":
            options.pop("max_attempts", None)
            queue = fanhub.DeferredQueue(lambda b: write(list(b.values())), period=0.01, **options)
            return hub.pipe(cleanup.enter_context(queue), key, group="g", since=since)
        handler = write if kind == "batch" else lambda event: write([event])
        return hub.consume(handler, group="g", since=since, batch=kind == "batch", **options)

    return work


class Database:
    """Refuses a list that has a row which `refuses`."""

    def __init__(self, refuses=lambda event: False):
        self.refuses = refuses
        self.rows = []
        self.refusals = collections.Counter()

    def __call__(self, events):
        if any(map(self.refuses, events)):
            self.refusals.update(ids(events) if len(events) == 1 else [])
            raise OSError("refused")
        self.rows += ids(events)


# Entries that end their process

KILLED = """
    import os, signal, sys, time, fanhub
    url, kind, attempts, killers, raisers = sys.argv[1:]
    def write(events):
        for event in events:
            if str(event["Id"]) in raisers.split():
                raise ValueError
            if str(event["Id"]) in killers.split():
                os.kill(os.getpid(), signal.SIGKILL)
        print(*(event["Id"] for event in events), flush=True)
    hub = fanhub.Hub(url)
    options = {"group": "g", "since": "0", "claim_after": 60}
    if kind == "pipe":
        queue = fanhub.DeferredQueue(lambda batch: write(batch.values()), period=0.01)
        hub.pipe(queue, "Id", **options)
    else:
        handler = write if kind == "batch" else lambda event: write([event])
        hub.consume(handler, batch=kind == "batch", max_attempts=int(attempts), **options)
    sys.stdin.read()
    os._exit(0)
"""


def expire(redis):
    """As if `claim_after` had passed since the last member died."""
    redis.client.delete("DeviceData:lease:g")
    for entry in redis.client.xpending_range("DeviceData", "g", "-", "+", 10_000):
        entries = [entry["message_id"]]
        redis.client.xclaim(
            "DeviceData", "g", entry["consumer"], 0, entries, idle=10**6, justid=True
        )


def restart_until(redis, spawn, done, *arguments):
    """Returns how many processes died, and the rows that they all wrote."""
    rows = set()
    for deaths in range(20):
        member = spawn(python(KILLED, redis.url, *arguments), stdin=-1)
        until(lambda member=member: member.poll() is not None or done())
        rows |= set(map(int, member.communicate(timeout=PATIENCE)[0].split()))
        if member.returncode != -signal.SIGKILL:
            return deaths, rows
        expire(redis)
    raise AssertionError("it dies for ever")


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("kind", "attempts", "deaths"),
    [("consume", 1, 2), ("consume", 5, 5), ("batch", 2, 2), ("batch", 3, 3), ("pipe", 0, 4)],
)
def test_only_the_entry_that_kills_becomes_a_dead_letter(redis, spawn, kind, attempts, deaths):
    written = redis.write(200)
    result = restart_until(redis, spawn, lambda: settled(redis), kind, attempts, "5", "")
    assert result == (deaths, set(written) - {5})
    assert dead_ids(redis) == [5]


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_two_killers_beside_an_entry_that_only_raises(redis, spawn, kind):
    written = redis.write(100)

    def done():
        found = group(redis)
        return found and (found["lag"], found["pending"]) == (0, 1)

    _, rows = restart_until(redis, spawn, done, kind, 2, "3 6", "1")
    assert (rows, sorted(dead_ids(redis))) == (set(written) - {1, 3, 6}, [3, 6])


@pytest.mark.parametrize("kind", KINDS)
def test_closing_during_a_trial_is_no_attempt(redis, connect, monkeypatch, kind):
    monkeypatch.setattr("fanhub._groups.workers._CLOSE_SECONDS", 0.05)
    written = redis.write(1)
    redis.client.xgroup_create("DeviceData", "g", "0")
    [[_, [(entry, _)]]] = redis.client.xreadgroup("g", "dead", {"DeviceData": ">"})
    redis.client.xclaim("DeviceData", "g", "dead", 0, [entry], retrycount=50, justid=True)
    release, calls = threading.Event(), []

    def hang(_):
        calls.append(1)
        release.wait(PATIENCE)

    def start(handler):
        expire(redis)
        if kind == "pipe":
            return connect().pipe(fanhub.DeferredQueue(handler, period=0.01), "Id", group="g")
        return connect().consume(handler, group="g", max_attempts=1, batch=kind == "batch")

    workers = []
    for turn in range(1, 7):
        workers.append(start(hang))
        until(lambda turn=turn: len(calls) == turn)
        workers[-1].close()
        workers[-1].stats()
    release.set()
    seen = []
    start(seen.append)
    until(lambda: settled(redis))
    assert (len(seen), redis.client.exists(DEAD)) == (len(written), 0)


def test_a_clean_close_makes_no_suspects(redis, work):
    down = Database(lambda _: True)
    written = redis.write(5)
    with pytest.MonkeyPatch.context() as patch:
        # A close is clean only if the last attempt has ended by then.
        patch.setattr("fanhub._groups.workers._CLOSE_SECONDS", 1)
        for _ in range(3):
            with work("batch", down, max_attempts=1) as worker:
                until(lambda worker=worker: worker.stats()["pending"] == 5)
            worker.stats()
    batches = []
    work("batch", batches.append, max_attempts=1)
    until(lambda: settled(redis))
    assert list(map(ids, batches)) == [written]


def test_the_entries_of_a_lost_reply_come_at_once_and_are_no_suspects(redis, relay, connect, work):
    batches, all_in_hand = [], threading.Event()

    def write(events):
        batches.append(ids(events))
        all_in_hand.wait(PATIENCE)

    # While the handler is busy with an earlier entry, all that can be written together gathers.
    worker = work("batch", write, hub=connect(relay.url), max_attempts=1, claim_after=3600)
    earlier = redis.write(1)
    until(lambda: batches)
    relay.silence_at(b"unheard")
    written = redis.write(5, device="unheard")
    until(lambda: redis.client.xpending("DeviceData", "g")["pending"] == 6)
    relay.cut()
    until(lambda: worker.stats()["pending"] == 6)
    all_in_hand.set()
    until(lambda: settled(redis))
    # Suspects would each come alone.
    assert batches == [earlier, written]
    # The first request after a lost connection asks for one entry, and the second for the rest.
    assert redis.client.info("commandstats")["cmdstat_xclaim"]["calls"] == 2
    assert (dead_ids(redis), worker.stats()["claimed"]) == ([], 0)


# Giving up takes time


@pytest.mark.parametrize("kind", KINDS)
def test_an_outage_of_one_device_makes_no_dead_letter_and_holds_up_nothing(redis, work, kind):
    database = Database(lambda event: event.topic == "3")
    worker = work(kind, database, max_attempts=2)
    written = redis.write(20, device=lambda number: number % 10)
    while min(database.refusals[3], database.refusals[13]) < 4:
        written += redis.write(1)
        until(lambda last=written[-1]: last in database.rows)
    until(lambda: group(redis)["pending"] == 2)
    database.refuses = lambda _: False
    until(lambda: settled(redis))
    assert (sorted(database.rows), worker.stats()["dead"]) == (written, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_an_entry_that_fails_for_long_enough_is_given_up(redis, work, kind):
    database = Database(lambda event: event["Id"] == 0)
    work(kind, database, max_attempts=2, give_up_after=0.5)
    redis.write(10)
    until(lambda: settled(redis))
    assert dead_ids(redis) == [0]
    # No try counts for more than a tenth of the time.
    assert database.refusals[0] > 10


def test_more_bad_entries_than_a_member_can_hold_stop_no_others(redis, work):
    database = Database(lambda event: event.topic == "bad")
    worker = work("consume", database, max_attempts=2)
    for _ in range(36):
        good = redis.write(1, device="bad", size=4 << 20) and redis.write(1)
        until(lambda good=good: good[0] in database.rows)
    until(lambda: worker.stats()["dead"])
    assert worker.stats()["pending"] > 20
    database.refuses = lambda _: False


def test_a_full_queue_of_bad_rows_stops_no_others(redis, work):
    database = Database(lambda event: event.topic == "bad")
    work("pipe", database, max_entities=4)
    for _ in range(8):
        good = redis.write(1, device="bad") and redis.write(1)
        until(lambda good=good: good[0] in database.rows)
    assert dead_ids(redis)
    database.refuses = lambda _: False


def test_flush_and_close_leave_a_pipes_bad_row_pending(redis, hub, caplog):
    database = Database(lambda event: event["Id"] == 0)
    with fanhub.DeferredQueue(lambda batch: database(list(batch.values()))) as queue:
        worker = hub.pipe(queue, "Id", group="g")
        written = redis.write(10)
        until(lambda: worker.stats()["pending"] == 10)
        queue.flush(timeout=1000)
        assert (sorted(database.rows), len(queue)) == (written[1:], 1)
        redis.add({"Id": 0, "DeviceId": 7})
        until(lambda: worker.stats()["acknowledged"] == 10)
        queue.flush(timeout=1000)
        queue.close(timeout=1000)
    assert (group(redis)["pending"], redis.client.exists(DEAD)) == (1, 0)
    until(lambda: "pending in Redis: 1" in caplog.text)


def test_a_newer_value_supersedes_a_row_that_is_set_aside(redis, work):
    database = Database(lambda event: event["Id"] == 0)
    work("pipe", database, key="DeviceId")
    redis.write(10, device=lambda number: number)
    until(lambda: len(database.rows) == 9 and group(redis)["pending"] == 1)
    newer = redis.write(1, device=0)
    until(lambda: settled(redis))
    assert (database.rows[9:], redis.client.exists(DEAD)) == (newer, 0)


# Redriving


@pytest.mark.parametrize("kind", KINDS)
def test_redrive_gives_letters_to_their_group_alone(redis, hub, work, kind):
    database = Database(lambda event: event["Id"] in (0, 1, 2))
    subscription, others = hub.subscribe(7), []
    hub.consume(others.append, group="other")
    worker = work(kind, database, hub, max_attempts=2, give_up_after=0)
    assert worker.redrive() == 0
    written = redis.write(20)
    until(lambda: settled(redis))
    [kept] = [letter for letter in redis.client.xrange(DEAD) if letter[1][b"Id"] == b"1"]

    database.refuses = lambda event: event["Id"] == 1
    assert worker.redrive() == 3
    until(lambda: redis.client.xrange(DEAD) == [kept])
    database.refuses = lambda _: False
    until(lambda: asyncio.run(worker.redrive_async()) or 1 in database.rows)
    until(lambda: redis.client.xlen(DEAD) == 0)
    assert sorted(database.rows) == written

    written += redis.write(1)
    until(lambda: len(others) >= 21)
    assert ids(take(subscription, 21)) == sorted(ids(others)) == written
    worker.close()
    with pytest.raises(fanhub.ClosedError):
        worker.redrive()


def test_redrive_reads_stored_letters_and_leaves_what_it_cannot(redis, hub, caplog):
    add_letter(redis, "5-1", {"Id": 1, "DeviceId": 7})
    add_letter(redis, "5-1", {"Id": 1, "DeviceId": 7})
    add_letter(redis, "5-2", {"data": '{"Id":2,"DeviceId":7}'})
    add_letter(redis, "5-3", {"Id": 3, "no": "topic"})
    redis.client.xadd(DEAD, {"Id": 4, "DeviceId": 7, "fanhub:dead": '{"format":2,"id":"5-4"}'})
    seen = []
    assert hub.consume(seen.append, group="g").redrive() == 2
    until(lambda: redis.client.xlen(DEAD) == 2 and "2 dead letters" in caplog.text)
    assert [(event.id, event.data) for event in seen] == [
        ("5-1", {"Id": 1, "DeviceId": 7}),
        ("5-2", {"Id": 2, "DeviceId": 7}),
    ]
    assert dead_ids(redis) == [3, 4]


@pytest.mark.parametrize("kind", ["batch", "pipe"])
def test_redrive_of_more_letters_than_a_member_holds(redis, work, kind):
    redis.client.eval(
        """for i = 1, 120000 do
             local id = redis.call('XADD', KEYS[1], '*', 'Id', i, 'DeviceId', 7)
             redis.call('XADD', KEYS[2], '*', 'Id', i, 'DeviceId', 7,
                        'fanhub:dead', '{"format":1,"id":"' .. id .. '","error":""}')
           end""",
        2,
        "DeviceData",
        DEAD,
    )
    database = Database()
    assert work(kind, database, since=None).redrive() == 120_000
    until(lambda: redis.client.xlen(DEAD) == 0)
    assert sorted(database.rows) == list(range(1, 120_001))


@pytest.mark.unsanitized
def test_a_crash_during_a_redrive_loses_nothing(redis, spawn):
    script = """
        import os, sys, time, fanhub
        def handle(event):
            if event["Id"] == 5:
                os._exit(9)
            print(event["Id"], flush=True)
        fanhub.connect(sys.argv[1]).consume(handle, group="g", batch=False).redrive()
        time.sleep(60)
    """
    for number in range(10):
        add_letter(redis, f"5-{number}", {"Id": number, "DeviceId": 7})
    handled = spawn(python(script, redis.url)).communicate(timeout=PATIENCE)[0].split()
    assert handled == list("01234")
    assert dead_ids(redis)[-5:] == [5, 6, 7, 8, 9]


def test_a_pipe_redrives_no_old_value_over_a_newer(redis, work, caplog):
    def add(number, device, dead=False):
        fields = {"Id": number, "DeviceId": device}
        entry = redis.add(fields)
        if dead:
            add_letter(redis, entry, fields)
        return entry

    add(0, "trimmed", dead=True)
    add(1, "other")
    first = add(2, "superseded", dead=True)
    add(3, "twice", dead=True)
    add(4, "twice", dead=True)
    redis.write(3000)
    add(5, "superseded")
    redis.client.xtrim("DeviceData", minid=first, approximate=False)
    database = Database()
    worker = work("pipe", database, key="DeviceId", since=None)
    assert worker.redrive() == 1
    until(lambda: dead_ids(redis) == [0] and "force=True" in caplog.text)
    assert database.rows == [4]

    with pytest.raises(fanhub.RedisError, match="stands by"):
        work("pipe", database, key="DeviceId").redrive(force=True)
    assert worker.redrive(force=True) == 1
    until(lambda: dead_ids(redis) == [])
    assert database.rows == [4, 0]


def test_a_deleted_entry_may_have_superseded_a_pipes_letter(redis, work):
    fields = {"Id": 0, "DeviceId": 7}
    add_letter(redis, redis.add(fields), fields)
    redis.client.xdel("DeviceData", redis.add({"Id": 1, "DeviceId": 7}))
    assert work("pipe", Database(), key="DeviceId", since=None).redrive() == 0
    assert dead_ids(redis) == [0]
