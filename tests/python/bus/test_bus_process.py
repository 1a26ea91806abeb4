"""Starting, closing, signals, forks and exit."""

import asyncio
import gc
import os
import queue
import signal
import threading
import weakref

import fanhub
import pytest
from support import PATIENCE, free_port, python, run_script, until

START = """
    import fanhub, os, sys, time
    bus = fanhub.Bus(sys.argv[1], root=sys.argv[2], session_timeout=float(sys.argv[3]))
"""


@pytest.mark.unsanitized
def test_nothing_is_open_before_the_first_use_or_after_the_close(zookeeper, root, redis):
    script = """
        import fanhub, os, sys, time
        def used():
            return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
        before = used()
        bus = fanhub.Bus(sys.argv[1], root=sys.argv[2], redis=sys.argv[3])
        assert used() == before
        bus.expect()
        bus.close()
        bus.close()
        while used() != before:
            time.sleep(0.01)
        print(bus)
    """
    assert "(closed)" in run_script(script, zookeeper.hosts, root, redis.url)


def test_the_timer_survives_being_set_from_many_threads(zookeeper, root):
    script = """
    import concurrent.futures
    def work(_):
        for _ in range(1000):
            reply = bus.expect(timeout=600)
            assert bus.publish(reply.id, "x")
            assert reply.result() == "x"
    # On one core, a thread that is woken takes over from the timer's in mid-step.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    bus.expect(timeout=600)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    print(type(bus.expect(timeout=0.01).exception(5)).__name__)
    """
    assert run_script(START + script, zookeeper.hosts, root, 30) == "TimedOutError\n"


def test_a_closed_bus_refuses(bus):
    bus.close()
    for call in (bus.start, bus.expect, bus.stats, lambda: bus.publish("a", "x")):
        with pytest.raises(fanhub.ClosedError, match="the bus is closed"):
            call()


def test_a_callback_may_close_the_bus(bus, other_bus):
    closed = threading.Event()
    bus.add_listener("a", lambda _: (bus.close(), closed.set()))
    waiting = bus.expect()
    assert other_bus.publish("a", "x")
    assert closed.wait(PATIENCE)
    assert isinstance(waiting.exception(PATIENCE), fanhub.ClosedError)


def test_a_coroutine_callback_outlives_the_close_as_a_function_does(bus, other_bus):
    threads = queue.SimpleQueue()

    async def on_message(_):
        await bus.close_async()
        assert await other_bus.publish_async("relayed", "x")
        await asyncio.sleep(0.01)
        threads.put(threading.current_thread())

    other_bus.expect("relayed")
    bus.add_listener("a", on_message)
    assert other_bus.publish("a", "x")
    thread = threads.get(timeout=PATIENCE)
    until(lambda: not thread.is_alive())


def test_a_coroutine_callback_keeps_its_bus(zookeeper, root, other_bus):
    begun, release = threading.Event(), threading.Event()

    async def on_message(_):
        begun.set()
        await asyncio.to_thread(release.wait, PATIENCE)

    bus = fanhub.Bus(zookeeper.hosts, root=root)
    bus.add_listener("a", on_message)
    kept = weakref.ref(bus)
    del bus
    assert other_bus.publish("a", "x")
    assert begun.wait(PATIENCE)
    other_bus.expect().cancel()
    gc.collect()
    assert kept() is not None
    release.set()
    until(lambda: (gc.collect(), kept() is None)[1])


def test_an_unreferenced_bus_closes_once_its_listeners_end(zookeeper, root, other_bus):
    bus, heard = fanhub.Bus(zookeeper.hosts, root=root), queue.SimpleQueue()
    bus.add_listener("a", heard.put)
    session = f"{bus.stats()['session_id']:#x}"
    del bus
    gc.collect()
    assert session in zookeeper.ask("cons")
    assert other_bus.publish("a", "x")
    assert heard.get(timeout=PATIENCE) == "x"
    until(lambda: session not in zookeeper.ask("cons"))


def test_a_killed_listeners_nodes_go(spawn, zookeeper, root, bus, kazoo):
    script = START + "    bus.expect('a', 600); print(flush=True); time.sleep(600)"
    process = spawn(python(script, zookeeper.hosts, root, 2))
    process.stdout.readline()
    assert kazoo.get_children(root) == ["a"]
    process.kill()
    until(lambda: kazoo.get_children(root) == [])
    assert bus.publish("a", "x") is False


def test_exit_removes_the_nodes_at_once(zookeeper, root, kazoo):
    script = """
    import threading
    def work():
        try:
            while True:
                bus.publish(bus.expect().id, "x")
        except fanhub.ClosedError:
            pass
    bus.add_listener("a", print, 600, lambda: print("no reply"))
    threading.Thread(target=work, daemon=True).start()
    bus.expect(timeout=0.05).exception()
    """
    assert run_script(START + script, zookeeper.hosts, root, 60) == "no reply\n"
    assert kazoo.get_children(root) == []


@pytest.mark.unsanitized
def test_a_fork_leaves_the_parents_bus_alone(zookeeper, root):
    script = """
    import warnings
    warnings.simplefilter("ignore")
    unstarted = fanhub.Bus(sys.argv[1], root=sys.argv[2])
    reply, other = bus.expect("a"), bus.expect("b")
    if os.fork() == 0:
        for call in (bus.expect, bus.stats, reply.result, reply.cancel):
            try:
                call()
            except fanhub.ForkError:
                print("refused")
        bus.close()
        print(unstarted.publish("a", "from the child"))
        sys.exit()
    print(os.wait()[1], reply.result(), bus.publish("b", "x"), other.result())
    """
    printed = run_script(START + script, zookeeper.hosts, root, 10)
    assert printed == "refused\n" * 4 + "True\n0 from the child True x\n"


@pytest.mark.parametrize("reachable", [False, True])
@pytest.mark.unsanitized
def test_ctrl_c_ends_a_wait(spawn, zookeeper, root, reachable):
    script = """
    try:
        print(flush=True)
        bus.expect(timeout=600).result()
    except KeyboardInterrupt:
        print("interrupted")
    """
    hosts = zookeeper.hosts if reachable else f"127.0.0.1:{free_port()}"
    process = spawn(python(START + script, hosts, root, 600))
    process.stdout.readline()
    until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) >= 6)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("interrupted\n", 0)
