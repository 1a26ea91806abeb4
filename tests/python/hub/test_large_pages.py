"""Small entries that turn large, which Redis must buffer whole before it sends any."""

import fanhub
import pytest
from support import ids, take, until
from support.client import get
from support.redis_server import STREAM

ADD_LARGE = """
local value = string.rep('x', ARGV[2])
for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'Id', -i, 'DeviceId', 7, 'Value', value) end
"""


def add_large(redis, count, size=500_000):
    redis.client.eval(ADD_LARGE, 1, STREAM, count, size)
    return [-number for number in range(1, count + 1)]


def limit_replies(redis, size):
    redis.client.config_set("client-output-buffer-limit", f"normal {size} 0 0")


@pytest.mark.parametrize("after", [0, 20_000])
def test_every_reader_gets_past_a_page_that_redis_refuses(redis, connect, after):
    limit_replies(redis, "3mb")
    hub = connect()
    live = hub.subscribe(7)
    written = redis.write(20_000) + add_large(redis, 30) + redis.write(after)
    assert ids(take(live, len(written))) == written
    assert ids(take(hub.subscribe(7, since="0"), len(written))) == written
    assert hub.history()["Id"].to_pylist() == written
    assert hub.topics(entries=len(written))["count"].to_pylist() == [len(written)]
    assert hub.stats()["gaps"] == 0


def fill_memory(redis):
    """Leaves 25 MB, past which Redis evicts keys."""
    for number in range(100):
        redis.client.set(f"cached:{number}", "v", ex=3600)
    redis.client.config_set("maxmemory-policy", "volatile-lru")
    redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + 25_000_000)


@pytest.mark.parametrize(("before", "after"), [(1000, 0), (1000, 1000), (30_000, 1)])
def test_catching_up_evicts_no_key_from_a_full_redis(redis, connect, before, after):
    written = redis.write(before) + add_large(redis, 100) + redis.write(after)
    fill_memory(redis)
    assert ids(take(connect().subscribe(7, since="0"), len(written))) == written
    assert redis.client.info()["evicted_keys"] == 0


def test_one_readers_page_size_is_not_used_at_anothers_place(redis, connect):
    redis.write(30_000)
    before_large = redis.add({"DeviceId": 8})
    written = add_large(redis, 100)
    fill_memory(redis)
    hub = connect(max_buffer=10_000)
    with hub.subscribe(7, since="0") as earlier:
        take(earlier, 1)
    assert ids(take(hub.subscribe(7, since=before_large), 100)) == written
    assert redis.client.info()["evicted_keys"] == 0


def test_loading_retained_records_evicts_no_key(redis, connect):
    redis.add({"DeviceId": "silent", "Id": 1})
    redis.write(20_000)
    add_large(redis, 100)
    redis.write(20_000)
    fill_memory(redis)
    assert ids(take(connect(retain=True).subscribe("silent", snapshot=True), 1)) == [1]
    assert redis.client.info()["evicted_keys"] == 0


def test_a_hub_that_retains_starts_though_its_first_page_is_refused(redis, connect):
    limit_replies(redis, "3mb")
    written = add_large(redis, 30)
    assert ids(take(connect(retain=True).subscribe(7, snapshot=True), 1)) == written[-1:]


def test_catching_up_that_is_stuck_shows_until_it_moves(redis, connect):
    written = redis.write(10) + add_large(redis, 1, size=3_000_000) + redis.write(10)
    limit_replies(redis, "1mb")
    hub = connect()
    server = hub.listen(port=0)
    subscription = hub.subscribe(7, since="0")
    assert ids(take(subscription, 10)) == written[:10]
    until(lambda: "cannot catch up in stream" in (hub.stats()["error"] or ""))
    assert get(server.port, "/healthz")[0] == 503

    limit_replies(redis, "0")
    assert ids(take(subscription, 11)) == written[10:]
    assert (hub.stats()["error"], get(server.port, "/healthz")[0]) == (None, 200)


@pytest.mark.parametrize("kind", ["consume", "pipe"])
def test_a_group_gets_past_a_page_that_redis_refuses(redis, hub, kind):
    limit_replies(redis, "3mb")
    written = redis.write(20_000) + add_large(redis, 30) + redis.write(20_000)
    seen = set()
    if kind == "consume":
        worker = hub.consume(lambda e: seen.add(e["Id"]), group="g", since="0", claim_after=1)
    else:
        queue = fanhub.DeferredQueue(seen.update, period=0.05)
        worker = hub.pipe(queue, "Id", group="g", since="0")
    until(lambda: seen == set(written))
    assert worker.stats()["dead"] == 0
