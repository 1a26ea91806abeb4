"""Being a good guest in someone's Python process."""

import gc
import json
import signal
import socket
import sys
import time
import weakref

import fanhub
import pytest
from support import ids, python, run_script, take, until


def test_making_a_hub_opens_nothing_and_closing_it_leaves_nothing(redis):
    script = """
        import os, sys, time, fanhub
        def footprint():
            return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
        before = footprint()
        hub = fanhub.Hub(sys.argv[1])
        hub.on(7)(print)
        assert footprint() == before
        async def handler(event): pass
        hub.subscribe(8, handler, since="0")
        hub.listen(port=0)
        hub.publish(8, {})
        hub.close()
        while footprint() != before:
            time.sleep(0.01)
        print(sorted({"click", "websockets", "fastapi", "uvicorn"} & set(sys.modules)))
    """
    redis.write(1)
    assert run_script(script, redis.url) == "[]\n"


def test_use_after_close_raises(memory):
    memory.close()
    memory.close()
    for use in (
        memory.start,
        memory.stats,
        memory.listen,
        lambda: memory.subscribe(7),
        lambda: memory.on(7)(print),
        lambda: memory.publish(7, {}),
        lambda: memory.dispatch(7, {}),
    ):
        with pytest.raises(fanhub.ClosedError):
            use()


def test_what_is_unreferenced_closes(redis):
    hub = fanhub.connect(redis.url)
    seen = []
    hub.subscribe(7, seen.append)
    hub.subscribe(8)
    kept = hub.subscribe(7)
    assert not hub.has_subscribers(8)
    del hub
    written = redis.write(1)
    assert ids(take(kept, 1)) == ids(until(lambda: seen)) == written
    del kept
    until(lambda: redis.other_connections() == 0)


def test_a_hub_that_only_its_own_handler_refers_to_closes(redis):
    def start():
        hub = fanhub.connect(redis.url)
        hub.subscribe(7, lambda event: hub.publish(8, event))
        return weakref.ref(hub)

    weak = start()
    until(lambda: gc.collect() is None or weak() is None)
    until(lambda: redis.other_connections() == 0)


EXIT_UNDER_LOAD = """
    import asyncio, contextlib, itertools, sys, threading, time, fanhub
    hub = fanhub.connect(sys.argv[1])
    hub.listen(port=0)
    count = itertools.count()
    hub.subscribe(7, lambda event: next(count))
    hub.subscribe(7, lambda events: [event.data for event in events], batch=True)
    # A handler that is left with a long backlog would rightly be reported.
    room = threading.Semaphore(20)
    async def handler(event):
        await asyncio.sleep(0)
        room.release()
    hub.subscribe(8, handler)

    def in_background(work):
        def repeat():
            with contextlib.suppress(fanhub.ClosedError):
                while True:
                    work()
        threading.Thread(target=repeat, daemon=True).start()

    in_background(lambda: hub.publish_many([{"DeviceId": 7, "At": [1]}] * 200))
    in_background(lambda: room.acquire() and hub.dispatch(8, {}, context=object()))
    in_background(hub.subscribe(7).get)
    in_background(hub.subscribe("quiet").get)
    while next(count) < 500:
        time.sleep(0.001)
"""


@pytest.mark.parametrize("attempt", range(10))
def test_exit_without_close_under_load_is_silent(redis, attempt):
    redis.write(1)
    assert run_script(EXIT_UNDER_LOAD, redis.url) == ""


@pytest.mark.parametrize(
    "wait",
    [
        "hub.subscribe(7).get()",
        "list(hub.subscribe(7))",
        "hub.run()",
        "asyncio.run(hub.subscribe(7).get_async())",
        "fanhub.connect(sys.argv[1])",
    ],
)
def test_ctrl_c_ends_any_wait(spawn, wait):
    script = f"""
        import asyncio, sys, fanhub
        hub = fanhub.connect("memory://")
        try:
            print("waiting", flush=True)
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}?timeout=1000"
        process = spawn(python(script, url))
        assert process.stdout.readline() == "waiting\n"

        def asleep():
            time.sleep(0.01)
            with open(f"/proc/{process.pid}/stat") as stat:
                return stat.read().split()[2] == "S"

        until(lambda: all(asleep() for _ in range(5)))
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20) == ("interrupted\n", "")


@pytest.mark.unsanitized
def test_a_fork_before_the_start_works_and_use_after_one_raises(redis):
    script = """
        import os, subprocess, sys, warnings, fanhub
        warnings.simplefilter("ignore", DeprecationWarning)
        unstarted = fanhub.Hub(sys.argv[1])
        hub = fanhub.connect(sys.argv[1])
        subscription = hub.subscribe(7)
        server = hub.listen(port=0)
        if os.fork() == 0:
            for use in (hub.stats, subscription.get, hub.start, lambda: hub.dispatch(7, {}),
                        lambda: hub.publish(7, {}), lambda: hub.subscribe(7)):
                try:
                    use()
                    print("no error from", use)
                except fanhub.ForkError:
                    pass
            for each in (subscription, server, hub):
                each.close()
            unstarted.publish(7, {"Id": 1})
            sys.exit()
        assert os.wait()[1] == 0
        inherited = subprocess.check_output(["ls", "/proc/self/fd"], close_fds=False)
        assert len(inherited.split()) == 4
        print(subscription.get(20).json)
    """
    redis.write(1)
    assert json.loads(run_script(script, redis.url)) == {"DeviceId": 7, "Id": 1}


@pytest.mark.parametrize("started", [False, True])
def test_declaring_a_handler_costs_the_same_however_many_there_are(cleanup, started):
    hub, lines = fanhub.Hub("memory://"), []
    cleanup.callback(hub.close)
    if started:
        hub.start()

    def count(frame, event, _):
        # How often a wait goes round depends on timing.
        if not frame.f_code.co_filename.endswith("_waiting.py"):
            lines[-1] += 1
        return count

    for device in range(20_000):
        if device in (10, 19_999):
            lines.append(0)
            gc.collect()
            sys.settrace(count)
        hub.on(device)(ids)
        sys.settrace(None)
    assert lines[0] == lines[1] > 0
    assert hub.stats()["subscribers"] == 20_000


def test_a_declared_handlers_age_counts_from_the_start(redis, cleanup):
    hub, seen = fanhub.Hub(redis.url), []
    hub.on(7, since="0.2s")(seen.append)
    entry = redis.add({"DeviceId": 7, "Id": -1})
    until(lambda: time.time() * 1000 > int(entry.partition("-")[0]) + 210)
    cleanup.enter_context(hub)
    written = redis.write(1)
    assert ids(until(lambda: seen)) == written


def test_a_batch_size_bounds_each_list(redis, hub):
    written, declared, subscribed = redis.write(250), [], []
    hub.on(7, batch=100, since="0")(declared.append)
    hub.subscribe(7, subscribed.append, batch=100, since="0")
    subscription, iterated = hub.subscribe(7, batch=100, since="0"), []
    while sum(map(len, iterated)) < 250:
        iterated += take(subscription, 1)
    for lists in (declared, subscribed, iterated):
        until(lambda lists=lists: sum(map(len, lists)) == 250)
        assert [number for each in lists for number in ids(each)] == written
        assert max(map(len, lists)) == 100


@pytest.mark.unsanitized
def test_a_hub_that_runs_out_of_memory_says_so_in_every_call(redis, spawn):
    script = """
        import logging, resource, sys, fanhub
        logging.disable()
        hub = fanhub.connect(sys.argv[1], max_buffer=2**30, max_buffered=2**30)
        subscription, unread = hub.subscribe(8), hub.subscribe(7)
        with open("/proc/self/statm") as statm:
            used = int(statm.read().split()[5]) * resource.getpagesize()
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (used + 2**24, limits[1]))
        print("ready", flush=True)
        for use in (hub.run, hub.stats, hub.start, subscription.get, lambda: next(subscription),
                    lambda: hub.subscribe(7), lambda: hub.on(7)(print), lambda: hub.publish(7, {}),
                    lambda: hub.dispatch(7, {}), lambda: hub.has_subscribers(7), hub.history,
                    lambda: hub.listen(port=0), lambda: hub.unsubscribe("x")):
            try:
                use()
                print("no error from", use)
            except fanhub.ClosedError as error:
                resource.setrlimit(resource.RLIMIT_DATA, limits)
                print(error)
    """
    redis.write(1)
    process = spawn(python(script, redis.url))
    assert process.stdout.readline() == "ready\n"
    trim = ("XTRIM", "DeviceData", "MAXLEN", 5000)
    until(lambda: redis.write(10, size=20_000, then=trim) and process.poll() is not None)
    printed, errors = process.communicate()
    why = "the hub has failed and is closed: std::bad_alloc"
    assert (printed.splitlines(), errors) == ([why] * 13, "")


def test_sockets_flow_while_python_holds_the_gil(redis, spawn, client):
    script = """
        import ctypes, sys, fanhub
        hub = fanhub.connect(sys.argv[1])
        hub.subscribe(7, print)
        line = f"{hub.listen(port=0).port}\\n".encode()
        libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
        libc.write(1, line, len(line))
        libc.pause()
    """
    peer = client(int(spawn(python(script, redis.url)).stdout.readline()), "/ws/data/7")
    written = redis.write(5000)
    assert ids(peer.records(5000)) == written
