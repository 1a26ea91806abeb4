import asyncio
import threading

import fanhub
import pytest
from support import PATIENCE, ids, until


def test_handlers_get_every_event_in_order(redis, hub):
    single, batches = [], []
    hub.subscribe(7, single.append)
    hub.subscribe(7, batches.append, batch=True)
    written = redis.write(20_000)
    until(lambda: len(single) == sum(map(len, batches)) == 20_000)
    assert ids(single) == [event["Id"] for batch in batches for event in batch] == written


def test_handlers_that_block_delay_no_other(memory):
    everyone = threading.Barrier(51)
    for _ in range(50):
        memory.subscribe(7, lambda _: everyone.wait(PATIENCE))
    memory.dispatch(7, {})
    everyone.wait(PATIENCE)
    assert not everyone.broken


def test_many_handlers_share_a_few_threads(memory):
    seen = []
    before = threading.active_count()
    for topic in range(2000):
        memory.subscribe(topic, seen.append)
    memory.publish_many({"DeviceId": topic} for topic in range(2000))
    until(lambda: len(seen) == 2000)
    assert threading.active_count() - before < 100


@pytest.mark.parametrize("error", [ValueError, SystemExit, StopIteration])
def test_an_exception_is_logged_and_counted_and_the_next_event_follows(memory, caplog, error):
    seen = []

    @memory.on(7)
    def fragile(event):
        seen.append(event)
        raise error("boom")

    memory.publish_many({"DeviceId": 7, "Id": number} for number in range(100))
    until(lambda: memory.stats()["handler_errors"] == 100)
    assert ids(seen) == list(range(100))
    assert [(line.name, line.exc_info[0]) for line in caplog.records] == [("fanhub", error)] * 3
    assert "fragile" in caplog.text


CELL = """
@hub.on({topic})
def show(event):
    seen.append(({run}, event.topic))
"""


@pytest.mark.parametrize("started", [False, True])
def test_running_a_cell_again_leaves_one_handler(started):
    hub = fanhub.Hub("memory://")
    namespace = {"hub": hub.start() if started else hub, "seen": [], "__name__": "__main__"}
    for run in range(5):
        exec(CELL.format(topic=run // 2, run=run), namespace)
    with hub:
        assert [hub.dispatch(topic, {}) for topic in range(3)] == [0, 0, 1]
    assert namespace["seen"] == [(4, "2")]


def test_the_same_code_may_serve_many_topics(memory):
    source = """
for topic in (1, 2):
    @hub.on(topic)
    @hub.on(topic + 10)
    def show(event): pass
"""
    for _ in range(2):
        exec(source, {"hub": memory, "__name__": "__main__"})
    for _ in range(2):
        memory.on(3)(lambda event: None)
    assert [memory.dispatch(topic, {}) for topic in (1, 2, 11, 12, 3)] == [1, 1, 1, 1, 2]
    assert memory.unsubscribe("show")
    assert memory.stats()["subscribers"] == 2


def test_a_subscription_with_a_handler_cannot_be_read(memory):
    with pytest.raises(TypeError, match="has a handler"):
        memory.subscribe(7, print).get(0)


@pytest.mark.parametrize("closes", ["hub", "subscription"])
def test_closing_from_a_handler(memory, closes):
    seen, returned = [], threading.Event()

    def handler(event):
        seen.append(event)
        (memory if closes == "hub" else subscription).close()
        returned.set()

    subscription = memory.subscribe(7, handler)
    memory.publish_many([{"DeviceId": 7}] * 10)
    assert returned.wait(PATIENCE)
    memory.close()
    assert len(seen) == 1


@pytest.mark.needs_redis
def test_close_lets_handlers_finish_and_publish(redis, hub):
    hub.subscribe(7, lambda event: hub.publish(8, event.data))
    for number in range(50):
        hub.dispatch(7, {"Id": number})
    hub.close()
    assert redis.client.xlen("DeviceData") == 50


def test_a_second_close_waits_for_the_first(memory):
    seen, release = [], threading.Event()
    memory.subscribe(7, lambda event: release.wait(PATIENCE) and seen.append(event))
    memory.publish_many([{"DeviceId": 7}] * 10)
    closers = [threading.Thread(target=memory.close) for _ in range(2)]
    for closer in closers:
        closer.start()
    until(lambda: "closed" in repr(memory))
    release.set()
    for closer in closers:
        closer.join()
    assert len(seen) == 10


def test_close_gives_up_on_a_stuck_handler_and_says_so(memory, caplog):
    release = threading.Event()
    memory.subscribe(7, lambda _: release.wait())
    memory.publish_many([{"DeviceId": 7}] * 2)
    memory.close()
    release.set()
    assert "had handled all that had arrived" in caplog.text


def test_coroutines_without_a_loop_get_one(memory):
    seen = []

    async def handler(event):
        await asyncio.sleep(0)
        seen.append((event["Id"], threading.current_thread().name))

    memory.subscribe(1, handler)
    memory.subscribe(2, lambda event: handler(event))
    for topic in (1, 2):
        seen.clear()
        memory.publish_many({"DeviceId": topic, "Id": number} for number in range(100))
        until(lambda: len(seen) == 100)
        assert seen == [(number, "fanhub-loop") for number in range(100)]


@pytest.mark.needs_redis
def test_a_handlers_gap_is_logged_or_passed_on(redis, hub, caplog):
    told = []

    async def tell(gap):
        told.append(gap.reason)

    hub.subscribe(7, told.append, on_gap=tell)
    hub.subscribe(7, lambda _: None)
    written = redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 1))
    until(lambda: len(told) == 2 and "missed records" in caplog.text)
    assert (told[0], told[1]["Id"]) == ("trimmed", written[-1])
    assert [line.levelname for line in caplog.records if "missed" in line.message] == ["ERROR"]
