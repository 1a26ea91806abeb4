"""XTRIM ACKED removes entries from behind a pending one, which only the stream's counts show."""

import os

import fanhub
import pytest
from support import PATIENCE, ids, take, until
from support.redis_server import STREAM

pytestmark = pytest.mark.redis8


@pytest.fixture
def redis(start_redis):
    return start_redis(program=os.environ["FANHUB_TEST_REDIS8"])


def trim_acked(redis, pending, through):
    """Removes those of the first `through` entries whose index is not in `pending`."""
    redis.client.xgroup_create(STREAM, "other", "0")
    ((_, entries),) = redis.client.xreadgroup("other", "one", {STREAM: ">"}, count=through)
    acked = [entry_id for index, (entry_id, _) in enumerate(entries) if index not in pending]
    redis.client.xack(STREAM, "other", *acked)
    assert redis.client.execute_command("XTRIM", STREAM, "MAXLEN", 0, "ACKED") == len(acked)


CASES = [
    pytest.param(100, range(1), 60, id="one pending"),
    pytest.param(100, range(40), 43, id="holes that only the end shows"),
    pytest.param(30_000, range(1), 5000, id="many pages"),
]


@pytest.mark.parametrize(("entries", "pending", "through"), CASES)
def test_resuming_is_a_gap_and_then_what_is_left(redis, connect, entries, pending, through):
    written = redis.write(40)
    position = connect().subscribe(7).position
    written += redis.write(entries - 40)
    trim_acked(redis, pending, through)

    hub = connect()
    subscription = hub.subscribe(7, since=position)
    with pytest.raises(fanhub.Gap) as caught:
        subscription.get(PATIENCE)
    assert caught.value.reason == "trimmed"
    written += redis.write(1)
    assert ids(take(subscription, len(written) - through)) == written[through:]

    with pytest.warns(fanhub.TableWarning, match="trimmed between entries"):
        assert hub.history(since=position)["Id"].to_pylist() == written[through:]


def test_holes_among_what_was_read_are_no_gap(redis, connect):
    redis.write(60)
    hub = connect()
    live = hub.subscribe(7)
    position = live.position
    written = redis.write(40)
    trim_acked(redis, range(1), 60)
    written += redis.write(1)
    assert ids(take(live, 41)) == ids(take(hub.subscribe(7, since=position), 41)) == written
    assert hub.history(since=position)["Id"].to_pylist() == written


def test_a_group_is_told_of_no_gap_for_what_it_has_acknowledged(redis, hub):
    seen = []
    worker = hub.consume(seen.append, group="g")
    written = redis.write(100)
    until(lambda: worker.stats()["acknowledged"] == 100)
    trim_acked(redis, range(1), 100)
    written += redis.write(5)
    until(lambda: worker.stats()["acknowledged"] == 105)
    assert (sorted(ids(seen)), worker.stats()["gaps"], hub.stats()["gaps"]) == (written, 0, 0)


def test_holes_ahead_of_a_reader_without_a_count_are_a_gap(redis, connect):
    redis.write(10)
    first = redis.add({"DeviceId": 8})
    written = redis.write(40_000)
    gaps = []
    subscription = connect(max_buffer=10_000).subscribe(7, since=first, on_gap=gaps.append)
    seen = take(subscription, 1)
    trim_acked(redis, range(1), 35_000)
    while seen[-1]["Id"] != written[-1]:
        seen += take(subscription, 1)
    assert len(seen) < len(written)
    assert [gap.reason for gap in gaps] == ["unsure"]
