"""A stream for each device."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time

import fanhub
import pytest
from support import PATIENCE, ids, python, take, until
from support.client import get
from support.memory_server import MemoryServer
from support.topologies import Cluster

SENSORS = fanhub.Prefix("sensor:")


@pytest.fixture
def sensors(connect):
    return lambda **options: connect(**{"stream": SENSORS, "topic_field": None} | options)


def fill(client, streams, rounds=1, first=0):
    """Adds to each of so many streams. Returns the records' numbers."""
    with client.pipeline(transaction=False) as pipe:
        for number in range(first, first + streams * rounds):
            pipe.xadd(f"sensor:{number % streams}", {"Id": number, "DeviceId": number % streams})
        pipe.execute()
    return list(range(first, first + streams * rounds))


def calls(redis, command):
    return redis.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def await_streams(hub, count):
    until(lambda: hub.stats()["streams"] == count)


@pytest.mark.parametrize("streams", [3, 5000])
def test_old_streams_are_read_from_now_and_new_ones_from_their_start(redis, sensors, streams):
    fill(redis.client, streams)
    hub = sensors()
    events = hub.subscribe(fanhub.ALL)
    written = fill(redis.client, streams + 2, rounds=3, first=10**6)
    got = take(events, len(written))
    assert sorted(ids(got)) == written
    for topic in ("sensor:0", f"sensor:{streams + 1}"):
        own = [event["Id"] for event in got if event.topic == event.stream == topic]
        assert (own, len(own)) == (sorted(own), 3)
    assert hub.stats() | {"streams": streams + 2, "gaps": 0, "error": None} == hub.stats()
    assert redis.other_connections() == 2
    assert calls(redis, "keys") == 0


def test_other_types_other_keys_and_dead_letters_are_passed_over(redis, connect):
    hub = connect(stream=fanhub.Prefix("s[1]*:"), topic_field=None)
    events = hub.subscribe(fanhub.ALL)
    redis.client.set("s[1]*:text", 1)
    redis.add({"Id": -1}, "s1x:7")
    redis.add({"Id": -2, "fanhub:dead": "{}"}, "s[1]*:7:dead:billing")
    redis.add({"Id": 1}, "s[1]*:7")
    redis.add({"Id": 2}, "s[1]*:7:dead:zone")
    assert sorted(ids(take(events, 2))) == [1, 2]
    assert hub.stats()["streams"] == 2
    assert hub.history()["Id"].to_pylist() == [1, 2]
    for read in (hub.history, hub.topics):
        with pytest.warns(fanhub.TableWarning, match="does not exist"):
            assert read(["s[1]*:7", "s[1]*:text"])["Id"].to_pylist() == [1]


@pytest.mark.parametrize("streams", [2, 200])
@pytest.mark.parametrize("ending", ["expires", "becomes text", "is replaced"])
def test_a_stream_that_ends_when_all_is_read_is_no_gap(redis, sensors, streams, ending):
    fill(redis.client, streams)
    hub = sensors()
    events = hub.subscribe(fanhub.ALL)
    redis.add({"Id": 1}, "sensor:1")
    assert ids(take(events, 1)) == [1]
    position = events.position
    if ending == "is replaced":
        redis.client.pipeline().delete("sensor:1").xadd("sensor:1", {"Id": 2}).execute()
    else:
        redis.client.pexpire("sensor:1", 1) if ending == "expires" else redis.client.set(
            "sensor:1", 1
        )
        await_streams(hub, streams - 1)
        assert events.position.count("_") == streams - 1
        redis.client.delete("sensor:1")
        redis.add({"Id": 2}, "sensor:1")
    assert ids(take(events, 1)) == [2]
    assert ids(take(hub.subscribe(fanhub.ALL, since=position), 1)) == [2]
    assert (hub.stats()["gaps"], hub.stats()["error"]) == (0, None)


def test_a_stream_that_ends_unread_is_a_gap_for_its_readers_alone(redis, sensors):
    fill(redis.client, 3)
    hub = sensors()
    position = hub.subscribe(fanhub.ALL).position
    live = hub.subscribe(fanhub.ALL)
    redis.add({"Id": 1}, "sensor:1")
    take(live, 1)
    redis.client.delete("sensor:1")
    await_streams(hub, 2)
    redis.add({"Id": 2}, "sensor:2")
    for reader, told in ((hub, ("reset", "sensor:1")), (sensors(), ("unsure", None))):
        events = reader.subscribe(fanhub.ALL, since=position)
        with pytest.raises(fanhub.Gap) as gap:
            events.get(PATIENCE)
        assert (gap.value.reason, gap.value.stream) == told
        assert ids(take(events, 1)) == [2]
        assert ids(take(reader.subscribe("sensor:2", since=position), 1)) == [2]
    with pytest.warns(fanhub.TableWarning, match="1 of the streams in since have gone"):
        assert hub.history(since=position)["Id"].to_pylist() == [2]


def test_a_stream_that_comes_and_goes_while_a_reader_is_away_is_a_gap(redis, sensors):
    hub = sensors(group="g")
    with pytest.raises(ValueError, match="away"), hub.subscribe(fanhub.ALL, name="all") as events:
        raise ValueError("away")
    redis.add({"Id": 1}, "sensor:1")
    until(lambda: hub.stats()["entries"])
    redis.client.delete("sensor:1")
    await_streams(hub, 0)
    for options in ({"since": events.position}, {"since": "1h"}, {"name": "all"}):
        events = hub.subscribe(fanhub.ALL, **options)
        with pytest.raises(fanhub.Gap, match="sensor:1"):
            events.get(PATIENCE)
        with pytest.raises(TimeoutError):
            hub.subscribe(fanhub.ALL, since=events.position).get(0)


def test_a_stream_that_ends_during_an_outage_is_a_gap(redis, relay, connect):
    fill(redis.client, 2)
    hub = connect(f"{relay.url}?timeout=2", stream=SENSORS, topic_field=None)
    events = hub.subscribe(fanhub.ALL)
    relay.silence()
    redis.add({"Id": 1}, "sensor:1")
    redis.client.delete("sensor:1")
    with pytest.raises(fanhub.Gap, match="sensor:1"):
        events.get(PATIENCE)


def test_a_new_stream_that_was_trimmed_before_it_was_found_is_a_gap(redis, sensors):
    events = sensors().subscribe(fanhub.ALL)
    redis.write(5, stream="sensor:1", then=("XTRIM", "sensor:1", "MAXLEN", 2))
    with pytest.raises(fanhub.Gap, match="trimmed"):
        events.get(PATIENCE)
    assert ids(take(events, 2)) == [3, 4]


def test_a_position_is_valid_in_a_process_that_has_yet_to_find_its_stream(redis, sensors):
    late = sensors()
    redis.write(3, stream="sensor:1")
    events = sensors().subscribe(fanhub.ALL, since="0")
    take(events, 2)
    assert ids(take(late.subscribe(fanhub.ALL, since=events.position), 1)) == [2]


def test_a_subscriber_pays_only_for_its_own_streams(redis, sensors):
    fill(redis.client, 300, rounds=2)
    hub = sensors()
    with redis.client.monitor() as monitor:
        events = hub.subscribe("sensor:7", since="0")
        assert ids(take(events, 2)) == hub.history("sensor:7")["Id"].to_pylist() == [7, 307]
        redis.client.echo("end")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO end")
        from_start = {command.split()[-2] for command in commands if command.endswith(" 0-0")}
    assert from_start == {"sensor:7"}
    assert events.position.count("_") == 1


@pytest.mark.parametrize("topic_field", [None, "DeviceId"])
def test_tables_merge_the_streams_by_id(redis, sensors, topic_field):
    with redis.client.pipeline(transaction=False) as pipe:
        for number in range(30_000):
            device = number * number % 997 if number % 3 else 0
            pipe.xadd(f"sensor:{device}", {"Id": number, "DeviceId": device}, id=number + 1)
        pipe.execute()
    hub = sensors(topic_field=topic_field, retain=True)
    table = hub.history()
    assert table["Id"].to_pylist() == list(range(30_000))
    assert ("stream" in table.column_names) == bool(topic_field)
    assert hub.history(limit=5)["Id"].to_pylist() == [0, 1, 2, 3, 4]
    topics = hub.topics()
    assert (len(topics), sum(topics["count"].to_pylist())) == (499, 30_000)
    assert len(hub.subscribe(fanhub.ALL, since="0").table(timeout=PATIENCE)) == 30_000
    assert (
        len({event.topic for event in take(hub.subscribe(fanhub.ALL, snapshot=True), 499)}) == 499
    )


def test_publishing_needs_a_stream_unless_the_topic_is_one(redis, sensors):
    hub = sensors(maxlen=10)
    hub.publish_many(({"Id": number} for number in range(1000)), stream="sensor:1")
    hub.publish("sensor:2", {"Id": 1})
    assert redis.client.xlen("sensor:1") < 200
    assert redis.client.xlen("sensor:2") == 1
    with pytest.raises(fanhub.InvalidValueError, match="say which stream"):
        sensors(topic_field="DeviceId").publish(7, {"Id": 1})


def test_more_streams_than_the_limit_are_refused(redis, sensors):
    fill(redis.client, 10_000)
    hub = sensors()
    redis.add({"Id": 1}, "sensor:more")
    assert "more than 10000 streams" in until(lambda: hub.stats()["error"])
    for call in (sensors, hub.history):
        with pytest.raises(
            fanhub.InvalidValueError, match='more than 10000 streams start with "sensor:"'
        ):
            call()
    with pytest.raises(fanhub.InvalidValueError, match="at most 10,000 streams"):
        fanhub.Hub(redis.url, stream=map(str, range(10_001)))
    with pytest.raises(fanhub.InvalidTypeError, match="one Prefix by itself"):
        fanhub.Hub(redis.url, stream=[SENSORS, "more"])


def test_a_key_with_a_star_gets_a_hint(redis, connect, caplog):
    fill(redis.client, 2)
    hub = connect(stream="sensor:*")
    until(lambda: 'fanhub.Prefix("sensor:")' in caplog.text)
    with pytest.warns(fanhub.TableWarning, match="--stream-prefix"):
        hub.history()


@pytest.mark.parametrize(
    ("key", "prefix"), [("truck:{}", "truck:"), ("fleet/T-{}/data", "fleet/T-"), ("m{}", "m")]
)
@pytest.mark.parametrize("devices_in_each", [1, 4])
def test_inspect_gives_one_call_for_a_fleet(redis, connect, key, prefix, devices_in_each):
    for number in range(120):
        record = {"truck_id": f"T{number % (5 * devices_in_each)}", "engine": {"rpm": 900 + number}}
        redis.add({"body": json.dumps(record)}, key.format(number % 5))
    found = fanhub.inspect(redis.url)
    assert (len(found), len(found.summary), found[f"{prefix}*"].length) == (5, 1, 120)
    assert f"stream=fanhub.Prefix({prefix!r})" in repr(found)
    assert fanhub.inspect(redis.url, fanhub.Prefix(prefix)).options == found.options
    topics = set(connect(**found.options).history()["topic"].to_pylist())
    assert topics == (
        {f"T{n}" for n in range(20)} if devices_in_each > 1 else {key.format(n) for n in range(5)}
    )


def test_a_first_window_waits_for_streams_that_are_yet_to_be_found(redis, sensors):
    fill(redis.client, 1)
    hub = sensors()
    redis.add({"Id": 1}, "sensor:new")
    assert hub.subscribe("sensor:new", since="5m").window("5m")["Id"].to_pylist() == [1]


def test_a_topic_without_the_prefix_is_named(redis, sensors):
    hub = sensors()
    fill(redis.client, 1)
    with pytest.raises(fanhub.InvalidValueError, match='"7" does not start with "sensor:"'):
        hub.publish(7, {"Id": 1})
    with pytest.warns(fanhub.TableWarning, match='"7" is not read'):
        hub.history(7)


def test_a_user_who_may_not_scan_is_told(redis, connect):
    redis.client.execute_command("ACL", "SETUSER", "u", "on", ">p", "~*", "+@all", "-scan")
    with pytest.raises(fanhub.AccessError, match=r"(?i)scan"):
        connect(redis.url.replace("//", "//u:p@"), stream=SENSORS)


def test_the_command_line_takes_a_prefix(redis):
    fill(redis.client, 2)
    command = [
        sys.executable,
        "-m",
        "fanhub",
        "tail",
        "--redis",
        redis.url,
        "--since",
        "0",
        "-n",
        "2",
    ]
    printed = subprocess.check_output([*command, "--stream-prefix", "sensor:"], timeout=60)
    assert sorted(ids(map(json.loads, printed.splitlines()))) == [0, 1]


@pytest.mark.parametrize("listed", [False, True])
def test_many_streams_on_a_cluster_take_few_connections(cleanup, tmp_path_factory, listed):
    cluster = Cluster(cleanup, lambda: tmp_path_factory.mktemp("node"))
    keys = [f"sensor:{number}" for number in range(300)]
    for key in keys[:200]:
        cluster.holder(key).add({"Id": -1}, key)
    hub = fanhub.Hub(cluster.url, stream=keys if listed else SENSORS, topic_field=None)
    events, consumed = cleanup.enter_context(hub).subscribe(fanhub.ALL), []
    hub.consume(consumed.append, group="g")
    for number, key in enumerate(keys):
        hub.publish(key, {"Id": number})
    assert sorted(ids(take(events, 300))) == list(range(300))
    cluster.move("sensor:7")
    hub.publish("sensor:7", {"Id": 300})
    assert ids(take(events, 1)) == [300]
    until(lambda: len(consumed) == 301)
    assert len(hub.history()) == 501
    assert cluster.holder("sensor:7").other_connections() < 10


def test_in_memory(cleanup):
    server = MemoryServer()
    cleanup.callback(server.stop)
    server.write(2, stream="sensor:1")
    hub = cleanup.enter_context(fanhub.Hub(server.url, stream=SENSORS, topic_field=None))
    events = hub.subscribe(fanhub.ALL, since="0")
    server.write(1, stream="other")
    server.write(1, stream="sensor:2")
    assert sorted(ids(take(events, 3))) == sorted(hub.history()["Id"].to_pylist()) == [0, 1, 3]


# Sockets


@pytest.mark.parametrize("streams", [16, 17, 5000])
def test_a_socket_resumes_exactly(redis, sensors, client, streams):
    fill(redis.client, streams)
    port = sensors(topic_field="DeviceId").listen(port=0).port
    first = client(port, "/ws")
    first.ask("subscribe", topics=[0, 1, 2])
    answers = first.messages(3)
    assert [answer["pos"] is None for answer in answers] == [False, streams > 16, streams > 16]
    position = answers[0]["pos"]
    written = fill(redis.client, 3, rounds=4, first=30_000)
    got = []
    for event in first.messages(5):
        position = event["pos"] or position + event["mark"]
        got.append(event["data"]["Id"])
        assert len(json.dumps(event)) < (500 if streams == 16 else 140)
    second = client(sensors(topic_field="DeviceId").listen(port=0).port, "/ws")
    second.ask("subscribe", topics=[0, 1, 2], since=position)
    assert [answer["op"] for answer in second.messages(3)] == ["subscribed"] * 3
    assert sorted(got + ids(second.events(7))) == written


def test_a_sockets_own_streams_keep_whole_positions(redis, sensors, client):
    fill(redis.client, 100)
    port = sensors().listen(port=0).port
    socket = client(port, "/ws")
    socket.subscribe(topic="sensor:1")
    socket.subscribe(topic="sensor:new")
    socket.settle()
    redis.add({"Id": 1}, "sensor:1")
    [event] = socket.messages(1)
    assert event["pos"].count("_") == 1
    redis.add({"Id": 2}, "sensor:new")
    assert socket.messages(1)[0]["pos"].count("_") == 2
    again = client(port, "/ws")
    again.subscribe(topics=["sensor:new"], since=event["pos"])
    assert again.events(1) == [{"Id": 2}]


def test_among_many_streams_a_replay_may_not_overlap_another_request(redis, sensors, client):
    fill(redis.client, 100)
    socket = client(sensors().listen(port=0).port, "/ws")
    position = socket.subscribe(prefix="sensor:")
    socket.ask("subscribe", prefix="s", since=position)
    assert "put both into one" in socket.message()["message"]
    socket.subscribe(prefix="s")
    written = fill(redis.client, 100)
    assert sorted(ids(socket.events(100))) == written
    assert socket.settle() == []


def test_server_sent_events_are_for_few_streams(redis, sensors, client):
    fill(redis.client, 16)
    port = sensors().listen(port=0).port
    everything, own = client(port, "/sse?prefix="), client(port, "/sse?topic=sensor:1")
    assert everything.status == own.status == 200
    redis.add({"Id": 1}, "sensor:more")
    until(lambda: not everything.server_sent())
    status, body = get(port, "/sse?prefix=")
    assert status == 400
    assert re.search("17 streams.*use /ws", body)
    assert client(port, "/sse?topic=sensor:1").status == 200


def test_sockets_that_are_behind_in_many_streams_are_held_to_the_budget(
    redis, sensors, client, caplog
):
    fill(redis.client, 5000, rounds=2)
    hub = sensors(max_buffered=16 << 20, max_buffer=1000)
    port = hub.listen(port=0).port
    redis.client.client_pause(2000)
    for socket in [client(port, "/ws", small_buffer=True) for _ in range(10)]:
        socket.ask("subscribe", prefix="", since="0")
    until(lambda: "behind in many streams" in caplog.text)
    until(lambda: 0 < hub.stats()["sockets"] <= 6)


# Groups


@pytest.mark.parametrize("streams", [2, 500])
def test_consumers_share_streams_that_come_and_go(redis, sensors, streams):
    fill(redis.client, streams)
    got, hubs = [], [sensors(), sensors()]
    workers = [hub.consume(got.append, group="g") for hub in hubs]
    written = fill(redis.client, streams + 2, rounds=5, first=10**6)
    until(lambda: sum(worker.stats()["acknowledged"] for worker in workers) == len(written))
    assert sorted(ids(got)) == written
    assert redis.other_connections() == 8

    # Only a hub whose live reader has reached the stream's end knows that nothing went with it.
    until(lambda: [hub.stats()["entries"] for hub in hubs] == [len(written)] * 2)
    redis.client.delete("sensor:1")
    until(lambda: [worker.stats()["active"] for worker in workers] == [streams + 1] * 2)
    assert not redis.client.exists("sensor:1")
    redis.add({"Id": -1}, "sensor:1")
    until(lambda: got[-1]["Id"] == -1)
    until(lambda: sum(worker.stats()["acknowledged"] for worker in workers) == len(written) + 1)
    assert [worker.stats()["gaps"] for worker in workers] == [0, 0]


def test_a_group_reads_the_streams_that_appeared_while_nobody_worked(redis, sensors):
    got = []
    with sensors() as hub:
        hub.consume(got.append, group="g")
    written = fill(redis.client, 3, rounds=2)
    sensors().consume(got.append, group="g")
    until(lambda: len(got) == 6)
    assert sorted(ids(got)) == written


def test_a_pipe_writes_each_streams_newest_and_keeps_its_dead_letters_out(redis, sensors, cleanup):
    rows = {}
    queue = cleanup.enter_context(fanhub.DeferredQueue(rows.update, period=0.02))
    fill(redis.client, 100, rounds=50)
    hub = sensors()
    pipe = hub.pipe(queue, "DeviceId", group="g", since="0")
    redis.add({"Id": "no key"}, "sensor:1")
    until(lambda: pipe.stats()["dead"] == 1)
    redis.add({"Id": 7, "DeviceId": 100}, "sensor:100")
    until(lambda: pipe.stats()["acknowledged"] == 5002)
    assert {key: event["Id"] for key, event in rows.items()} == {100: 7} | {
        device: 4900 + device for device in range(100)
    }
    assert hub.stats()["streams"] == pipe.stats()["active"] == 101


def test_a_pipe_with_a_full_queue_still_takes_over_and_outlasts_the_streams(
    redis, sensors, cleanup
):
    # The short streams fill the queue while the long one is still being claimed.
    written = fill(redis.client, 40, rounds=2) + fill(redis.client, 1, rounds=15_000, first=80)
    for number in range(40):
        redis.client.xgroup_create(f"sensor:{number}", "g", "0")
        redis.client.xreadgroup("g", "pipe", {f"sensor:{number}": ">"})
    rows, released = {}, threading.Event()

    def write(batch):
        released.wait(PATIENCE)
        rows.update(batch)

    queue = cleanup.enter_context(fanhub.DeferredQueue(write, period=0.02, max_entities=10))
    hub = sensors()
    pipe = hub.pipe(queue, "Id", group="g")
    until(lambda: queue.stats()["count"] == len(written), PATIENCE / 2)
    redis.client.delete(*(f"sensor:{number}" for number in range(40)))
    await_streams(hub, 0)
    released.set()
    until(lambda: not pipe.stats()["active"])
    assert sorted(rows) == written


def leave_pending(redis):
    """As if a pipe had died with many pages in hand. A relay can stop the last at "unheard"."""
    redis.write(15_000, stream="sensor:0")
    redis.add({"Id": "unheard unheard"}, "sensor:0")
    redis.write(1, stream="sensor:0")
    redis.client.xgroup_create("sensor:0", "g", "0")
    redis.client.xreadgroup("g", "pipe", {"sensor:0": ">"})


@pytest.mark.parametrize("case", ["found", "listed", "made again"])
def test_a_takeover_that_the_streams_end_cuts_short_writes_no_old_value(
    redis, relay, sensors, cleanup, case
):
    # The former holder may have written the newest value.
    leave_pending(redis)
    rows = []
    queue = cleanup.enter_context(
        fanhub.DeferredQueue(lambda batch: rows.extend(batch.values()), period=0.02)
    )
    hub = sensors(url=relay.url, stream=SENSORS if case == "found" else "sensor:0")
    relay.silence_at(b"unheard")
    pipe = hub.pipe(queue, "topic", group="g")
    until(lambda: pipe.stats()["pending"] > 0)
    redis.client.delete("sensor:0")
    if case == "found":
        await_streams(hub, 0)
    elif case == "made again":
        redis.client.xgroup_create("sensor:0", "g", "0", mkstream=True)
    relay.cut()
    until(lambda: pipe.stats()["gaps"] > 0)
    queue.flush()
    assert rows == []
    written = redis.write(1, stream="sensor:0")
    assert ids(until(lambda: rows)) == written


def test_a_takeover_that_loses_only_its_group_writes_every_key(redis, relay, sensors, cleanup):
    leave_pending(redis)
    rows = {}
    queue = cleanup.enter_context(fanhub.DeferredQueue(rows.update, period=0.02))
    relay.silence_at(b"unheard")
    pipe = sensors(url=relay.url, stream="sensor:0").pipe(queue, "Id", group="g")
    until(lambda: pipe.stats()["pending"] > 0)
    redis.client.xgroup_destroy("sensor:0", "g")
    relay.cut()
    until(lambda: len(rows) == 15_002)
    assert pipe.stats()["gaps"] == 1


def test_entries_that_never_fitted_are_dead_letters_once_their_stream_ends(redis, sensors):
    worker = sensors(topic_field="DeviceId").consume(print, group="g")
    redis.add({"Id": 1}, "sensor:1")
    until(lambda: worker.stats()["error"])
    redis.client.delete("sensor:1")
    until(lambda: not worker.stats()["active"])
    assert worker.stats() | {"dead": 1, "pending": 0, "error": None} == worker.stats()


def test_a_slow_consumer_serves_every_stream_in_turn(redis, sensors):
    fill(redis.client, 40, rounds=2000)
    topics = set()

    async def handle(events):
        topics.update(event.topic for event in events)
        await asyncio.sleep(len(events) * 0.001)

    worker = sensors().consume(handle, group="g", since="0", batch=True)
    until(lambda: len(topics) == 40)
    assert worker.stats()["acknowledged"] < 20_000


def test_looking_for_entries_to_claim_costs_no_stream_its_reads(redis, relay, sensors):
    fill(redis.client, 128)
    got = []
    sensors(url=relay.url).consume(got.append, group="g", claim_after=0.4)
    # A round of requests now takes longer than the 100 ms between two rounds of claims.
    relay.delay = 0.02
    written = fill(redis.client, 128, first=128)
    until(lambda: sorted(set(ids(got))) == written)


def test_a_slow_consumer_leaves_most_entries_to_others(redis, sensors):
    fill(redis.client, 40, rounds=100)
    for number in range(40):
        redis.client.xgroup_create(f"sensor:{number}", "g", "0")
    held = []

    def handle(event):
        with redis.client.pipeline() as pipe:
            for number in range(40):
                pipe.xpending(f"sensor:{number}", "g")
            held.append(sum(each["pending"] for each in pipe.execute()))
        time.sleep(0.01)

    worker = sensors().consume(handle, group="g")
    until(lambda: len(held) > 60)
    worker.close()
    # Its 200 ms are at most 20 entries, and each of 16 requests may add one. One such batch is
    # being acknowledged, one is being handled, and one waits.
    assert max(held) <= 3 * (20 + 16)


def test_a_stream_whose_entries_fail_holds_up_no_other(redis, sensors):
    got = []

    def handle(event):
        if event.topic == "sensor:bad":
            raise ValueError
        got.append(event)

    sensors().consume(handle, group="g")
    for _ in range(36):
        redis.write(1, stream="sensor:bad", size=4 << 20)
        written = redis.write(1, stream="sensor:good")
        until(lambda written=written: ids(got[-1:]) == written)


# Bookmarks


def test_a_bookmark_covers_streams_that_appear_at_any_time(redis, sensors):
    fill(redis.client, 200)
    with sensors(group="g") as hub:
        events = hub.subscribe(fanhub.ALL, name="all")
        written = fill(redis.client, 201, first=201_000)
        assert sorted(ids(take(events, 201))) == written
    written = fill(redis.client, 203, first=203_000)
    hub = sensors(group="g")
    events = hub.subscribe(fanhub.ALL, name="all")
    assert sorted(ids(take(events, 203))) == written
    # One that comes back within a run has no place in a stream that appeared meanwhile either.
    events.__exit__(ValueError, ValueError(), None)
    redis.add({"Id": -1}, "sensor:later")
    await_streams(hub, 204)
    events = hub.subscribe(fanhub.ALL, name="all")
    until(lambda: events.get(PATIENCE)["Id"] == -1)


def test_a_bookmark_leaves_nothing_of_a_stream_that_has_ended(redis, sensors):
    fill(redis.client, 3)
    gaps = []
    with sensors(group="g") as hub:
        hub.subscribe(fanhub.ALL, lambda event: None, name="all", on_gap=gaps.append)
        until(lambda: redis.client.exists("sensor:1:places:g"))
        redis.client.delete("sensor:1")
        until(lambda: not redis.client.keys("sensor:1*"))
    assert gaps == []
    # Nobody can know what this one had at its end.
    redis.client.delete("sensor:2")
    sensors(group="g").subscribe(fanhub.ALL, lambda event: None, name="all", on_gap=gaps.append)
    until(lambda: not redis.client.keys("sensor:2*"))
    assert [(gap.reason, gap.stream) for gap in gaps] == [("unsure", "sensor:2")]


def test_a_bookmark_survives_a_kill(redis, sensors, spawn):
    source = """
        import sys, fanhub
        sensors = fanhub.Prefix("sensor:")
        hub = fanhub.connect(sys.argv[1], stream=sensors, topic_field=None, group="g")
        hub.subscribe(fanhub.ALL, lambda event: None, name="all")
        print(flush=True)
        hub.run()
    """
    process = spawn(python(source, redis.url))
    process.stdout.readline()
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    written = fill(redis.client, 3, rounds=2)
    assert sorted(ids(take(sensors(group="g").subscribe(fanhub.ALL, name="all"), 6))) == written
