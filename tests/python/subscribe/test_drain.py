"""`hub.drain`. No test here waits in any other way."""

import asyncio
import threading
import time

import fanhub
import pytest
from support import ids


def slowly(got):
    def note(item):
        time.sleep(0.002)
        got.extend(item if isinstance(item, list) else [item])

    return note


@pytest.mark.parametrize(
    "options", [{}, {"batch": 7}, {"batch": True, "throttle": 3600}, {"where": {"Value": "v"}}]
)
def test_handlers_have_finished_what_anyone_has_written(hub, redis, options):
    got = []
    hub.subscribe(7, slowly(got), **options)
    for count in (0, 1, 1, 40, 1):
        written = redis.write(count)
        redis.write(1, device="other")
        hub.drain()
        assert ids(got) == written
        got.clear()


def test_a_replay_a_snapshot_and_a_full_buffer_are_waited_for(connect, redis):
    written = redis.write(30_000, size=100)
    hub, replayed, snapshot, live = connect(retain=True, max_buffer=1000), [], [], []
    hub.subscribe(7, replayed.append, since="0")
    hub.subscribe(7, slowly(snapshot), snapshot=True)
    hub.drain()
    assert (ids(replayed), ids(snapshot)) == (written, written[-1:])
    hub.subscribe(8, live.append)
    written = redis.write(30_000, device=8)
    hub.drain()
    assert ids(live) == written


def test_what_handlers_send_in_turn_is_waited_for(hub):
    got = []

    @hub.on(fanhub.ALL)
    async def pass_on(event):
        await asyncio.sleep(0.002)
        got.append(number := event["Id"])
        if number < 10:
            send = hub.dispatch_async if number % 3 else hub.publish_async
            await send(number, {"Id": number + 1})

    hub.dispatch(7, {"Id": 0})
    hub.drain()
    assert got == list(range(11))


def test_what_a_handler_sends_from_a_thread_or_subscribes_is_waited_for(hub):
    sent, replayed = [], []
    hub.subscribe(8, slowly(sent))

    @hub.on(7)
    async def pass_on(event):
        await asyncio.sleep(0.05)
        await asyncio.get_running_loop().run_in_executor(None, hub.publish, 8, {"Id": 1})

    @hub.on(9)
    def look_back(event):
        time.sleep(0.05)
        hub.subscribe(8, slowly(replayed), since="0")

    for topic, got in ((7, sent), (9, replayed)):
        hub.publish(topic, {"Id": 0})
        hub.drain()
        assert ids(got) == [1]


def test_a_stream_that_has_just_appeared_is_waited_for(connect, redis):
    hub, got = connect(stream=fanhub.Prefix("s:"), topic_field=None), []
    hub.subscribe(fanhub.ALL, slowly(got))
    for number in range(3):
        written = redis.write(2, stream=f"s:{number}")
        hub.drain()
        assert ids(got[-2:]) == written


@pytest.mark.needs_redis
@pytest.mark.parametrize("stream", ["DeviceData", fanhub.Prefix("Device")])
def test_redis_may_be_emptied_and_given_earlier_ids(connect, redis, stream):
    hub, got = connect(stream=stream), []
    hub.subscribe(7, slowly(got), on_gap=lambda gap: None)
    for number in (9, 5, 2):
        redis.client.flushall()
        redis.client.xadd("DeviceData", {"DeviceId": 7, "Id": number}, id=f"{number}-0")
        hub.drain()
        assert ids(got) == [number]
        got.clear()


def test_it_returns_while_others_keep_publishing(hub):
    got, stop = [], threading.Event()
    hub.subscribe(fanhub.ALL, got.append)

    def trickle():
        while not stop.wait(0.001):
            hub.publish(8, {"Id": 0})

    thread = threading.Thread(target=trickle)
    thread.start()
    try:
        for _ in range(10):
            last = hub.publish(7, {"Id": 1})
            hub.drain()
            assert last in [event.id for event in got]
    finally:
        stop.set()
        thread.join()


def test_on_an_event_loop(hub):
    async def main():
        got = []

        async def note(event):
            await asyncio.sleep(0.01)
            got.append(event["Id"])

        await hub.subscribe_async(7, note)
        await hub.publish_async(7, {"Id": 1})
        await hub.drain_async()
        assert got == [1]
        with pytest.raises(fanhub.DeadlockError, match="await drain_async"):
            hub.drain()

    asyncio.run(main())


def test_it_names_what_it_waits_for_and_a_handler_cannot_call_it(hub):
    release = threading.Event()

    @hub.on(7)
    def stuck(event):
        release.wait()
        hub.drain()

    hub.publish(7, {"Id": 1})
    with pytest.raises(TimeoutError, match=r"the handler \S*stuck"):
        hub.drain(0.5)
    release.set()
    hub.drain()
    assert hub.stats()["handler_errors"] == 1


@pytest.mark.needs_redis
@pytest.mark.parametrize("stream", ["DeviceData", fanhub.Prefix("Device")])
def test_workers_and_pipes_have_acknowledged_everything(connect, redis, cleanup, stream):
    hub, got, saved = connect(stream=stream), [], {}
    queue = cleanup.enter_context(fanhub.DeferredQueue(saved.update, period=3600))
    for _ in range(2):
        hub.consume(slowly(got), group="shared")
    hub.pipe(queue, "topic", group="db")
    for count in (1, 50, 1):
        written = redis.write(count)
        hub.drain()
        assert (sorted(ids(got)), saved["7"]["Id"]) == (written, written[-1])
        got.clear()


@pytest.mark.needs_redis
def test_a_worker_that_fails_is_not_finished(hub, redis):
    hub.consume(lambda event: 1 / 0, group="failing")
    redis.write(1)
    with pytest.raises(TimeoutError, match="the group 'failing'"):
        hub.drain(0.5)


@pytest.mark.needs_redis
def test_a_worker_that_closes_meanwhile_is_not_waited_for(hub, redis):
    worker = hub.consume(lambda event: time.sleep(0.1) or worker.close(), group="leaving")
    redis.write(100)
    hub.drain()
    assert redis.client.xinfo_groups("DeviceData")[0]["lag"] > 0
