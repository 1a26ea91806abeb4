"""`throttle` in Python. Only lower bounds of time are checked, which no load can break."""

import asyncio
import datetime
import time

import fanhub
import pytest
from support import PATIENCE, ids, take, until

LONG = 3600


def arrive(hub, redis, count, **options):
    """Writes records, and waits until the hub has read them."""
    before = hub.stats()["entries"]
    written = redis.write(count, **options)
    until(lambda: hub.stats()["entries"] == before + count)
    return written


def test_the_first_record_goes_at_once_and_later_ones_wait(redis, hub):
    events = hub.subscribe(7, throttle=datetime.timedelta(hours=1))
    first = redis.write(1)
    assert ids(take(events, 1)) == first
    held = arrive(hub, redis, 3)
    with pytest.raises(TimeoutError):
        events.get(0.05)
    assert ids(take(hub.subscribe(7, since=events.position), 3)) == held


def test_a_handler_gets_every_record_in_at_most_one_batch_a_period(redis, hub):
    batches, written = [], []
    start = time.monotonic()
    hub.subscribe(7, batches.append, batch=True, throttle=0.1)
    while len(batches) < 4:
        written += redis.write(2)
    until(lambda: sum(map(len, batches)) == len(written))
    assert len(batches) <= 1 + (time.monotonic() - start) / 0.1
    assert [number for batch in batches for number in ids(batch)] == written


def test_what_waits_comes_on_an_event_loop_with_no_further_record(redis, hub):
    async def read():
        events = await hub.subscribe_async(7, throttle=0.1)
        start = time.monotonic()
        for _ in range(3):
            [number] = redis.write(1)
            assert (await events.get_async(PATIENCE))["Id"] == number
        assert time.monotonic() - start >= 0.2

    asyncio.run(read())


def test_closing_the_hub_releases_what_waits_as_one_batch(redis, hub):
    events = hub.subscribe(7, batch=True, throttle=LONG)
    redis.write(1)
    events.get(PATIENCE)
    held = arrive(hub, redis, 6000)
    hub.close()
    assert list(map(ids, events)) == [held]


def test_with_latest_only_the_newest_of_what_waits_is_left(redis, hub):
    events = hub.subscribe([0, 1], latest=True, throttle=LONG)
    redis.write(1, device=0)
    events.get(PATIENCE)
    for _ in range(3):
        newest = arrive(hub, redis, 10, device=lambda number: number % 2)[-2:]
    hub.close()
    assert sorted(ids(events)) == newest


def test_a_replay_that_is_larger_than_the_buffer_does_not_wait(redis, connect):
    written = redis.write(3000, size=100)
    events = connect(max_buffer=20_000).subscribe(7, since="0", throttle=LONG)
    assert ids(take(events, 2800)) == written[:2800]


def test_dispatched_records_go_early_and_do_not_overflow(connect):
    hub, got = connect(max_buffer=20_000), []
    events = hub.subscribe(7, batch=True, throttle=LONG)
    for number in range(1000):
        hub.dispatch(7, {"Id": number})
        try:
            got += ids(events.get(0))
        except TimeoutError:
            continue
    hub.close()
    assert got + [number for batch in events for number in ids(batch)] == list(range(1000))


@pytest.mark.needs_redis
def test_a_gap_comes_in_its_place(redis, hub):
    events = hub.subscribe(7, throttle=0.05)
    before = arrive(hub, redis, 1) + arrive(hub, redis, 2)
    after = redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 2))[-2:]
    assert ids(take(events, 3)) == before
    with pytest.raises(fanhub.Gap):
        events.get(PATIENCE)
    assert ids(take(events, 2)) == after


@pytest.mark.parametrize("value", [-1, 3601, float("nan"), float("inf"), "1", True])
def test_a_bad_throttle_is_named(memory, value):
    with pytest.raises((ValueError, TypeError), match="throttle"):
        memory.subscribe(7, throttle=value)


def test_records_go_early_before_the_budget_is_spent(redis, connect):
    hub, got = connect(max_buffered=16 << 20), []
    for topic in range(6):
        hub.subscribe(topic, got.append, throttle=LONG)
    written = []
    for turn in range(20):
        written += arrive(hub, redis, 120, device=lambda number: number % 6, size=10_000)
        until(lambda turn=turn: len(got) >= (turn - 9) * 120)
    hub.close()
    assert sorted(ids(got)) == written


def test_a_table_takes_what_waits(redis, hub):
    events = hub.subscribe(7, throttle=LONG)
    for _ in range(3):
        assert arrive(hub, redis, 2) == events.table()["Id"].to_pylist()
