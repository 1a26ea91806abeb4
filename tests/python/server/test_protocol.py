"""`/ws` on the native server."""

import json
import random
import socket
import threading

import fanhub
import pytest
from support import ids, python, until
from support.client import BINARY, PONG, TEXT


@pytest.fixture
def dial(client):
    return lambda hub, **options: client(
        hub.listen(port=0, **options).port, "/ws", small_buffer=True
    )


def test_topics_and_prefixes_arrive_once_and_in_one_order(redis, hub, dial):
    peer = dial(hub)
    position = peer.subscribe(topic=7)
    for keys in ({"prefix": "a/"}, {"topic": "a/1"}, {"topic": "7"}, {"prefix": "a/1"}):
        assert peer.subscribe(**keys) == position
    topics = ["7", "a/1", "a/2", "b"]
    written = redis.write(4000, device=lambda number: topics[number % 4])
    events = peer.messages(3000)
    assert list(events[0]) == ["op", "topic", "pos", "data"]
    assert [(event["topic"], event["data"]["Id"]) for event in events] == [
        (topics[number % 4], number) for number in written if number % 4 != 3
    ]
    assert peer.settle() == []
    assert hub.stats()["subscribers"] == 1


def test_unsubscribing_keeps_what_another_subscription_covers(redis, hub, dial):
    peer = dial(hub)
    peer.subscribe(topic="a/1")
    peer.subscribe(prefix="a/")
    peer.ask("unsubscribe", prefix="a/", topic="never")
    peer.settle()
    written = redis.write(4, device=lambda number: f"a/{number % 2}")
    assert ids(peer.events(2)) == written[1::2]
    peer.ask("unsubscribe", topic="a/1")
    peer.settle()
    assert hub.stats()["subscribers"] == hub.stats()["topics"] == 0


def test_old_events_never_follow_a_later_answer(redis, hub, dial):
    peer = dial(hub)
    peer.ask("subscribe", topics=[7, 8])
    peer.messages(2)
    written = redis.write(2000, size=1000)
    until(lambda: hub.stats()["entries"] == 2000)
    peer.ask("unsubscribe", topic=7)
    peer.ask("subscribe", topic=7, since="0")
    while peer.message()["op"] != "subscribed":
        pass
    assert ids(peer.events(2000)) == written


def test_every_event_is_a_place_to_resume_on_another_hub(redis, connect, dial):
    peer = dial(connect())
    start = peer.subscribe(topic=7)
    written = redis.write(20)
    positions = [start] + [event["pos"] for event in peer.messages(20)]
    other = connect()
    for seen, position in enumerate(positions[:-1]):
        again = dial(other)
        assert again.subscribe(topic=7, since=position) == position
        assert ids(again.events(20 - seen)) == written[seen:]
    assert other.subscribe(7, since=positions[-2]).get(20)["Id"] == written[-1]
    # The position carries a count, so a trim that ends right at it is known to be no gap.
    redis.client.xtrim("DeviceData", 10, approximate=False)
    again = dial(other)
    again.subscribe(topic=7, since=positions[10])
    assert ids(again.events(10)) == written[10:]


def test_positions_cover_every_stream(redis, connect, dial):
    hub = connect(stream=["A", "B"], max_buffer=1 << 14)
    written = redis.write(3000, stream="A") + redis.write(3000, stream="B")
    peer = dial(hub)
    peer.subscribe(topic=7, since="0")
    written += redis.write(10, stream="A") + redis.write(10, stream="B")
    events = peer.messages(len(written))
    for seen in (1, 1500, 3001, 4500, 6005):
        again = dial(hub)
        again.subscribe(topic=7, since=events[seen - 1]["pos"])
        rest = ids(again.events(len(written) - seen))
        assert sorted(ids(event["data"] for event in events[:seen]) + rest) == written


def test_a_quiet_client_is_told_its_position(redis, connect, dial):
    hub = connect(ping_interval=0.4)
    peer = dial(hub)
    peer.subscribe(topic=7)
    redis.write(100, device=8)
    message = json.loads(peer.text())
    assert message["op"] == "position"
    redis.client.xtrim("DeviceData", 0)
    written = redis.write(1)
    again = dial(hub)
    again.subscribe(topic=7, since=message["pos"])
    assert ids(again.events(1)) == written


def test_a_gap_is_told_for_each_subscription_and_events_go_on(redis, hub, dial):
    peer = dial(hub)
    peer.subscribe(topic=7)
    peer.subscribe(prefix="a/")
    written = redis.write(10, then=["XTRIM", "DeviceData", "MAXLEN", 2])
    assert peer.messages(2) == [
        {"op": "gap", "topic": "7", "reason": "trimmed"},
        {"op": "gap", "prefix": "a/", "reason": "trimmed"},
    ]
    assert ids(peer.events(2)) == written[-2:]


def test_a_client_too_far_back_gets_a_gap_and_goes_live(redis, connect, dial):
    redis.write(100)
    peer = dial(connect(max_replay=10))
    peer.subscribe(topic=7, since="0")
    assert peer.message()["reason"] == "too_far"
    written = redis.write(1)
    assert ids(peer.events(1)) == written


def test_resuming_in_another_memory_is_a_gap(memory, connect, dial):
    earlier = connect("memory://")
    earlier.publish(7, {"a": 0})
    position = dial(earlier).subscribe(topic=7)
    peer = dial(memory)
    peer.subscribe(topic=7, since=position)
    assert peer.message()["op"] == "gap"
    memory.dispatch(7, {"a": 1})
    assert peer.message() == {"op": "event", "topic": "7", "pos": None, "data": {"a": 1}}


def test_a_snapshot_follows_the_answer_once_and_ends_with_a_position(redis, connect, dial):
    written = redis.write(3, device=lambda number: f"a/{number}")
    peer = dial(connect(retain=True))
    position = peer.subscribe(topic="a/1", snapshot=True)
    assert peer.message()["pos"] is None
    assert json.loads(peer.text()) == {"op": "position", "pos": position}
    peer.subscribe(prefix="a/", snapshot=True)
    assert ids(peer.events(2)) == written[::2]
    assert peer.settle() == []


def test_latest_and_complete_topics_share_a_socket(redis, hub, dial):
    peer = dial(hub)
    peer.subscribe(topic=7, latest=True)
    peer.subscribe(topic=8)
    peer.ask("subscribe", prefix="")
    assert "latest" in peer.message()["message"]
    written = redis.write(20_000, device=lambda number: 7 + number % 2)
    got = {"7": [], "8": []}
    while got["7"][-1:] != written[-2:-1] or len(got["8"]) < 10_000:
        event = peer.message()
        got[event["topic"]].append(event["data"]["Id"])
        assert (event["pos"] is None) == (event["topic"] == "7")
    assert got["8"] == written[1::2]
    assert len(got["7"]) < 1000


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_overlapping_starts_delivers_each_record_once(redis, connect, dial, seed):
    chance = random.Random(seed)
    topics = ["a/1", "a/2", "a/b/1", "c", "d"]
    keys = [{"topic": topic} for topic in topics] + [{"prefix": p} for p in ("a/", "a/b", "")]
    hub = connect(max_buffer=chance.choice([1 << 12, 1 << 23]))
    peer = dial(hub)
    records, due, got = [], set(), []

    def write():
        start = len(records)
        redis.write(chance.randrange(1, 600), lambda _: chance.choice(topics), size=300)
        records.extend(redis.client.xrange("DeviceData")[start:])
        until(lambda: hub.stats()["entries"] == len(records))

    def read_until(op):
        while (message := peer.message())["op"] == "event":
            got.append(message["data"]["Id"])
        assert message["op"] == op

    write()
    starts = []
    for key in chance.choices(keys, k=6):
        start = chance.choice([len(records), chance.randrange(1, len(records) + 1)])
        since = records[start - 1][0].decode() if start < len(records) else None
        peer.ask("subscribe", **key, since=since)
        read_until("subscribed")
        starts.append((key.get("topic") or key["prefix"], start))
        write()
    for prefix, start in starts:
        due |= {
            number
            for number in range(start, len(records))
            if records[number][1][b"DeviceId"].decode().startswith(prefix)
        }
    got += ids(peer.events(len(due) - len(got)))
    assert sorted(got) == sorted(due)
    assert peer.settle() == []
    until(lambda: hub.stats()["subscribers"] == 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "JSON object"),
        ("{", "JSON object"),
        ("[" * 30_000 + "]" * 30_000, "JSON object"),
        ('{"op":"publish"}', "op must be"),
        ('{"op":"subscribe"}', "no topic"),
        ('{"op":"subscribe","topic":1.5}', "string or an integer"),
        ('{"op":"subscribe","topic":{"a":"b"}}', "object"),
        ('{"op":"subscribe","topics":[[1]]}', "string or an integer"),
        ('{"op":"subscribe","topic":""}', "empty"),
        ('{"op":"subscribe","topic":"%s"}' % ("x" * 1025), "1024 bytes"),
        ('{"op":"subscribe","topic":7,"sinse":"0"}', "sinse"),
        ('{"op":"subscribe","topic":7,"since":"yesterday"}', "yesterday"),
        ('{"op":"subscribe","topic":7,"snapshot":true}', "retain"),
        ('{"op":"subscribe","topic":7,"snapshot":"yes"}', "true or false"),
        ('{"op":"subscribe","topic":7,"latest":3}', "latest"),
    ],
    ids=lambda value: value[:50],
)
def test_a_malformed_request_gets_an_error_and_the_socket_lives(hub, dial, text, cause):
    peer = dial(hub)
    peer.send(TEXT, text.encode())
    assert cause in peer.message()["message"]
    assert not hub.has_subscribers(7)
    assert peer.subscribe(topic=2**64 - 1, since=None, latest=False)
    assert hub.has_subscribers(2**64 - 1)


def test_a_request_may_come_in_fragments_or_as_bytes(memory, dial):
    peer = dial(memory)
    peer.send(TEXT, b'{"op":"subscr', final=False)
    peer.send(0, b'ibe","topic":7}')
    peer.send(BINARY, b'{"op":"status"}')
    assert peer.message()["op"] == "subscribed"
    status = {"op": "status", "connected": True, "lag_ms": 0, "entries": 0, "retain": False}
    assert peer.message() == status


def test_limits_close_with_codes_that_say_whether_to_come_back(memory, dial):
    peer = dial(memory, max_topics=3)
    peer.ask("subscribe", topics=[1, 2, 3])
    peer.ask("subscribe", topic=3)
    assert [message["op"] for message in peer.settle()] == ["subscribed"] * 4
    peer.ask("subscribe", prefix="a")
    assert peer.ending().args == (1009, "more than 3 topics")

    peer = dial(memory, max_topics=3)
    peer.ask("subscribe", prefixes=[""] * 4)
    assert peer.ending().code == 1009

    peer = dial(memory)
    peer.send(TEXT, b" " * 65537)
    assert peer.ending().code == 1009

    peer = dial(memory, max_topics=3, max_request_rate=1)
    for _ in range(100):
        peer.ask("status")
    assert peer.ending().code == 1013
    until(lambda: memory.stats()["subscribers"] == 0)


def test_a_request_for_each_of_the_most_topics_is_within_the_rate(memory, dial):
    peer = dial(memory)
    for topic in range(1000):
        peer.ask("subscribe", topic=topic)
    assert [message["topic"] for message in peer.settle()] == list(map(str, range(1000)))
    assert (memory.stats()["subscribers"], memory.stats()["topics"]) == (1, 1000)


def test_a_full_server_says_to_come_back(memory, client):
    port = memory.listen(port=0, max_connections=2).port
    peers = [client(port, path) for path in ("/ws", "/sse?topic=7", "/ws/data/7", "/healthz")]
    assert [peer.status for peer in peers] == [101, 200, 503, 200]
    assert peers[2].headers["Retry-After"]
    peers[0].close()
    until(lambda: client(port, "/ws").status == 101)


def test_shutdown_closes_a_socket_with_or_without_topics(dial):
    with fanhub.Hub("memory://") as hub:
        peers = [dial(hub), dial(hub)]
        peers[0].subscribe(topic=7)
    assert [peer.ending().code for peer in peers] == [1001, 1001]


def test_replays_that_never_join_are_bounded(hub, dial):
    peer = dial(hub, max_topics=20)
    for number in range(100):
        peer.ask("subscribe", prefix="", since=4_000_000_000_000 + number)
    assert peer.ending().args == (1013, "too many replays at once")


def test_each_topic_may_resume_from_a_place_of_its_own(redis, hub, dial):
    written = redis.write(400, device=lambda number: number % 200)
    peer = dial(hub, max_topics=200)
    for topic, (entry, _) in enumerate(redis.client.xrange("DeviceData", count=200)):
        peer.ask("subscribe", topic=topic, since=entry.decode())
    events = [message["data"] for message in peer.messages(400) if message["op"] == "event"]
    assert sorted(ids(events)) == written[200:]


def test_what_a_gap_skipped_can_be_asked_for_again(redis, connect, dial):
    written = redis.write(100)
    peer = dial(connect(max_replay=20, retain=True))
    peer.subscribe(topic=7, since="0")
    assert peer.message()["op"] == "gap"
    peer.subscribe(topic=7, snapshot=True)
    assert ids(peer.events(1)) == written[-1:]
    peer.subscribe(prefix="7", since=redis.client.xrange("DeviceData")[-11][0].decode())
    assert ids(peer.events(10)) == written[-10:]


def test_a_long_replay_does_not_hold_up_another_topics_gap(redis, hub, dial):
    redis.write(2, then=["XTRIM", "DeviceData", "MAXLEN", 0])
    redis.write(20_000, device=8, size=500)
    peer = dial(hub)
    peer.subscribe(topic=8, since="0")
    peer.ask("subscribe", topic=7, since="1-1")
    before = 0
    while peer.message()["op"] != "gap":
        before += 1
    assert before < 19_000


def test_a_list_with_an_unreadable_topic_blames_none(memory, dial):
    peer = dial(memory)
    peer.ask("subscribe", topics=["a", "", "b"])
    assert peer.settle() == [{"op": "error", "message": "a topic must not be empty"}]


def test_dispatch_arrives_while_other_topics_come_and_go(memory, dial):
    peer = dial(memory, max_topics=2000)
    peer.ask("subscribe", topics=["kept", *range(500)])
    peer.settle()
    done, reached, watched, got = threading.Event(), [], set(), []

    def dispatch():
        while not done.is_set():
            # Without Redis, a client that is left far behind gets a gap.
            if len(reached) < len(got) + 500:
                reached.append(memory.dispatch("kept", {"Id": len(reached)}))
            watched.add(memory.has_subscribers("kept"))

    thread = threading.Thread(target=dispatch)
    thread.start()
    try:
        for op in ["subscribe", "unsubscribe"] * 20:
            peer.ask(op, topic="other")
            got += [message["data"]["Id"] for message in peer.settle() if message["op"] == "event"]
    finally:
        done.set()
        thread.join()
    assert (min(reached) > 0, watched) == (True, {True})
    assert got + ids(peer.events(len(reached) - len(got))) == list(range(len(reached)))


@pytest.mark.unsanitized
def test_a_gap_in_each_of_many_lanes_takes_no_more_stack_than_one(redis, client, spawn):
    source = """
        import sys, fanhub
        hub = fanhub.connect(sys.argv[1])
        print(hub.listen(port=0, max_topics=1000).port, flush=True)
        hub.run()
    """
    # The limit is also the size of a new thread's stack.
    limited = ["sh", "-c", 'ulimit -s 256; exec "$@"', "sh", *python(source, redis.url)]
    peer = client(int(spawn(limited).stdout.readline()), "/ws")
    for topic in range(900):
        # Subscriptions that differ in `latest` never share a lane.
        peer.ask("subscribe", topic=topic, latest=f"field{topic}")
    peer.settle()
    redis.write(3, device="other", then=["XTRIM", "DeviceData", "MAXLEN", 1])
    told = sorted((int(message["topic"]), message["op"]) for message in peer.messages(900))
    assert told == [(topic, "gap") for topic in range(900)]


@pytest.mark.parametrize("piece", [1, 7, 8, 9, 1000])
def test_frames_may_be_cut_anywhere_after_an_idle_spell(memory, dial, piece):
    peer = dial(memory)
    peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    frames = [(0x01, b""), (0x89, b"hi"), (0x00, b'{"op":"sub'), (0x80, b'scribe","topic":7}')]
    sent = b"".join(bytes([first, 0x80 | len(text)]) + bytes(4) + text for first, text in frames)
    for _ in range(2):
        for start in range(0, len(sent), piece):
            peer.socket.sendall(sent[start : start + piece])
            memory.stats()
        assert peer.frame() == (PONG, b"hi")
        assert peer.message()["op"] == "subscribed"
