import fanhub
import pytest
from support import ids, python, take, until


def bookmark(redis):
    groups = redis.client.xinfo_groups("DeviceData") if redis.client.exists("DeviceData") else []
    return {group["name"].decode(): group["entries-read"] for group in groups}


def test_every_process_gets_every_record_and_the_place_shows(redis, connect):
    redis.write(3)
    redis.client.xgroup_create("DeviceData", "theirs", "0")
    subscriptions = [connect(group="A").subscribe(7) for _ in range(2)]
    written = redis.write(100)
    assert [ids(take(each, 100)) for each in subscriptions] == [written, written]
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
