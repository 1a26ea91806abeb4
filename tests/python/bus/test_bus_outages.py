"""ZooKeeper goes away, in each way that it can."""

import asyncio
import collections
import concurrent.futures
import contextlib
import queue
import shutil
import socket
import threading

import fanhub
import pytest
from support import PATIENCE, free_port, until
from support import zookeeper as zk


def cut(link, bus):
    link.cut()
    until(lambda: not bus.stats()["connected"])


@pytest.fixture
def later():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield pool.submit


def test_the_session_expires_with_requests_waiting(open_bus, other_bus, link, zookeeper, caplog):
    bus, heard = open_bus(link.hosts), queue.SimpleQueue()
    replies = [bus.add_listener(n, heard.put, 600, on_error=heard.put) for n in range(100)]
    cut(link, bus)
    with zk.kazoo(zookeeper.hosts, client_id=link.session()) as twin:
        assert twin.client_id[0] == bus.stats()["session_id"]
    link.mend()
    for _ in replies:
        error = heard.get(timeout=PATIENCE)
        assert isinstance(error, fanhub.BusError)
        assert "expired" in str(error)
    assert not other_bus.publish(0, "x")
    reply = bus.expect(0)
    assert other_bus.publish(0, "x")
    assert reply.result(PATIENCE) == "x"
    assert bus.stats().items() >= {"sessions": 2, "failed": 100, "listeners": 0}.items()
    bus.close()
    assert heard.empty()
    assert "ZooKeeper client: " in caplog.text


def test_a_cut_off_listener_outlasts_its_timeout_for_a_reply(open_bus, other_bus, link, later):
    bus = open_bus(link.hosts, session_timeout=20)
    answered, unanswered = bus.expect(timeout=600), bus.expect(timeout=600)
    short = [bus.expect(timeout=0.5), bus.expect(timeout=0.5)]
    cut(link, bus)
    taken = [other_bus.publish(reply.id, "x") for reply in (answered, short[0])]
    with pytest.raises(fanhub.ConnectError, match=link.hosts):
        bus.expect(timeout=0.5)
    held = later(bus.expect), later(bus.publish, other_bus.expect().id, "held")
    link.mend()
    assert answered.result(PATIENCE) == "x"
    assert taken == [True, short[0].exception(PATIENCE) is None]
    assert isinstance(short[1].exception(PATIENCE), fanhub.TimedOutError)
    assert held[0].result(PATIENCE).cancel()
    assert held[1].result(PATIENCE) is True
    assert not unanswered.done()


def test_requests_fail_after_the_session_timeout_and_the_bus_recovers(open_bus, link, caplog):
    bus, heard = open_bus(link.hosts, session_timeout=2), queue.SimpleQueue()
    reply = bus.add_listener("a", heard.put, 600, lambda: heard.put("nothing"))
    cut(link, bus)
    with pytest.raises(fanhub.ConnectError, match=link.hosts) as raised:
        bus.publish("b", "x")
    assert not isinstance(raised.value, fanhub.UnknownOutcomeError)
    with pytest.raises(fanhub.BusError, match=link.hosts):
        reply.result(PATIENCE)
    assert heard.get(timeout=PATIENCE) == "nothing"
    assert "the listener for 'a' has ended" in caplog.text
    link.mend()
    until(lambda: bus.stats()["connected"])
    reply = bus.expect()
    assert bus.publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"


def test_answers_that_are_lost(open_bus, other_bus, link, kazoo, root, later):
    bus = open_bus(link.hosts)
    theirs = other_bus.expect()
    other_bus.expect("taken")
    link.deaf = True
    duplicate = later(bus.expect, "taken")
    until(lambda: bus.stats()["listeners"] == 1)
    arming, publishing = later(bus.expect, "mine"), later(bus.publish, theirs.id, "x")
    assert theirs.result(PATIENCE) == "x"
    until(lambda: kazoo.exists(f"{root}/mine"))
    assert other_bus.publish("mine", "early")
    link.cut()
    link.mend()
    assert arming.result(PATIENCE).result(PATIENCE) == "early"
    assert isinstance(duplicate.exception(PATIENCE), fanhub.InvalidValueError)
    with pytest.raises(fanhub.UnknownOutcomeError, match="may or may not"):
        publishing.result(PATIENCE)
    until(lambda: kazoo.get_children(root) == ["taken"])


def test_a_block_is_left_even_while_cut_off(open_bus, other_bus, link, kazoo, root):
    bus = open_bus(link.hosts, session_timeout=20)

    async def main():
        async with bus.expect_async("a", 600):
            cut(link, bus)
            assert await other_bus.publish_async("a", "x")

    asyncio.run(main())
    link.mend()
    until(lambda: bus.stats()["discarded"] == 1)
    until(lambda: kazoo.get_children(root) == [])


def test_a_with_block_is_left_even_while_cut_off(open_bus, link, kazoo, root):
    bus = open_bus(link.hosts, session_timeout=20)
    with bus.expect("a", 600) as reply:
        cut(link, bus)
    assert reply.cancelled()
    link.mend()
    until(lambda: kazoo.get_children(root) == [])


def test_a_reply_that_is_cancelled_under_a_waiting_thread_is_settled(open_bus, link, later):
    bus = open_bus(link.hosts, session_timeout=20)
    reply = bus.add_listener("a", print, 600)
    waiting = later(reply.result)
    cut(link, bus)
    with pytest.raises(fanhub.ConnectError):
        bus.expect(timeout=0.1)

    async def cancel():
        return reply.cancel()

    assert asyncio.run(cancel())
    link.mend()
    assert isinstance(waiting.exception(PATIENCE), concurrent.futures.CancelledError)
    assert concurrent.futures.wait([reply], PATIENCE).done == {reply}


def test_a_link_that_goes_silent_is_replaced(open_bus, other_bus, link):
    bus = open_bus(link.hosts, session_timeout=3)
    reply = bus.expect(timeout=600)
    link.deaf = True
    assert other_bus.publish(reply.id, "x")
    until(lambda: bus.stats()["outages"])
    link.mend()
    assert reply.result(PATIENCE) == "x"


def test_a_node_that_someone_deletes_ends_its_request(bus, kazoo, root):
    reply = bus.expect("a")
    kazoo.delete(f"{root}/a")
    with pytest.raises(fanhub.BusError, match="deleted the node"):
        reply.result(PATIENCE)


def test_closing_while_cut_off(open_bus, link):
    bus = open_bus(link.hosts, session_timeout=60)
    reply = bus.expect(timeout=600)
    cut(link, bus)
    bus.close()
    assert isinstance(reply.exception(0), fanhub.ClosedError)


def test_requests_end_although_the_close_is_cancelled(open_bus, link):
    bus, heard = open_bus(link.hosts, session_timeout=60), queue.SimpleQueue()
    bus.add_listener("a", heard.put, 600, on_error=heard.put)
    reply = bus.expect(timeout=600)
    cut(link, bus)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(bus.close_async(), 0.01))
    assert isinstance(reply.exception(PATIENCE), fanhub.ClosedError)
    assert isinstance(heard.get(timeout=PATIENCE), fanhub.ClosedError)


def test_an_unreachable_zookeeper_is_named(root, link, caplog):
    link.cut()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = (free_port(), silent.getsockname()[1])
        for hosts in (*(f"127.0.0.1:{port}" for port in ports), "no..name:1"):
            with pytest.raises(fanhub.ConnectError, match=f"ZooKeeper at {hosts}"):
                fanhub.Bus(hosts, session_timeout=0.3).expect()
    assert "Connection refused" in caplog.text
    with contextlib.closing(fanhub.Bus(link.hosts, root=root, session_timeout=2)) as bus:
        with pytest.raises(fanhub.ConnectError):
            bus.start()
        link.mend()
        assert bus.stats()["connected"]


def test_a_server_that_comes_back_without_its_data(tmp_path, root):
    with zk.running(tmp_path) as [server], fanhub.Bus(server.hosts, session_timeout=2) as bus:
        for _ in range(20):
            bus.expect().cancel()
        reply = bus.expect(timeout=600)
        server.stop()
        shutil.rmtree(server.data)
        server.start().wait()
        assert isinstance(reply.exception(PATIENCE), fanhub.BusError)
        until(lambda: bus.stats()["connected"])
        reply = bus.expect()
        assert bus.publish(reply.id, "x")
        assert reply.result(PATIENCE) == "x"


def test_the_leader_is_killed_under_load(tmp_path, root, cleanup):
    servers = cleanup.enter_context(zk.running(tmp_path, size=3))
    hosts = [server.hosts for server in servers]
    listener, publisher = (
        cleanup.enter_context(fanhub.Bus(hosts, root=root, session_timeout=30)) for _ in range(2)
    )
    stop, rounds, refused, endings = threading.Event(), [], [], collections.defaultdict(list)

    def one_round(name):
        tell = endings[name].append
        try:
            reply = listener.add_listener(name, tell, 1, on_error=tell)
        except fanhub.ConnectError:  # The election has outlasted the request's timeout.
            refused.append(name)
            return
        try:
            taken = publisher.publish(name, name)
        except fanhub.UnknownOutcomeError:
            taken = None
        error = reply.exception(60)
        assert error is None or isinstance(error, fanhub.TimedOutError)
        assert taken in (None, error is None)
        rounds.append(name)

    def work(worker):
        number = 0
        while not stop.is_set():
            one_round(f"{worker}-{(number := number + 1)}")

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        workers = [pool.submit(work, worker) for worker in range(16)]
        try:
            until(lambda: len(rounds) > 200, patience=60)
            [leader] = until(lambda: [server for server in servers if server.role() == "leader"])
            leader.stop()
            until(lambda: listener.stats()["outages"])
            so_far = len(rounds)
            until(lambda: len(rounds) > so_far + 200, patience=60)
        finally:
            stop.set()
        for worker in workers:
            worker.result()
    servers.remove(leader)
    with zk.kazoo(servers[0].hosts) as client:
        until(lambda: client.get_children(root) == [])
    until(lambda: all(endings[name] for name in rounds))
    listener.close()
    assert [len(endings[name]) for name in rounds] == [1] * len(rounds)
    assert [endings[name] for name in refused] == [[]] * len(refused)
