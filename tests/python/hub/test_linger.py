"""`linger`. Only counts and lower bounds of time are checked, which no load can break."""

import time

import fanhub
import pytest
from support import ids, take, until
from support.redis_server import STREAM


def calls(redis, command):
    return redis.client.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def flow(redis, events):
    """Writes until the hub reads with no watch and no transaction."""

    def is_steady():
        before = calls(redis, "multi")
        assert redis.write(3) == ids(take(events, 3))
        return calls(redis, "multi") == before + 1  # The writer's own.

    until(is_steady)


@pytest.mark.parametrize("streams", [1, 3, 30])
def test_reads_are_a_linger_apart_and_lose_nothing(redis, connect, streams):
    keys = [f"s{number}" for number in range(streams)]
    events = connect(stream=keys, linger=0.1).subscribe(7)
    start = time.monotonic()
    for turn in range(5):
        written = redis.write(3, stream=keys[turn % streams])
        assert ids(take(events, 3)) == written
    assert time.monotonic() - start >= 0.4


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_a_group_lingers_too(redis, connect, cleanup, kind):
    hub, seen, written = connect(linger=0.1), [], []
    if kind == "consume":
        hub.consume(seen.append, group="g")
    else:
        queue = fanhub.DeferredQueue(lambda batch: seen.extend(batch.values()), period=0.01)
        hub.pipe(cleanup.enter_context(queue), key="Id", group="g")

    def has_all():
        return len(seen) == len(written)

    start = time.monotonic()
    for _ in range(4):
        written += redis.write(1)
        until(has_all)
    assert time.monotonic() - start >= 0.3
    assert ids(seen) == written


def test_a_reader_that_is_behind_does_not_wait(redis, connect):
    events = connect(linger=1).subscribe(7)
    # These take about forty pages, and `until` has no patience for so many waits.
    written = redis.write(80, size=1 << 20)
    got = []
    until(lambda: got.append(events.get(20)["Id"]) or got == written)


def test_without_linger_each_record_has_a_read_of_its_own(redis, connect):
    events = connect(linger=0).subscribe(7)
    got = []
    until(lambda: redis.write(1) and (got.extend(take(events, 1)) or len(got) == 40), 5)
    assert ids(got) == list(range(40))


@pytest.mark.parametrize("others", [1, 10])
def test_a_stream_that_is_trimmed_short_is_read_without_waiting(redis, connect, others):
    redis.write(20, then=("XTRIM", STREAM, "MAXLEN", 5))
    hub = connect(stream=[STREAM, *(f"s{number}" for number in range(others))], linger=1)
    events, beside, got = hub.subscribe(7), hub.subscribe(8), []

    def step():
        redis.add({"DeviceId": 8}, stream="s0")
        take(beside, 1)
        redis.write(4, then=("XTRIM", STREAM, "MAXLEN", 5))
        got.extend(take(events, 4))
        return len(got) == 400

    until(step)
    assert ids(got) == list(range(20, 420))


@pytest.mark.parametrize(
    ("mishap", "reason"), [("trim", "trimmed"), ("delete", "deleted"), ("flush", "reset")]
)
def test_a_steady_flow_hides_no_gap(redis, connect, mishap, reason):
    events = connect(linger=0.2).subscribe(7)
    flow(redis, events)
    with redis.client.pipeline() as pipe:
        if mishap == "flush":
            pipe.flushall()
        for number in (1, 2, 3):
            pipe.xadd(STREAM, {"Id": -number, "DeviceId": 7}, id=f"9000000000000-{number}")
        if mishap == "trim":
            pipe.xtrim(STREAM, 2, approximate=False)
        elif mishap == "delete":
            pipe.xdel(STREAM, "9000000000000-1")
        pipe.execute()
    with pytest.raises(fanhub.Gap) as gap:
        take(events, 1)
    assert gap.value.reason == reason
    due = [-1, -2, -3] if mishap == "flush" else [-2, -3]
    assert ids(take(events, len(due))) == due


def test_a_burst_in_a_steady_flow_arrives_whole(redis, connect):
    events = connect(linger=0.2).subscribe(7)
    flow(redis, events)
    written = redis.write(5000)
    assert ids(take(events, 5000)) == written


def test_a_long_linger_is_no_gap_when_a_stream_ends(redis, connect):
    redis.write(1, stream="sensor:1")
    hub = connect(stream=fanhub.Prefix("sensor:"), linger=0.8)
    events = hub.subscribe(7)
    assert redis.write(1, stream="sensor:1") == ids(take(events, 1))
    before = calls(redis, "xread")
    until(lambda: calls(redis, "xread") > before + 1)
    redis.client.delete("sensor:1")
    until(lambda: hub.stats()["streams"] == 0)
    assert hub.stats()["gaps"] == 0


def test_closing_waits_for_what_the_hub_has_just_published(connect):
    hub, got = connect(linger=0.5), []
    hub.subscribe(7, got.append)
    hub.publish(7, {"Id": 0})
    until(lambda: got)
    hub.publish(7, {"Id": 1})
    hub.close()
    assert ids(got) == [0, 1]


@pytest.mark.parametrize("value", [-1, 5, float("nan"), "5ms"])
def test_a_bad_linger_is_named(value):
    with pytest.raises((ValueError, TypeError), match="linger"):
        fanhub.Hub("memory://", linger=value)
