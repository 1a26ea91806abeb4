import asyncio
import itertools

import fanhub
import pytest
import uvloop
from support import PATIENCE, ids


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return request.param


def test_every_async_twin(run, redis):
    async def main():
        async with await fanhub.connect_async(redis.url) as hub:
            subscription = await hub.subscribe_async(7, name="mine")
            first = await hub.publish_async(7, {"Id": 1})
            await hub.publish_many_async([{"DeviceId": 7, "Id": 2}])
            events = [await subscription.get_async(PATIENCE), await anext(subscription)]
            assert (ids(events), events[0].id) == ([1, 2], first)
            assert await hub.dispatch_async(7, {"Id": 3}) == 1
            assert (await subscription.get_async(0))["Id"] == 3
            with pytest.raises(TimeoutError):
                await subscription.get_async(0.01)
            assert await subscription.position_async() == subscription.position
            async with await hub.listen_async(port=0) as server:
                assert server.port > 0
            assert (await hub.stats_async())["entries"] == 2
            assert await hub.unsubscribe_async("mine")
            assert [event async for event in subscription] == []
            running = asyncio.create_task(hub.run_async())
            await asyncio.sleep(0)
        await running

    run(main())


def test_coroutines_run_on_the_loop_that_started_the_hub(run):
    hub = fanhub.Hub("memory://")
    seen = []

    @hub.on(7)
    async def handler(event):
        await asyncio.sleep(0)
        seen.append((event["Id"], asyncio.get_running_loop()))
        if event["Id"] == 1:
            raise asyncio.CancelledError

    async def main():
        async with hub:
            hub.publish_many({"DeviceId": 7, "Id": number} for number in range(50))
        assert seen == [(number, asyncio.get_running_loop()) for number in range(50)]

    run(main())


def test_a_handler_outlives_the_loop_that_started_the_hub(run):
    hub = fanhub.Hub("memory://")
    seen = []

    @hub.on(7)
    async def handler(event):
        seen.append(event)

    run(hub.dispatch_async(7, {"Id": 1}))
    with hub:
        hub.dispatch(7, {"Id": 2})
    assert ids(seen) == [1, 2]


def test_a_task_group_that_fails_does_not_end_its_handler(run):
    async def fail():
        raise ValueError

    async def handler(_):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    async def main():
        async with fanhub.Hub("memory://") as hub:
            hub.subscribe(7, handler)
            hub.publish_many([{"DeviceId": 7}] * 5)
            while (await hub.stats_async())["handler_errors"] < 5:
                assert hub.has_subscribers(7)

    run(main())


def test_a_cancelled_subscribe_leaves_no_handler(run, memory):
    async def main():
        for _ in range(50):
            task = asyncio.create_task(memory.subscribe_async(7, print))
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result().close()

    run(main())
    assert memory.stats()["subscribers"] == 0


def test_closing_from_a_coroutine(run):
    async def main():
        hub = fanhub.Hub("memory://")
        seen = []

        @hub.on(7)
        async def handler(event):
            seen.append(event)
            await hub.close_async()

        hub.publish_many([{"DeviceId": 7}] * 5)
        await hub.run_async()
        assert len(seen) == 1

    run(main())


def test_cancelled_waits_lose_nothing(run, memory):
    async def main():
        subscription = memory.subscribe(7)
        seen = []
        for number in range(500):
            waiting = asyncio.create_task(subscription.get_async())
            memory.dispatch(7, {"Id": number})
            for _ in range(number % 5):
                await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
            seen += [] if waiting.cancelled() else [waiting.result()]
        await memory.close_async()
        assert ids([*seen, *subscription]) == list(range(500))

    run(main())


def test_a_busy_subscription_does_not_starve_the_loop(run, memory):
    async def main():
        subscription = memory.subscribe(7)
        memory.publish_many([{"DeviceId": 7}] * 50_000)
        await anext(subscription)
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(49_000):
            await anext(subscription)
        assert other.done()

    run(main())


def test_a_crowd_of_waiting_tasks_wakes_by_turns(memory):
    async def main():
        subscriptions = [await memory.subscribe_async(7) for _ in range(300)]
        tasks = [asyncio.create_task(each.get_async(20)) for each in subscriptions]
        for _ in range(3):  # A get gives way once before it waits.
            await asyncio.sleep(0)
        memory.dispatch(7, {"Id": 1})
        memory.stats()  # Blocks the loop until every subscription has the record.
        counts = [0]
        while counts[-1] < len(tasks):
            await asyncio.sleep(0)
            counts.append(sum(task.done() for task in tasks))
        assert max(after - before for before, after in itertools.pairwise(counts)) < 50
        return [task.result()["Id"] for task in tasks]

    assert asyncio.run(main()) == [1] * 300


@pytest.mark.needs_redis
def test_a_task_that_on_gap_starts_does_not_hold_up_the_handler(redis, hub):
    async def main():
        handled = asyncio.Event()

        async def handle(event):
            handled.set()

        redis.write(5, then=("XTRIM", "DeviceData", "MAXLEN", 2))
        tasks = []

        def on_gap(gap):
            tasks.append(asyncio.create_task(handled.wait()))
            return tasks[0]

        await hub.subscribe_async(7, handle, since="1-0", on_gap=on_gap)
        await asyncio.wait_for(handled.wait(), PATIENCE)
        assert len(tasks) == 1

    asyncio.run(main())
