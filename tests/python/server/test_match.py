"""MQTT's filters, wherever topics are named; and events that carry their time."""

import json

import fanhub
import jwt
import pytest
from support import ids, take

TOPICS = [
    "tele/a/SENSOR",
    "tele/b/SENSOR",
    "tele/a/STATE",
    "tele",
    "stat/a/SENSOR",
    "$SYS/a/SENSOR",
]
SECRET = "s" * 32


def write(redis):
    for number, topic in enumerate([*TOPICS, "end"]):
        redis.add({"DeviceId": topic, "Id": number})


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["tele/+/SENSOR"], [0, 1]),
        (["tele/#"], [0, 1, 2, 3]),
        (["+/a/+", "tele/+/SENSOR"], [0, 1, 2, 4]),
        (["$SYS/+/SENSOR", "tele/+"], [5]),
        (["#"], [0, 1, 2, 3, 4]),
    ],
)
def test_every_interface_selects_alike(redis, connect, client, patterns, expected):
    hub = connect(retain=True)
    topics, expected = [*map(fanhub.Match, patterns), "end"], [*expected, 6]
    live, port = hub.subscribe(topics), hub.listen(port=0).port
    write(redis)
    assert ids(take(live, len(expected))) == expected
    assert hub.history(topics)["Id"].to_pylist() == expected
    for options in ({"since": "0"}, {"snapshot": True}):
        with hub.subscribe(topics, **options) as events:
            assert ids(take(events, len(expected))) == expected
    assert hub.dispatch(TOPICS[expected[0]], {}) == 1

    peer = client(port, "/ws")
    peer.ask("subscribe", topic="end", matches=patterns, since="0")
    assert [answer.get("match") for answer in peer.messages(len(topics))] == [None, *patterns]
    assert ids(peer.events(len(expected))) == expected
    query = "".join(f"&match={each.replace('#', '%23')}" for each in patterns)
    stream = client(port, f"/sse?topic=end&since=0{query}")
    stream.server_sent()
    assert [json.loads(stream.server_sent()["data"])["data"]["Id"] for _ in expected] == expected


def test_a_grant_narrows_and_is_narrowed(redis, hub, client):
    port = hub.listen(port=0, authorize=fanhub.Jwt(SECRET)).port
    write(redis)

    def ask(claims, **keys):
        token = jwt.encode(claims | {"topics": ["end"]}, jwt.Key.load(SECRET, "HS256"))
        peer = client(port, "/ws", {"Authorization": f"Bearer {token}"})
        peer.ask("subscribe", topic="end", since="0", **keys)
        answers = [answer["op"] for answer in peer.messages(2)]
        got = ids(peer.events(1))
        while got[-1] != 6:
            got += ids(peer.events(1))
        return answers[1], got[:-1]

    assert ask({"matches": ["+/a/SENSOR"]}, prefix="te") == ("subscribed", [0])
    assert ask({"matches": ["+/a/SENSOR"]}, prefix="") == ("subscribed", [0, 4])
    assert ask({"matches": ["+/a/+"]}, match="tele/+/SENSOR") == ("subscribed", [0])
    assert ask({"prefixes": ["tele/b"]}, match="+/+/SENSOR") == ("subscribed", [1])
    assert ask({"matches": ["tele/+/STATE"]}, match="+/+/SENSOR") == ("error", [])
    assert ask({"matches": ["#"]}, prefix="$SYS") == ("error", [])


def test_unsubscribing_keeps_what_another_pattern_covers(redis, hub, client):
    peer = client(hub.listen(port=0).port, "/ws")
    for pattern in ("+/a/+", "tele/+/SENSOR", "end"):
        peer.subscribe(match=pattern)
    peer.ask("unsubscribe", match="+/a/+")
    peer.settle()
    write(redis)
    assert ids(peer.events(3)) == [0, 1, 6]


@pytest.mark.parametrize("pattern", ["", "a+", "a/#/b", "a#", "+/" * 70])
def test_a_pattern_that_is_not_valid_is_refused(memory, client, pattern):
    with pytest.raises(ValueError, match="pattern"):
        fanhub.Match(pattern)
    peer = client(memory.listen(port=0).port, "/ws")
    peer.ask("subscribe", match=pattern)
    assert "pattern" in peer.message()["message"]


def test_a_socket_has_a_limit_of_patterns(memory, client):
    port, patterns = memory.listen(port=0).port, [f"+/{n}" for n in range(101)]
    peer = client(port, "/ws")
    peer.ask("subscribe", matches=patterns)
    assert peer.ending().reason == "more than 100 patterns"
    assert client(port, "/sse?" + "&".join(f"match={each}" for each in patterns)).status == 400


def test_events_carry_their_time_when_asked(redis, connect, client):
    port = connect(time_field="at").listen(port=0).port
    peer = client(port, "/ws")
    peer.subscribe(topic=7, time=True)
    peer.subscribe(topic=8)
    peer.ask("subscribe", prefix="7")
    assert "another value of time" in peer.message()["message"]
    streams = [client(port, f"/sse?topic=7&time={value}") for value in ("true", "1772618400")]
    for device in (7, 8):
        redis.add({"DeviceId": device, "at": "2026-03-04T10:00:00.25Z"})
    times = {event["topic"]: event.get("time") for event in peer.messages(2)}
    assert times == {"7": 1772618400250, "8": None}
    for stream, expected in zip(streams, (1772618400250, None), strict=True):
        stream.server_sent()
        assert json.loads(stream.server_sent()["data"]).get("time") == expected
