import enum
import gc
import weakref

import fanhub
import numpy as np
import pytest
from fanhub import ALL, Prefix
from support import PATIENCE, ids, take, until


def topics_seen(hub, topics, published):
    subscription = hub.subscribe(topics, batch=True)
    for topic in published:
        hub.dispatch(topic, {})
    hub.close()
    return [event.topic for batch in subscription for event in batch]


class Device(enum.IntEnum):
    PUMP = 7


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        (7, ["7"]),
        ("7", ["7"]),
        (Device.PUMP, ["7"]),
        (np.array([70, 7]), ["7", "70"]),
        ("*", ["*"]),
        (Prefix("a/"), ["a/1", "a/1/x", "a/2"]),
        (["a/1", Prefix("a/1"), Prefix("a/1/"), 7, "7"], ["7", "a/1", "a/1/x"]),
        ((topic for topic in ("a", "a/2")), ["a", "a/2"]),
        ([ALL, 7], ["7", "70", "*", "a", "a/1", "a/1/x", "a/2"]),
    ],
)
def test_topics_select_each_record_once(memory, topics, expected):
    assert topics_seen(memory, topics, [7, 70, "*", "a", "a/1", "a/1/x", "a/2"]) == expected


@pytest.mark.parametrize("topics", [None, True, 7.0, "", [], [[7]], print, "\ud800"], ids=repr)
def test_what_is_no_topic_is_refused(memory, topics):
    with pytest.raises(fanhub.Error):
        memory.subscribe(topics)
    assert memory.stats()["subscribers"] == 0


def test_a_misspelt_option_is_named(memory):
    with pytest.raises(fanhub.InvalidTypeError, match="no option 'snapshots'"):
        memory.subscribe(7, snapshots=True)


def test_an_empty_prefix_does_not_select_everything():
    with pytest.raises(ValueError, match="empty"):
        Prefix("")


def test_order_holds_across_topics(redis, hub):
    redis.write(5)
    until(lambda: hub.stats()["entries"] == 5)
    subscription = hub.subscribe([1, 2, 3])
    written = redis.write(25_000, device=lambda number: number % 5)
    expected = [number for number in written if number % 5 in (1, 2, 3)]
    assert ids(take(subscription, len(expected))) == expected
    until(lambda: hub.stats()["unwatched"] == 10_005)


def test_a_topic_exists_only_while_it_has_subscribers(memory):
    with memory.subscribe([7, Prefix("a")]):
        assert [memory.has_subscribers(topic) for topic in (7, "ab", 8)] == [True, True, False]
        assert memory.stats()["topics"] == 2
    assert not memory.has_subscribers(7)
    assert memory.stats()["topics"] == 0


@pytest.mark.needs_redis
def test_subscribers_add_no_redis_connections(redis, hub):
    subscriptions = [hub.subscribe(number % 10, since="0") for number in range(500)]
    hub.publish(7, {"Id": 1})
    assert subscriptions[7].get(PATIENCE)["Id"] == 1
    assert redis.other_connections() <= 3


def test_get_times_out_and_then_ends(memory):
    subscription = memory.subscribe(7)
    for timeout in (0, 0.01):
        with pytest.raises(TimeoutError):
            subscription.get(timeout)
    subscription.close()
    subscription.close()
    assert subscription.closed
    assert list(subscription) == []
    with pytest.raises(fanhub.ClosedError):
        subscription.get()


def test_what_was_dispatched_is_there_at_once(memory):
    subscription = memory.subscribe(7)
    for number in range(2000):
        memory.dispatch(7, {"Id": number})
        assert subscription.get(0)["Id"] == number


def test_a_name_replaces_and_unsubscribes(memory):
    first = memory.subscribe(7, name="panel")
    second = memory.subscribe(8, name="panel")
    assert (first.closed, second.closed, memory.has_subscribers(7)) == (True, False, False)
    first.close()
    assert memory.dispatch(8, {}) == 1
    assert (memory.unsubscribe("panel"), memory.unsubscribe("panel")) == (True, False)
    assert second.closed


def test_dispatch_skips_its_sender_and_carries_a_context(memory):
    mine, other = memory.subscribe(7, name="me"), memory.subscribe(ALL)
    context = object()
    assert memory.dispatch(7, {"Value": 1.5, "At": [1]}, sender="me", context=context) == 1
    assert memory.dispatch(7, {"Value": None}) == 2
    first, second = take(other, 2)
    assert (first.data, first.id, first.stream) == ({"Value": 1.5, "At": [1]}, None, None)
    assert (first.sender, first.context, second.context) == ("me", context, None)
    assert mine.get(0).json == '{"Value":null}'


def test_a_context_is_released(memory, client):
    class Context:
        pass

    subscription = memory.subscribe(7)
    client(memory.listen(port=0).port, "/ws/data/8")
    contexts = [Context() for _ in range(3)]
    weak = [weakref.ref(context) for context in contexts]
    for topic in (7, 8, 9):
        memory.dispatch(topic, {}, context=contexts.pop())
    event = subscription.get(PATIENCE)
    event.context.cycle = event
    del event
    until(lambda: gc.collect() is None or not any(ref() for ref in weak))


def test_no_room_for_a_dispatched_event_is_one_gap(connect):
    hub = connect("memory://", max_buffer=1)
    subscription = hub.subscribe(7)
    for number in range(3):
        hub.dispatch(7, {"Id": number})
        hub.stats()
    assert subscription.get(0)["Id"] == 0
    with pytest.raises(fanhub.Gap) as raised:
        next(subscription)
    assert (raised.value.reason, raised.value.stream) == ("overflow", None)
    hub.dispatch(7, {"Id": 3})
    assert next(subscription)["Id"] == 3
    assert hub.stats()["gaps"] == 1


@pytest.mark.needs_redis
def test_several_streams(redis, connect):
    hub = connect(stream=[f"s{number}" for number in range(40)], topic_field=None)
    subscription = hub.subscribe(["s1", "s39"])
    for stream in ("s39", "s2", "s1", "s39"):
        written = redis.write(200, stream=stream)
        if stream != "s2":
            events = take(subscription, 200)
            assert ids(events) == written
            assert {(event.topic, event.stream) for event in events} == {(stream, stream)}
    assert redis.other_connections() == 1

    position = subscription.position
    subscription.close()
    hub.publish("s1", {"Id": -1})
    hub.publish_many([{"Id": -2}], stream="s39")
    assert sorted(ids(take(hub.subscribe(["s1", "s39"], since=position), 2))) == [-2, -1]
