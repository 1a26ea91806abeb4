"""The flags in Redis."""

import asyncio
import socket

import fanhub
import pytest
from support import PATIENCE, free_port, resident_mib, until


def round_trip(listener, publisher):
    reply = listener.expect()
    assert publisher.publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"


def test_a_flag_lasts_as_long_as_its_listener(open_bus, redis):
    bus = open_bus(redis=redis.url, flag_key="{bus}:{id}:up")
    redis.client.set("{bus}:a:up", "a dead listener's", ex=100)
    reply = bus.expect("a", timeout=1000)
    assert until(redis.client.keys) == [b"{bus}:a:up"]
    until(lambda: 1900 < redis.client.ttl("{bus}:a:up") <= 2000)
    with open_bus(redis=redis.url, flag_key="{bus}:{id}:up") as rival, pytest.raises(ValueError):  # noqa: PT011
        rival.expect("a", timeout=1)
    assert redis.client.ttl("{bus}:a:up") > 1900
    bus.publish("a", "x")
    reply.result(PATIENCE)
    until(lambda: redis.client.keys() == [])
    bus.expect("b", timeout=1000)
    bus.close()
    until(lambda: redis.client.keys() == [])


def test_the_flags_redis_may_have_credentials_from_a_function(open_bus, redis):
    redis.client.execute_command("ACL", "SETUSER", "app", "on", ">token", "~*", "+@all")
    url = redis.url.replace("//", "//app:stale@")
    reply = open_bus(redis=url, credentials=lambda: ("app", "token")).expect()
    assert reply.id.encode() in until(redis.client.keys)[0]


def test_only_a_trusting_publisher_stops_at_a_missing_flag(open_bus, bus, redis, caplog):
    trusting = open_bus(redis=redis.url, trust_flag=True)
    reply = bus.expect()
    until(lambda: not trusting.publish("warm", "x") and trusting.stats()["flagging"])
    assert not trusting.publish(reply.id, "stopped")
    assert open_bus(redis=redis.url).publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"
    flagging = open_bus(redis=redis.url)
    for _ in range(100):
        reply = flagging.expect()
        if not trusting.publish(reply.id, "x"):
            # A request may go ahead of its flag only when Redis stalls, and the bus says so.
            until(lambda: "without flags: Redis is slow to answer" in caplog.text)
            break
        assert reply.result(PATIENCE) == "x"


def test_replies_arrive_while_redis_is_down_and_flags_return_with_it(open_bus, redis, caplog):
    bus, trusting = open_bus(redis=redis.url), open_bus(redis=redis.url, trust_flag=True)
    before = bus.expect("before", 600)
    redis.stop()
    round_trip(bus, trusting)
    during = bus.expect("during", 600)
    assert not bus.stats()["flagging"]
    until(lambda: "goes on without flags" in caplog.text and str(redis.port) in caplog.text)
    redis.start()
    until(lambda: redis.client.dbsize() == 2)
    redis.stop()
    redis.start()
    until(lambda: redis.client.dbsize() == 2)
    for reply in (before, during):
        assert trusting.publish(reply.id, "x")
        assert reply.result(PATIENCE) == "x"
    until(lambda: redis.client.dbsize() == 0)


def test_a_redis_that_never_answers_or_never_was_holds_nothing_up(open_bus):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (silent.getsockname()[1], free_port()):
            bus = open_bus(redis=f"redis://127.0.0.1:{port}?timeout=3600", trust_flag=True)
            for _ in range(500):
                round_trip(bus, bus)
            assert not bus.stats()["flagging"]
            bus.close()


def test_a_redis_that_refuses_the_flags_is_logged(open_bus, redis, caplog):
    redis.client.execute_command("ACL", "SETUSER", "default", "-set")
    bus = open_bus(redis=redis.url)
    round_trip(bus, bus)
    until(lambda: "goes on without flags" in caplog.text and "permission" in caplog.text)


@pytest.mark.unsanitized
def test_ten_thousand_timeouts_leave_nothing(open_bus, redis, zookeeper, kazoo, root):
    bus = open_bus(redis=redis.url)

    async def time_out(count):
        for _ in range(count):
            # Long ids make any leak of a request show.
            reply = await bus.expect_async(f"{next(numbers):0900}", 0.05)
            with pytest.raises(fanhub.TimedOutError):
                await reply

    async def main(count):
        await asyncio.gather(*(time_out(count // 250) for _ in range(250)))

    numbers = iter(range(12_000))
    asyncio.run(main(2000))
    before = resident_mib()
    asyncio.run(main(10_000))
    assert resident_mib() - before < 5
    assert bus.stats().items() >= {"listeners": 0, "timeouts": 12_000}.items()
    assert kazoo.get_children(root) == []
    assert zookeeper.watches(root) == []
    until(lambda: redis.client.keys() == [])
    # The last flags may expire before their DELs arrive.
    until(lambda: redis.client.info("commandstats")["cmdstat_del"]["calls"] == 12_000)
