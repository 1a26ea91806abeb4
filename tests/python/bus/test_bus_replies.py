"""Callbacks, futures and asyncio, on a healthy server."""

import asyncio
import concurrent.futures
import datetime
import queue
import random
import threading
import time
import uuid

import fanhub
import pytest
from support import PATIENCE, until


def test_a_reply_reaches_its_listener_and_leaves_nothing(bus, other_bus, kazoo, zookeeper, root):
    reply = bus.expect()
    assert isinstance(reply, concurrent.futures.Future)
    assert kazoo.exists(f"{root}/{reply.id}").ephemeralOwner == bus.stats()["session_id"]
    assert other_bus.publish(reply.id, "done ✓") is True
    assert reply.result(PATIENCE) == "done ✓"
    assert other_bus.publish(reply.id, "again") is False
    assert other_bus.publish("nobody", "x") is False
    until(lambda: kazoo.get_children(root) == [])
    assert zookeeper.watches(root) == []
    assert bus.stats().items() >= {"connected": True, "listeners": 0, "replies": 1}.items()
    assert other_bus.stats().items() >= {"published": 1, "unclaimed": 2}.items()


@pytest.mark.parametrize(
    ("sent", "as_text", "as_bytes"),
    [
        ("", "", b""),
        (b"", "", b""),
        ("é\0", "é\0", b"\xc3\xa9\0"),
        (bytearray(b"\xff"), b"\xff", b"\xff"),
        pytest.param("x" * 1_040_000, "x" * 1_040_000, b"x" * 1_040_000, id="largest"),
    ],
)
def test_replies_arrive_whole(open_bus, bus, sent, as_text, as_bytes):
    for listener, expected in ((bus, as_text), (open_bus(binary=True), as_bytes)):
        reply = listener.expect(uuid.uuid4().hex * 32)
        assert bus.publish(reply.id, sent)
        assert reply.result(PATIENCE) == expected


@pytest.mark.parametrize("name", [7, uuid.UUID(int=5), "a b:c.d", "设备-1", "{id}"])
def test_ids_as_people_write_them(bus, name):
    reply = bus.expect(name, datetime.timedelta(minutes=1))
    assert reply.id == str(name)
    assert bus.publish(name, "x")
    assert reply.result(PATIENCE) == "x"


def test_an_id_as_redis_py_reads_it(bus):
    reply = bus.expect("设备".encode())
    assert reply.id == "设备"
    assert bus.publish("设备".encode(), "x")
    assert reply.result(PATIENCE) == "x"


def test_the_root_of_another_bus_is_no_listener(open_bus, bus, root):
    open_bus(root=f"{root}/inner")
    assert bus.publish("inner", "x") is False


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_timeout(bus, timeout):
    patient = bus.expect()
    with pytest.raises(fanhub.TimedOutError, match="no reply to 'late'"):
        bus.expect("late", timeout).result(PATIENCE)
    assert not bus.publish("late", "x")
    assert not patient.done()
    assert bus.stats()["timeouts"] == 1


def test_an_id_can_follow_itself_at_once(bus):
    for number in range(100):
        reply = bus.expect("same")
        assert bus.publish("same", str(number))
        assert reply.result(PATIENCE) == str(number)


def test_callbacks(bus):
    heard = queue.SimpleQueue()
    bus.add_listener("a", heard.put, 30, lambda: heard.put("a timed out"))
    bus.publish("a", "")
    assert heard.get(timeout=PATIENCE) == ""
    bus.add_listener("b", heard.put, 0, lambda: heard.put("b timed out"), on_error=heard.put)
    assert heard.get(timeout=PATIENCE) == "b timed out"
    bus.add_listener("c", heard.put, 0, on_error=heard.put)
    assert isinstance(heard.get(timeout=PATIENCE), TimeoutError)
    assert bus.add_listener("d", heard.put, 30, lambda: heard.put("d timed out")).cancel()
    bus.add_listener("e", heard.put, 30, lambda: heard.put("e got nothing"))
    bus.close()
    assert heard.get_nowait() == "e got nothing"
    assert heard.empty()


def test_a_callback_that_blocks_or_raises_delays_no_other(bus, caplog):
    release, blocked = threading.Event(), threading.Semaphore(0)
    for number in range(20):
        bus.add_listener(number, lambda _: (blocked.release(), release.wait(PATIENCE)))
        bus.publish(number, "x")
        assert blocked.acquire(timeout=PATIENCE)
    bus.add_listener("raises", int)
    bus.publish("raises", "no number")
    relayed = bus.expect("second")
    bus.add_listener("first", lambda reply: bus.publish("second", reply))
    bus.publish("first", "passed on")
    assert relayed.result(PATIENCE / 2) == "passed on"
    assert isinstance(bus.expect(timeout=0.01).exception(PATIENCE / 2), TimeoutError)
    release.set()
    until(lambda: "no number" in caplog.text)
    assert bus.stats()["handler_errors"] == 1


def test_coroutine_callbacks_run_on_the_loop_that_added_them(bus):
    loops = queue.SimpleQueue()

    async def on_message(_):
        loops.put(asyncio.get_running_loop())

    async def main():
        await bus.add_listener_async("a", on_message)
        await bus.publish_async("a", "x")
        assert await asyncio.to_thread(loops.get, timeout=PATIENCE) is asyncio.get_running_loop()
        await bus.add_listener_async("after the loop", on_message)

    asyncio.run(main())
    bus.publish("after the loop", "x")
    assert loops.get(timeout=PATIENCE).is_running()


def test_futures_work_with_the_standard_library(bus, other_bus):
    replies = [bus.expect() for _ in range(3)]
    other_bus.publish(replies[0].id, "x")
    assert replies[1].cancel()
    assert not other_bus.publish(replies[1].id, "x")
    assert len(concurrent.futures.wait(replies[:2], PATIENCE).done) == 2
    assert not replies[0].cancel()
    with replies[2]:
        assert repr(replies[2]) == f"<fanhub.Reply {replies[2].id!r} (pending)>"
    assert replies[2].cancelled()

    async def main():
        reply = bus.expect()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(reply), 0.01)
        assert await reply.cancel_async()
        assert not await other_bus.publish_async(reply.id, "x")

    asyncio.run(main())


def test_a_future_outlives_an_impatient_caller(bus):
    reply, done = bus.expect(), queue.SimpleQueue()
    with pytest.raises(TimeoutError):
        reply.result(0.01)
    bus.publish(reply.id, "x")
    assert concurrent.futures.wait([reply], PATIENCE).done == {reply}

    reply = bus.expect(timeout=0.05)
    reply.add_done_callback(done.put)
    assert isinstance(reply.exception(), TimeoutError)
    assert done.get(timeout=PATIENCE) is reply

    reply = bus.expect()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = [pool.submit(reply.result, PATIENCE) for _ in range(4)]
        bus.publish(reply.id, "x")
        assert [each.result() for each in waiting] == ["x"] * 4


def test_asyncio(zookeeper, root, other_bus, kazoo):
    async def main():
        async with fanhub.Bus(zookeeper.hosts, root=root) as bus:
            async with bus.expect_async() as reply:
                assert not reply.done()
                assert await other_bus.publish_async(reply.id, "x")
                assert [await reply, await asyncio.wait_for(reply, PATIENCE)] == ["x", "x"]
            async with bus.expect_async(timeout=0.01) as reply:
                with pytest.raises(fanhub.TimedOutError):
                    await reply
            with pytest.raises(TimeoutError):
                async with bus.expect_async("left") as reply, asyncio.timeout(0.01):
                    await reply
            assert kazoo.exists(f"{root}/left") is None
            with pytest.raises(fanhub.ClosedError, match="cancelled"):
                await reply

            replies = await asyncio.gather(*(bus.expect_async(number) for number in range(3)))
            assert await replies.pop().cancel_async()
            await asyncio.gather(*(bus.publish_async(r.id, r.id) for r in replies))
            assert await asyncio.gather(*replies) == ["0", "1"]
            assert (await bus.stats_async())["listeners"] == 0

    asyncio.run(main())


def test_a_task_cancelled_while_it_arms_leaves_nothing(bus, kazoo, root):
    async def main():
        tasks = [asyncio.ensure_future(bus.expect_async()) for _ in range(50)]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, fanhub.AsyncReply):
                await outcome.cancel_async()

    asyncio.run(main())
    until(lambda: bus.stats()["cancelled"] == 50)
    assert kazoo.get_children(root) == []


def test_a_reply_that_is_never_awaited_is_logged(bus, caplog):
    async def main():
        async with bus.expect_async("unread"):
            assert await bus.publish_async("unread", "x")

    asyncio.run(main())
    assert "'unread'" in caplog.text
    assert bus.stats()["discarded"] == 1


def test_replies_race_timeouts_and_each_other(open_bus, bus, kazoo, root):
    publishers = {"a": open_bus(), "b": open_bus()}
    chance = random.Random(1)
    endings = []

    async def race(timeout, delay):
        reply = await bus.expect_async(timeout=timeout)
        await asyncio.sleep(delay)
        taken = await asyncio.gather(*(p.publish_async(reply.id, n) for n, p in publishers.items()))
        try:
            heard = [await reply]
        except TimeoutError:
            heard = []
        assert heard == [name for name, won in zip(publishers, taken, strict=True) if won]
        endings.append(bool(heard))
        return heard

    async def racer():
        # The winner is handicapped, so on any machine either may win.
        odds = 1
        for _ in range(125):
            heard = await race(0.003 * odds * chance.uniform(0.5, 1.5), 0.003 / odds)
            odds *= 0.8 if heard else 1.25

    async def main():
        await asyncio.gather(*(racer() for _ in range(24)))

    asyncio.run(main())
    assert min(endings.count(True), endings.count(False)) > 500
    stats = bus.stats()
    assert (stats["replies"], stats["timeouts"]) == (endings.count(True), endings.count(False))
    until(lambda: kazoo.get_children(root) == [])


def test_a_reply_races_a_cancel(bus, other_bus):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for number in range(200):
            reply = bus.expect()
            taken = pool.submit(other_bus.publish, reply.id, "x")
            time.sleep(number % 5 / 10_000)
            assert reply.cancel() != taken.result()
            assert reply.cancelled() or reply.result(PATIENCE) == "x"


def test_replies_race_the_close(bus, other_bus):
    replies = [bus.expect() for _ in range(200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        taken = [pool.submit(other_bus.publish, reply.id, "x") for reply in reversed(replies)]
        taken[20].result()
        bus.close()
    for reply, won in zip(reversed(replies), taken, strict=True):
        error = reply.exception(PATIENCE)
        assert error is None if won.result() else isinstance(error, fanhub.ClosedError)
