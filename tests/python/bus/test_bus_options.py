"""Options, limits and bad input."""

import re

import fanhub
import pytest
from kazoo.exceptions import NoAuthError
from kazoo.security import make_digest_acl_credential
from support import PATIENCE, free_port, until
from support import zookeeper as zk


def test_bad_requests_harm_no_other(open_bus, other_bus, kazoo, root):
    bus = open_bus(max_listeners=3)
    replies = [bus.expect("a"), bus.expect("b")]
    for each in (bus, other_bus):
        with pytest.raises(fanhub.InvalidValueError, match="'a' already has a listener"):
            each.expect("a")
    for name in ("x/y", "", ".", "..", "a\0", "a\n", "😀", "\ud800", b"\xff", "x" * 1025):
        with pytest.raises(fanhub.InvalidValueError, match="a request id cannot"):
            bus.expect(name)
        with pytest.raises(fanhub.InvalidValueError, match="a request id cannot"):
            bus.publish(name, "x")
    with pytest.raises(fanhub.InvalidValueError, match="1,040,002 bytes"):
        bus.publish("a", "é" * 520_001)
    for timeout in (-1, float("nan"), float("inf")):
        with pytest.raises(fanhub.InvalidValueError, match="timeout"):
            bus.expect(timeout=timeout)
    for call in (
        lambda: bus.expect(timeout=None),
        lambda: bus.expect(1.5),
        lambda: bus.publish(None, "x"),
        lambda: bus.publish("a", {"ok": True}),
        lambda: bus.add_listener("x", None),
        lambda: bus.add_listener("x", print, 1, "later"),
    ):
        with pytest.raises(fanhub.InvalidTypeError):
            call()
    replies.append(bus.expect("c"))
    with pytest.raises(fanhub.BusError, match=r"too many listeners.*max_listeners"):
        bus.expect("d")
    assert sorted(kazoo.get_children(root)) == ["a", "b", "c"]
    assert [other_bus.publish(reply.id, reply.id) for reply in replies] == [True] * 3
    assert [reply.result(PATIENCE) for reply in replies] == ["a", "b", "c"]
    assert bus.expect("d").cancel()
    assert bus.stats()["outages"] == 0


def test_as_many_listeners_as_are_admitted_survive_a_reconnect(open_bus, other_bus, link):
    bus, replies = open_bus(link.hosts), []
    with pytest.raises(fanhub.BusError, match="shorter ids"):
        replies.extend(bus.expect(f"{number:01000}", 600) for number in range(1100))
    assert len(replies) > 950
    link.cut()
    link.mend()
    for reply in (replies[0], replies[-1]):
        assert other_bus.publish(reply.id, "x")
        assert reply.result(PATIENCE) == "x"
    assert bus.stats().items() >= {"outages": 1, "sessions": 1}.items()


@pytest.mark.parametrize(
    ("hosts", "options", "shown"),
    [
        (None, {}, "127.0.0.1:2181 /event/bus/watcher"),
        (" a, b:1 ,", {"root": "x/y/"}, "a:2181,b:1 /x/y"),
        (["a:1/app", "[::1]:2/app/"], {"root": "/"}, "a:1,[::1]:2 /app"),
        ("zk://a:1,b:2/app/v2", {}, "a:1,b:2 /app/v2/event/bus/watcher"),
        ("a", {"auth": "ann:secret"}, "a:2181 /event/bus/watcher"),
    ],
)
def test_hosts_and_roots_as_people_write_them(root, hosts, options, shown):
    assert repr(fanhub.Bus(hosts, **options)) == f"<fanhub.Bus {shown} (not started)>"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"zookeeper": ","}, "names no server"),
        ({"zookeeper": "a:port"}, "no ZooKeeper server"),
        ({"zookeeper": "http://a:1"}, "no ZooKeeper server"),
        ({"zookeeper": "a b"}, "no ZooKeeper server"),
        ({"zookeeper": "a/x,b/y"}, "chroots"),
        ({"zookeeper": "ann:secret@a"}, "`auth`"),
        ({"zookeeper": "ann:secret,1@a"}, "`auth`"),
        ({"root": "/a/../b"}, "root"),
        ({"flag_key": "flag"}, "{id}"),
        ({"trust_flag": True}, "needs `redis`"),
        ({"auth": "secret"}, "user:password"),
        ({"acl": "digest:ann:secret"}, "scheme:id:permissions"),
        ({"acl": "auth::r"}, "needs `auth`"),
        ({"acl": "world:anyone:rw"}, "add world:anyone:cdrwa"),
        ({"acl": "digest:bob:secret:w", "auth": "ann:secret"}, "add auth::cdrwa"),
        ({"session_timeout": 0}, "session_timeout"),
        ({"max_listeners": 0}, "max_listeners"),
    ],
)
def test_bad_options(root, options, cause):
    with pytest.raises(fanhub.InvalidValueError, match=re.escape(cause)) as raised:
        fanhub.Bus(**options)
    assert "secret" not in str(raised.value)


def test_a_chroot_is_made_and_dead_hosts_are_passed_over(open_bus, zookeeper, kazoo, root):
    # An empty label makes a name unknown without a query.
    bus = open_bus(f"no..name:1,127.0.0.1:{free_port()},{zookeeper.hosts}{root}", root="/r")
    reply = bus.expect("a")
    kazoo.set(f"{root}/r/a", b"x")
    assert reply.result(PATIENCE) == "x"


def test_the_top_as_the_root(open_bus):
    bus = open_bus(root="/")
    reply = bus.expect()
    assert bus.publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"


def test_the_root_is_made_again(bus, kazoo, root):
    kazoo.delete(root.rpartition("/")[0], recursive=True)
    assert kazoo.exists(f"{root}/{bus.expect().id}")


def test_defaults_from_the_environment(monkeypatch, zookeeper, root, redis):
    redis.client.config_set("requirepass", "p@ss&/ word")
    monkeypatch.setenv("ZOOKEEPER_HOSTS", zookeeper.hosts)
    monkeypatch.setenv("REDIS_HOST", f"127.0.0.1:{redis.port}")
    monkeypatch.setenv("REDIS_PASSWORD", "p@ss&/ word")
    with fanhub.Bus(root=root) as bus, fanhub.Bus(root=root, redis="memory://") as flagless:
        flagless.expect("b")
        bus.expect("a")
        assert until(redis.client.keys) == [f"fanhub:bus:{root}/a".encode()]


def test_auth_keeps_others_out(open_bus, zookeeper, kazoo, root):
    reply = open_bus(auth="ann:secret").expect()
    for stranger in (open_bus(), open_bus(auth="ann:wrong")):
        with pytest.raises(fanhub.AccessError, match=f"write to {root}/{reply.id}"):
            stranger.publish(reply.id, "forged")
        with pytest.raises(fanhub.AccessError, match=f"create {root}/x"):
            stranger.expect("x")
    with pytest.raises(fanhub.AccessError, match=f"create {root}/below;"):
        open_bus(root=f"{root}/below").expect()
    with pytest.raises(NoAuthError):
        kazoo.get(f"{root}/{reply.id}")
    assert open_bus(auth=("ann", "secret")).publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"
    with zk.kazoo(zookeeper.hosts, auth_data=[("digest", "ann:secret")]) as ann:
        until(lambda: ann.get_children(root) == [])


def test_an_acl_admits_another_publisher_even_after_a_reconnect(open_bus, link):
    bob = make_digest_acl_credential("bob", "word")
    bus = open_bus(link.hosts, auth="ann:secret", acl=["auth::cdrwa", f"digest:{bob}:w"])
    reply = bus.expect()
    link.cut()
    link.mend()
    assert open_bus(auth="bob:word").publish(reply.id, "x")
    assert reply.result(PATIENCE) == "x"


def test_an_acl_that_zookeeper_refuses(bus, open_bus):
    with pytest.raises(fanhub.BusError, match="invalid acl"):
        open_bus(acl="nonsense:x:cdr").expect()
