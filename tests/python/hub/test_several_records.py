"""An entry that holds several records keeps every promise."""

import json
import signal

import fanhub
import msgpack
import pytest
from support import PATIENCE, ids, python, take, until
from support.groups import DEAD, group, settled


def add(redis, numbers, device=lambda number: 7 + number % 2):
    return redis.add({"d": json.dumps([{"DeviceId": device(n), "Id": n} for n in numbers])})


def test_each_goes_only_to_its_topics_readers(redis, hub, client):
    odd, peer = hub.subscribe(8), client(hub.listen(port=0).port, "/ws/data/7")
    entry = add(redis, range(5))
    redis.add({"d": "[]"})
    add(redis, [5, 6])
    events = take(odd, 3)
    assert (ids(events), events[1].id, ids(peer.records(4))) == ([1, 3, 5], entry, [0, 2, 4, 6])
    assert hub.stats()["rejected"] == 0


def test_a_record_with_no_topic_is_counted_and_costs_no_other(redis, hub, caplog):
    events = hub.subscribe(7)
    redis.add({"d": '[{"DeviceId":7,"Id":0},{"Id":1},{"DeviceId":7,"Id":2}]'})
    assert ids(take(events, 2)) == [0, 2]
    until(lambda: "its record 2 has no topic" in caplog.text)
    assert hub.stats()["rejected"] == 1


def test_every_position_resumes_exactly(redis, connect, client):
    hub = connect()
    port = hub.listen(port=0).port
    peer, events = client(port, "/ws"), hub.subscribe(fanhub.ALL)
    peer.subscribe(prefix="")
    for first in (0, 3):
        add(redis, range(first, first + 3))
    add(redis, [6])
    other = connect()
    for done, message in enumerate(peer.messages(6), 1):
        events.get(PATIENCE)
        rest = list(range(done, 7))
        for position in (message["pos"], events.position):
            assert ids(take(other.subscribe(fanhub.ALL, since=position), len(rest))) == rest
            assert other.history(since=position)["Id"].to_pylist() == rest
            assert other.history(until=position)["Id"].to_pylist() == list(range(done))
        stream = client(port, "/sse?prefix=", {"Last-Event-ID": message["pos"]})
        stream.server_sent()
        assert json.loads(stream.server_sent()["data"])["data"]["Id"] == done
    assert hub.history(limit=4)["Id"].to_pylist() == [0, 1, 2, 3]


def test_trimming_an_entry_that_was_begun_is_a_gap(redis, hub):
    events = hub.subscribe(fanhub.ALL)
    add(redis, range(3))
    events.get(PATIENCE)
    position = events.position
    add(redis, [3])
    redis.client.xtrim("DeviceData", 1, approximate=False)
    with pytest.raises(fanhub.Gap, match="trimmed"):
        hub.subscribe(fanhub.ALL, since=position).get(PATIENCE)


def test_a_bookmark_stands_between_them(redis, connect):
    got = []
    for run in range(3):
        with connect(group="g") as hub:
            events = hub.subscribe(fanhub.ALL, name="reader")
            if run == 0:
                add(redis, range(6))
            got += ids(take(events, 2))
            events.commit()
    assert got == list(range(6))


def test_the_last_of_a_key_is_retained(redis, connect):
    add(redis, range(5))
    assert ids(take(connect(retain=True).subscribe(fanhub.ALL, snapshot=True), 2)) == [3, 4]


@pytest.mark.unsanitized
def test_an_entry_is_acknowledged_only_when_all_are_done(redis, hub, spawn):
    add(redis, range(4))
    script = """
        import os, signal, sys, time, fanhub
        def handle(event):
            time.sleep(0.3)  # Longer than a worker waits before it reports.
            if event["Id"] == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        hub = fanhub.Hub(sys.argv[1])
        hub.consume(handle, group="g", since="0")
        hub.run()
    """
    assert spawn(python(script, redis.url)).wait(PATIENCE) == -signal.SIGKILL
    assert group(redis)["pending"] == 1
    seen = []
    hub.consume(seen.append, group="g", claim_after=0.1)
    until(lambda: settled(redis))
    assert ids(seen) == [0, 1, 2, 3]


def test_an_entry_with_poison_is_one_letter_and_is_redriven_whole(redis, hub):
    seen, bad = [], {1, 2}

    def handle(event):
        if event["Id"] in bad:
            raise ValueError
        seen.append(event["Id"])

    add(redis, range(4))
    worker = hub.consume(handle, group="g", since="0", max_attempts=1, give_up_after=0)
    until(lambda: add(redis, [9]) and redis.client.exists(DEAD))
    until(lambda: settled(redis))
    assert ([n for n in seen if n != 9], redis.client.xlen(DEAD)) == ([0, 3], 1)

    bad.remove(1)
    seen.clear()
    worker.redrive()
    until(lambda: len(seen) == 3)
    assert (seen, redis.client.xlen(DEAD)) == ([0, 1, 3], 1)
    bad.clear()
    until(lambda: worker.redrive() is not None and redis.client.xlen(DEAD) == 0)
    assert 2 in seen


@pytest.mark.parametrize("trimmed", [False, True])
def test_a_record_that_failed_beside_a_misfit_can_be_redriven(redis, connect, trimmed):
    seen, bad = [], {0}

    def handle(event):
        if event["Id"] in bad:
            if trimmed:
                redis.client.xdel("DeviceData", event.id)
            raise ValueError("refused")
        seen.append(event["Id"])

    def add_packed(*records):
        return redis.add({"d": msgpack.dumps(records)})

    add_packed({"DeviceId": 7, "Id": 0}, {"Id": 1})
    hub = connect(payload_format="msgpack")
    worker = hub.consume(handle, group="g", since="0", max_attempts=1, give_up_after=0)
    until(lambda: add_packed({"DeviceId": 7, "Id": 9}) and redis.client.exists(DEAD))
    note = redis.client.xrange(DEAD)[0][1][b"fanhub:dead"].decode()
    assert ("refused" in note, "no topic" in note) == (True, True)
    bad.clear()
    assert worker.redrive() == 1
    until(lambda: 0 in seen and redis.client.xlen(DEAD) == (0 if trimmed else 1))


def test_a_records_own_field_called_topic_wins_in_a_key(redis, hub, cleanup):
    for name in "ab":
        redis.add({"DeviceId": 7, "topic": name})
    rows = {}
    queue = cleanup.enter_context(fanhub.DeferredQueue(rows.update, period=0.01))
    hub.pipe(queue, ("DeviceId", "topic"), group="g", since="0")
    until(lambda: settled(redis))
    assert list(rows) == [(7, "a"), (7, "b")]


def test_a_pipe_writes_each_keys_last_and_keeps_an_entry_that_partly_fits(redis, hub, cleanup):
    add(redis, range(6))
    add(redis, [6])
    redis.add({"d": '[{"DeviceId":9,"Id":7},{"Id":8}]'})
    rows = {}
    queue = cleanup.enter_context(fanhub.DeferredQueue(rows.update, period=0.01))
    hub.pipe(queue, "topic", group="g", since="0")
    until(lambda: settled(redis))
    assert {key: event["Id"] for key, event in rows.items()} == {"7": 6, "8": 5, "9": 7}
    [(_, letter)] = redis.client.xrange(DEAD)
    assert "its record 2 has no topic" in letter[b"fanhub:dead"].decode()


def test_a_pipe_never_lets_an_entrys_old_record_follow_a_newer_one(redis, connect):
    """If later entries were acknowledged past the one that fails, the next holder would write its
    other record again, and last."""
    rows, failing = {}, {1}

    def write(batch):
        if failing & set(ids(batch.values())):
            raise OSError
        rows.update((key, event["Id"]) for key, event in batch.items())

    add(redis, [0, 1])
    with fanhub.DeferredQueue(write, period=0.01) as queue, connect() as hub:
        hub.pipe(queue, "DeviceId", group="g", since="0")
        for number in (2, 4, 6):
            until(lambda number=number: rows.get(7) == number - 2)
            add(redis, [number])
        until(lambda: rows[7] == 6)
    failing.clear()
    with fanhub.DeferredQueue(write, period=0.01) as queue, connect() as hub:
        hub.pipe(queue, "DeviceId", group="g", claim_after=1)
        until(lambda: settled(redis))
    assert rows == {7: 6, 8: 1}


def test_a_pipe_redrives_only_the_records_that_nothing_has_superseded(redis, hub, cleanup):
    rows, failing = [], {1}

    def write(batch):
        if failing & set(ids(batch.values())):
            raise OSError
        rows.extend(ids(batch.values()))

    queue = cleanup.enter_context(fanhub.DeferredQueue(write, period=0.01, give_up_after=0))
    add(redis, [0, 1])
    worker = hub.pipe(queue, "DeviceId", group="g", since="0")
    until(lambda: add(redis, [2]) and redis.client.exists(DEAD))
    until(lambda: settled(redis))
    failing.clear()
    rows.clear()
    assert worker.redrive() == 1
    until(lambda: redis.client.xlen(DEAD) == 0)
    assert rows == [1]
