import asyncio
import contextlib
import logging
import os
import subprocess
import threading
from pathlib import Path

import fanhub
import pytest
from support import PATIENCE, ids, python, run_script, take, until
from support.redis_server import RedisServer

pytestmark = pytest.mark.needs_redis

HASH = "DeviceData:places:A"


def bookmark(redis):
    groups = redis.client.xinfo_groups("DeviceData") if redis.client.exists("DeviceData") else []
    return {group["name"].decode(): group["entries-read"] for group in groups}


def test_every_process_gets_every_record_and_the_place_shows(redis, connect):
    redis.write(3)
    redis.client.xgroup_create("DeviceData", "theirs", "0")
    subscriptions = [connect(group="A").subscribe(7) for _ in range(2)]
    written = redis.write(100)
    assert [ids(take(each, 100)) for each in subscriptions] == [written, written]
    for each in subscriptions:
        each.commit()
    until(lambda: bookmark(redis) == {"A": 103, "theirs": None})
    assert redis.client.xpending("DeviceData", "A")["pending"] == 0


def test_a_restart_resumes_after_the_last_event_taken(redis):
    with fanhub.Hub(redis.url, group="A") as hub, hub.subscribe(7) as subscription:
        written = redis.write(100)
        seen = take(subscription, 40)
    written += redis.write(100)
    fanhub.connect(redis.url, group="A").close()
    with fanhub.connect(redis.url, group="A") as hub:
        first, second = hub.subscribe(7), hub.subscribe(7)
        assert ids(seen + take(first, 160)) == ids(seen + take(second, 160)) == written
    assert bookmark(redis) == {"A": 200}


def test_others_that_go_on_reading_do_not_carry_the_place_past_one_that_closed(
    redis, connect, client
):
    with connect(group="A") as hub:
        client(hub.listen(port=0).port, "/ws/data/7")
        handled = []
        hub.subscribe(7, handled.append)
        with hub.subscribe(7) as subscription:
            written = redis.write(100)
            take(subscription, 10)
        until(lambda: len(handled) == 100 and bookmark(redis) == {"A": 10})
    assert ids(take(connect(group="A").subscribe(7), 90)) == written[10:]


def test_a_first_subscription_that_comes_late_still_resumes(redis, connect):
    connect(group="A").close()
    written = redis.write(50)
    hub = connect(group="A")
    hub.listen(port=0)
    until(lambda: bookmark(redis) == {"A": 50})
    assert ids(take(hub.subscribe(7), 50)) == written


def test_a_subscription_with_its_own_since_leaves_the_place_alone(redis, connect):
    redis.write(50)
    with connect(group="A") as hub:
        take(hub.subscribe(7, since="0"), 1)
    assert bookmark(redis) == {"A": 50}


def test_an_event_in_hand_when_the_process_dies_comes_again(redis, connect, spawn):
    script = """
        import sys, threading, fanhub
        hub = fanhub.Hub(sys.argv[1], group="A")
        hub.on(7)(lambda event: event["Id"] == 5 and threading.Event().wait())
        hub.run()
    """
    process = spawn(python(script, redis.url))
    until(lambda: bookmark(redis))
    written = redis.write(10)
    until(lambda: bookmark(redis) == {"A": 5})
    process.kill()
    assert ids(take(connect(group="A").subscribe(7), 5)) == written[5:]


def test_what_was_trimmed_meanwhile_is_a_gap(redis, connect):
    redis.write(1)
    fanhub.connect(redis.url, group="A").close()
    written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
    subscription = connect(group="A").subscribe(7)
    with pytest.raises(fanhub.Gap, match="trimmed"):
        take(subscription, 1)
    assert ids(take(subscription, 2)) == written[-2:]


def test_a_destroyed_group_comes_back(redis, connect):
    connect(group="A").listen(port=0)
    redis.client.xgroup_destroy("DeviceData", "A")
    hub = connect(group="B")
    hub.publish_many([{"DeviceId": 7}] * 3)
    until(lambda: bookmark(redis) == {"A": 3, "B": 3})


def places(redis):
    """The identities that have a place."""
    names = [name.decode().split(" ", 3) for name in redis.client.hkeys(HASH)]
    return sorted(name[3] for name in names if name[0] == "reader")


def resumed(redis, **options):
    """What the next run gets."""
    with fanhub.Hub(redis.url, group="A") as hub:
        subscription = hub.subscribe(7, **options)
        [last] = redis.write(1)
        return list(iter(lambda: subscription.get(PATIENCE)["Id"], last))


WORKER = """
    import os, sys, threading, fanhub
    hub = fanhub.Hub(sys.argv[1], group="A")
    @hub.on(7)
    def handle(event):
        if event["Id"] == int(sys.argv[2]):
            threading.Event().wait()
        os.write(1, b"%d\\n" % event["Id"])
    hub.start()
    os.write(1, b"ready\\n")  # In one piece, since the handler writes too.
    hub.run()
"""


def printed_through(process, last):
    numbers = [line for line in iter(process.stdout.readline, f"{last}\n") if line != "ready\n"]
    return [*map(int, numbers), last]


@pytest.mark.unsanitized
def test_a_fast_process_does_not_carry_the_place_of_a_slow_one(redis, spawn):
    fast, slow = (spawn(python(WORKER, redis.url, stall)) for stall in (-1, 5))
    until(lambda: len(places(redis)) == 2)
    written = redis.write(10)
    printed_through(slow, 4)
    until(lambda: bookmark(redis) == {"A": 5})
    slow.kill()
    written += redis.write(10)
    assert printed_through(fast, 19) == written
    assert printed_through(spawn(python(WORKER, redis.url, -1)), 19) == written[5:]
    until(lambda: bookmark(redis) == {"A": 20} and len(places(redis)) == 2)


@pytest.mark.unsanitized
def test_crashes_and_restarts_leave_one_place(redis, spawn):
    for stall in (5, 10, 15):
        process = spawn(python(WORKER, redis.url, stall))
        if stall == 5:
            until(lambda: places(redis))
            redis.write(20)
        assert printed_through(process, stall - 1) == list(range(stall - 5, stall))
        until(lambda stall=stall: bookmark(redis) == {"A": stall} and len(places(redis)) == 1)
        process.kill()


def test_each_name_and_handler_resumes_from_its_own_place(redis, connect):
    seen = []
    with connect(group="A") as hub:
        hub.subscribe(7, seen.append)
        early, late = hub.subscribe(7, name="early"), hub.subscribe(7, name="late")
        written = redis.write(30)
        take(early, 20)
        take(late, 10)
        until(lambda: len(seen) == 30)
    # The stored identities must not change between releases.
    assert places(redis) == [
        "handler builtins:list.append 61296821a3235afd",
        "name early",
        "name late",
    ]
    written += redis.write(10)
    hub = connect(group="A")
    assert ids(take(hub.subscribe(7, name="early"), 20)) == written[20:]
    assert ids(take(hub.subscribe([7, 8], name="late"), 30)) == written[10:]
    hub.subscribe(7, seen.append)
    until(lambda: len(seen) >= 40)
    assert ids(seen) == written


def test_a_name_passes_to_a_running_hub_and_to_its_replacement(redis, connect):
    first, second = connect(group="A"), connect(group="A")
    with first.subscribe(7, name="x") as subscription:
        written = redis.write(30)
        take(subscription, 10)
    subscription = second.subscribe(7, name="x")
    assert ids(take(subscription, 10)) == written[10:20]
    assert ids(take(second.subscribe(7, name="x"), 11)) == written[19:]
    until(lambda: places(redis) == ["name x"])


READS = {
    "get": ({}, lambda each: each.get(PATIENCE), 1),
    "for": ({}, next, 1),
    "async": ({}, lambda each: asyncio.run(each.get_async(PATIENCE)), 1),
    "batch": ({"batch": 4}, lambda each: each.get(PATIENCE), 4),
    "table": ({}, lambda each: each.table(PATIENCE), 10),
    "table_async": ({}, lambda each: asyncio.run(each.table_async(PATIENCE)), 10),
    "window": ({}, lambda each: each.window("1h"), 10),
}


@pytest.mark.parametrize("way", READS)
@pytest.mark.parametrize("then", ["fail", "ask again", "commit", "close", "close the hub"])
def test_what_an_iterator_hands_out_is_finished_only_when_it_says_so(redis, connect, way, then):
    options, read, count = READS[way]
    with contextlib.suppress(ZeroDivisionError), connect(group="A") as hub:
        subscription = hub.subscribe(7, **options)
        written = redis.write(10)
        until(lambda: hub.stats()["entries"] == 10)
        read(subscription)
        if then == "ask again":
            written += redis.write(10)
            read(subscription)
        elif then == "commit":
            subscription.commit()
            assert bookmark(redis) == {"A": count}
        elif then == "close":
            subscription.close()
            assert bookmark(redis) == {"A": count}
        if then != "close the hub":
            raise ZeroDivisionError
    assert resumed(redis) == written[0 if then == "fail" else count :]


def test_a_failed_iterator_stays_failed_and_the_next_one_gets_its_rows(redis, connect):
    with connect(group="A") as hub:
        written = None
        for _ in range(2):
            with contextlib.suppress(ZeroDivisionError), hub.subscribe(7) as subscription:
                written = written or redis.write(10)
                assert subscription.table(PATIENCE)["Id"].to_pylist() == written
                raise ZeroDivisionError
        subscription.close()
        for use in (subscription.commit, subscription.table, subscription.get):
            with pytest.raises(fanhub.ClosedError):
                use()
    assert resumed(redis) == written


def test_a_cleanly_closed_iterator_does_not_make_the_next_replay(redis, connect):
    connect(group="A").close()
    written = redis.write(10)
    hub = connect(group="A")
    with hub.subscribe(7) as subscription:
        assert ids(take(subscription, 2)) == written[:2]
    subscription = hub.subscribe(7)
    assert redis.write(1) == ids(take(subscription, 1))
    until(lambda: len(places(redis)) == 1)


def test_a_hub_does_not_finish_the_event_of_another_thread_or_task(redis, connect):
    async def main():
        async def stall():
            await in_task.get_async()
            taken.set()
            await asyncio.Event().wait()

        async with connect(group="A") as hub:
            in_task, in_thread = hub.subscribe(7, name="task"), hub.subscribe(7, name="thread")
            written, taken = redis.write(3), asyncio.Event()
            task = asyncio.create_task(stall())
            await asyncio.gather(taken.wait(), asyncio.to_thread(in_thread.get))
            task.cancel()
        return written

    written = asyncio.run(main())
    assert resumed(redis, name="task") == written
    assert resumed(redis, name="thread")[:3] == written


def test_rows_that_an_interrupted_window_took_are_not_finished(redis, connect):
    with connect(group="A") as hub:
        subscription = hub.subscribe(7)
        redis.write(5)
        until(lambda: hub.stats()["entries"] == 5)
        redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
        until(lambda: hub.stats()["gaps"])
        with pytest.raises(fanhub.Gap):
            subscription.window("1h")
        subscription.commit()
        assert bookmark(redis) == {"A": None}
        assert len(subscription.window("1h")) == 7
        asyncio.run(subscription.commit_async())
        assert bookmark(redis) == {"A": 15}


def test_a_gap_that_ends_the_program_comes_again(redis, connect):
    redis.write(1)
    connect(group="A").close()
    redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
    for _ in range(2):
        with pytest.raises(fanhub.Gap), connect(group="A") as hub:
            hub.subscribe(7).get(PATIENCE)


def test_a_coroutine_that_its_loop_cancels_gets_its_event_again(redis, connect):
    hub, begun, handled = connect(group="A"), threading.Event(), []

    async def handle(event):
        if not begun.is_set():
            begun.set()
            await asyncio.Event().wait()
        handled.append(event)

    async def main():
        await hub.subscribe_async(7, lambda event: handle(event))
        written = redis.write(3)
        await asyncio.to_thread(begun.wait, PATIENCE)
        return written

    written = asyncio.run(main())
    until(lambda: ids(handled) == written)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("ending", "finished"),
    [
        ("pass", True),
        ("1 / 0", False),
        ("sys.exit('the database is down')", False),
        ("atexit.register(hub.close); sys.exit(1)", False),
        ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(20)", False),
        ("del hub, subscription", False),
    ],
)
@pytest.mark.parametrize("where", ["main()", "in_child()"])
def test_exit_finishes_a_table_only_if_the_program_returned(redis, ending, finished, where):
    script = f"""
        import atexit, multiprocessing, os, signal, sys, time, fanhub
        def main():
            global hub, subscription
            hub = fanhub.connect(sys.argv[1], group="A")
            subscription = hub.subscribe(7, batch=True)
            print(len(subscription.get(20)), flush=True)
            {ending}
        def in_child():
            multiprocessing.get_context("fork").Process(target=main).start()
        {where}
    """
    fanhub.connect(redis.url, group="A").close()
    written = redis.write(10)
    done = subprocess.run(python(script, redis.url), capture_output=True, text=True, timeout=60)
    assert done.stdout == "10\n"
    assert resumed(redis) == ([] if finished else written)


def test_commit_without_a_group_in_an_outage_and_after_close(redis, connect, memory):
    assert connect().subscribe(7).commit() is memory.subscribe(7).commit() is None
    assert not redis.client.keys()
    hub = connect(group="A")
    with pytest.raises(TypeError, match="has a handler"):
        hub.subscribe(7, print).commit()
    hub.unsubscribe(print)
    subscription = hub.subscribe(8)
    redis.write(1, device=8)
    take(subscription, 1)
    redis.stop(save=True)
    with pytest.raises(fanhub.ConnectError):
        subscription.commit()
    redis.start()
    until(lambda: bookmark(redis) == {"A": 1})
    hub.close()
    with pytest.raises(fanhub.ClosedError):
        subscription.commit()


def test_an_abandoned_place_expires_with_a_warning(redis, connect, caplog):
    with connect(group="A") as hub:
        hub.subscribe(7, name="gone")
    redis.write(10)
    connect(group="A", abandon_after=0.1).listen(port=0)
    until(lambda: bookmark(redis) == {"A": 10} and not redis.client.exists(HASH))
    [record] = until(lambda: [each for each in caplog.records if "expired" in each.message])
    assert (record.levelno, "name gone" in record.message) == (logging.WARNING, True)
    with pytest.raises(ValueError, match="abandon_after"):
        fanhub.Hub(redis.url, group="A", abandon_after=0)


@pytest.mark.parametrize(
    "program", [None, pytest.param("FANHUB_TEST_REDIS6", marks=pytest.mark.redis6)]
)
def test_a_group_from_0_2_0_resumes(cleanup, tmp_path, program):
    redis = RedisServer(tmp_path, program and os.environ[program])
    cleanup.callback(redis.stop)
    written = redis.write(10)
    fourth = redis.client.xrange("DeviceData")[3][0]
    # This is all that 0.2.0 stored.
    redis.client.xgroup_create("DeviceData", "A", fourth, entries_read=None if program else 4)
    seen = []
    with fanhub.Hub(redis.url, group="A") as hub:
        hub.subscribe(7, seen.append)
        until(lambda: redis.client.xinfo_groups("DeviceData")[0]["last-delivered-id"] != fourth)
        named, unnamed = hub.subscribe(7, name="x"), hub.subscribe(7)
        assert ids(take(named, 6)) == ids(take(unnamed, 6)) == written[4:]
    assert ids(seen) == written[4:]
    assert resumed(redis, name="x") == []


def test_the_permissions_of_0_2_0_keep_one_place_with_a_warning(redis, connect, caplog):
    rules = "~DeviceData +xread +xinfo|stream +multi +exec +xinfo|groups +xgroup"
    redis.client.execute_command("ACL", "SETUSER", "old", "on", ">secret", *rules.split())
    url = f"redis://old:secret@127.0.0.1:{redis.port}"
    with connect(url, group="A") as hub:
        slow, fast = hub.subscribe(7, name="slow"), hub.subscribe(7, name="fast")
        written = redis.write(10)
        take(fast, 10)
        take(slow, 4)
        slow.commit()
        assert bookmark(redis) == {"A": 4}
    assert caplog.text.count("+hgetall +hset +hdel") == 1
    assert ids(take(connect(url, group="A").subscribe(7, name="slow"), 6)) == written[4:]


def test_a_key_of_another_type_is_named(redis, connect):
    redis.client.set(HASH, "theirs")
    with pytest.raises(fanhub.RedisError, match=HASH):
        connect(group="A")


def test_thousands_of_handlers_are_written_only_when_they_fall_behind(redis, cleanup):
    hub = fanhub.Hub(redis.url, group="A")
    for device in range(2000):
        hub.on(device)(len)
    cleanup.enter_context(hub)
    until(lambda: sum(each.endswith(b"live") for each in redis.client.hvals(HASH)) == 2000)
    before = redis.client.hgetall(HASH)
    redis.write(3, device="other")
    until(lambda: bookmark(redis) == {"A": 3})
    [(name, _)] = redis.client.hgetall(HASH).items() - before.items()
    assert name.startswith(b"hub ")


def test_a_thread_that_outlives_the_main_program_closes_cleanly(redis):
    script = """
        import sys, threading, fanhub
        def work():
            threading.main_thread().join()
            with fanhub.Hub(sys.argv[1], group="A") as hub, hub.subscribe(7, batch=True) as events:
                print(len(events.get(20)))
        threading.Thread(target=work).start()
    """
    fanhub.connect(redis.url, group="A").close()
    redis.write(10)
    assert (run_script(script, redis.url), resumed(redis)) == ("10\n", [])


def test_the_documented_example(redis):
    page = (Path(__file__).parents[3] / "docs/bookmarks.md").read_text()
    source = page.split("```python")[1].split("```")[0].replace("redis://localhost:6379", redis.url)
    fanhub.connect(redis.url, group="reports").close()
    for count in (3, 5):
        redis.write(count)
        assert run_script(source) == f"{count} rows since the last run\n"


def test_a_run_with_a_misspelt_topic_field_moves_no_place(redis, connect):
    with connect(group="A") as hub:
        hub.subscribe(7, len, name="reader")
    written = redis.write(50)
    with connect(group="A", topic_field="Devcie") as hub:
        hub.subscribe(7, len, name="reader")
        until(lambda: hub.stats()["rejected"] == 50)
        written += redis.write(5)
        until(lambda: hub.stats()["rejected"] == 55)
        assert 'topic_field="Devcie"; its fields are' in hub.stats()["error"]
    hub = connect(group="A")
    assert ids(take(hub.subscribe(7, name="reader"), 55)) == written
    assert hub.stats()["error"] is None


@pytest.mark.unsanitized
def test_closing_in_a_signals_handler_finishes_nothing(redis, connect):
    connect(group="A").close()
    written = redis.write(20)
    source = """
        import signal, sys, fanhub
        hub = fanhub.connect(sys.argv[1], group="A")
        signal.signal(signal.SIGTERM, lambda *_: hub.close() or sys.exit())
        rows = hub.subscribe(7, name="rows")
        print(len(rows.table(timeout=20)))
        signal.raise_signal(signal.SIGTERM)
    """
    assert run_script(source, redis.url) == "20\n"
    assert ids(take(connect(group="A").subscribe(7, name="rows"), 20)) == written
