import concurrent.futures
import datetime
import threading

import fanhub
import pytest
from support import PATIENCE, ids, resident_mib, take, until

TRIM = ("XTRIM", "DeviceData", "MAXLEN")


def test_a_slow_subscriber_is_fed_from_redis_and_rejoins(redis, connect):
    hub = connect(max_buffer=10_000)
    slow, quick = hub.subscribe(7), hub.subscribe(7)
    written = []
    for _ in range(20):
        written += redis.write(500)
        assert ids(take(quick, 500)) == written[-500:]
    assert hub.stats()["catching_up"] == 1
    assert hub.stats()["buffered_bytes"] < 200_000
    assert ids(take(slow, 10_000)) == written
    stats = hub.stats()
    assert (stats["catching_up"], stats["gaps"], stats["buffered_bytes"]) == (0, 0, 0)


def test_readers_that_are_shed_while_they_wait_carry_on(redis, connect):
    hub = connect(max_buffered=16 << 20)
    subscriptions = [hub.subscribe([7, f"own {number}"]) for number in range(30)]
    with concurrent.futures.ThreadPoolExecutor(30) as threads:
        readers = [
            threads.submit(lambda s: [s.get(PATIENCE)["Id"] for _ in range(21)], s)
            for s in subscriptions
        ]
        written = redis.write(1) + redis.write(20, size=500_000)
        assert [reader.result() for reader in readers] == [written] * 30


def test_catching_up_with_a_stream_that_keeps_growing(redis, connect):
    written = redis.write(20_000)
    subscription = connect().subscribe(7, since="0")
    writer = threading.Thread(target=lambda: [written.extend(redis.write(50)) for _ in range(200)])
    writer.start()
    seen = ids(take(subscription, 30_000))
    writer.join()
    assert seen == written


def test_every_form_of_since(redis, connect):
    now = datetime.datetime.now(datetime.UTC)
    moments = [now - datetime.timedelta(hours=hours) for hours in (3, 2, 1)]
    entry_ids = [
        redis.add({"DeviceId": 7, "Id": number}, id=f"{int(moment.timestamp() * 1000)}-0")
        for number, moment in enumerate(moments)
    ]
    hub = connect()
    cases = [
        ("0", [0, 1, 2]),
        (entry_ids[0], [1, 2]),
        (entry_ids[1].encode(), [2]),
        (entry_ids[2], []),
        (moments[1], [1, 2]),
        (moments[1].astimezone(datetime.timezone(datetime.timedelta(hours=8))), [1, 2]),
        (datetime.datetime(1960, 1, 1, tzinfo=datetime.UTC), [0, 1, 2]),
        (datetime.timedelta(minutes=90), [2]),
        (datetime.timedelta(0), []),
        (moments[1].isoformat(), [1, 2]),
        ("150m", [1, 2]),
    ]
    subscriptions = [hub.subscribe(7, since=since) for since, _ in cases]
    redis.add({"DeviceId": 7, "Id": 3}, id=f"{int(now.timestamp() * 1000) + 600_000}-0")
    for subscription, (_, expected) in zip(subscriptions, cases, strict=True):
        assert ids(take(subscription, len(expected) + 1)) == [*expected, 3]


@pytest.mark.parametrize(
    ("since", "cause"),
    [
        (datetime.datetime(2027, 1, 1), "no time zone"),
        (-datetime.timedelta(hours=1), "negative"),
        ("2027-01-01", "no time zone"),
        ("yesterday", "not a position"),
        (3600, "must be a position"),
    ],
)
def test_a_bad_since_is_refused(hub, since, cause):
    with pytest.raises(fanhub.Error, match=cause):
        hub.subscribe(7, since=since)


def test_since_needs_the_same_stream(connect):
    position = connect(stream="other").subscribe(7).position
    with pytest.raises(ValueError, match="another stream"):
        connect().subscribe(7, since=position)


def test_a_position_resumes_exactly_on_another_hub(redis, connect):
    subscription = connect().subscribe(7)
    written = redis.write(1000)
    seen = []
    for count in (1, 300, 0, 699):
        seen += take(subscription, count)
        subscription.close()
        subscription = connect().subscribe(7, since=subscription.position)
    written += redis.write(1)
    assert ids(seen + take(subscription, 1)) == written


def test_a_handler_sees_its_own_position(redis, hub):
    positions = []
    subscription = hub.subscribe(7, lambda _: positions.append(subscription.position))
    written = redis.write(10)
    until(lambda: len(positions) == 10)
    assert ids(take(hub.subscribe(7, since=positions[3]), 6)) == written[4:]


def test_a_quiet_subscribers_position_moves_on(redis, hub):
    quiet = hub.subscribe(8)
    redis.write(100)
    until(lambda: hub.stats()["entries"] == 100)
    position = quiet.position
    redis.client.execute_command(*TRIM, 0)
    written = redis.write(1, device=8)
    assert ids(take(hub.subscribe(8, since=position), 1)) == written


def test_a_trim_that_overtakes_a_subscriber_is_one_gap(redis, connect):
    hub = connect(max_buffer=1)
    subscription = hub.subscribe(7)
    written = []
    for total in (10, 20, 30):
        written += redis.write(10)
        until(lambda total=total: hub.stats()["entries"] == total)
    redis.client.execute_command(*TRIM, 5)
    assert ids(take(subscription, 10)) == written[:10]
    with pytest.raises(fanhub.Gap, match="trimmed") as raised:
        take(subscription, 1)
    assert (raised.value.reason, raised.value.stream) == ("trimmed", "DeviceData")
    assert ids(take(subscription, 5)) == written[-5:]


def test_since_before_a_trim_is_a_gap_but_all_there_is_is_not(redis, connect):
    written = redis.write(10, then=(*TRIM, 3))
    hub = connect()
    gaps = []
    assert ids(take(hub.subscribe(7, since="0"), 3)) == written[-3:]
    assert ids(take(hub.subscribe(7, since="1h", on_gap=gaps.append), 3)) == written[-3:]
    assert [gap.reason for gap in gaps] == ["unsure"]


def test_a_deleted_entry_is_one_gap(redis, hub):
    position = hub.subscribe(7).position
    written = redis.write(1000)
    until(lambda: hub.stats()["entries"] == 1000)
    deleted = redis.client.xrange("DeviceData")[900][0]
    redis.client.xdel("DeviceData", deleted)
    gaps = []
    subscription = hub.subscribe(7, since=position, on_gap=gaps.append)
    assert ids(take(subscription, 999)) == written[:900] + written[901:]
    assert [(gap.reason, gap.until) for gap in gaps] == [("deleted", deleted.decode())]


def test_a_position_from_before_a_flush_is_a_gap(redis, connect):
    with fanhub.connect(redis.url) as first:
        subscription = first.subscribe(7)
        take(subscription, len(redis.write(5)))
    redis.client.flushall()
    redis.add({"DeviceId": 8}, id=f"{2**50}-0")
    written = redis.write(20)
    resumed = connect().subscribe(7, since=subscription.position)
    with pytest.raises(fanhub.Gap, match="flushed"):
        take(resumed, 1)
    assert ids(take(resumed, 20)) == written


def test_sockets_resume_with_since(redis, connect, client):
    first = redis.add({"DeviceId": 7, "Id": -1})
    written = redis.write(500)
    port = connect(max_replay=500).listen(port=0).port
    assert ids(client(port, f"/ws/data/7?since={first}").records(500)) == written
    ending = client(port, "/ws/data/7?since=0").ending()
    assert (ending.code, ending.reason) == (1013, "gap: too_far")
    assert client(port, "/ws/data/7?since=soon").status == 400


@pytest.mark.unsanitized
def test_one_stalled_socket_of_100_holds_up_nobody_and_then_gets_everything(redis, connect, client):
    hub = connect(max_buffer=1 << 20)
    port = hub.listen(port=0).port
    stalled = client(port, "/ws/data/7", small_buffer=True)
    others = [client(port, "/ws/data/7") for _ in range(99)]
    written, resident = [], []
    for _ in range(40):
        written += redis.write(10, size=20_000)
        for other in others:
            assert ids(other.records(10)) == written[-10:]
        assert hub.stats()["buffered_bytes"] < 2 << 20
        resident.append(resident_mib())
    assert resident[-1] - resident[10] < 4
    assert hub.stats()["catching_up"] == 1
    assert ids(stalled.records(400)) == written


@pytest.mark.parametrize("size", [1000, 900_000], ids=["shed", "dropped inside a record"])
def test_stalled_sockets_share_one_budget(redis, connect, client, size):
    hub = connect(max_buffered=16 << 20)
    port = hub.listen(port=0).port
    stalled = [client(port, f"/ws/data/{topic}", small_buffer=True) for topic in range(40)]
    healthy = hub.subscribe(fanhub.ALL, batch=True)
    written, seen = [], 0
    for _ in range(50):
        written += redis.write(1_000_000 // size, device=lambda number: number % 40, size=size)
        while seen < len(written):
            seen += len(healthy.get(PATIENCE))
        assert hub.stats()["buffered_bytes"] < 19 << 20
    if size == 1000:
        for topic in (0, 39):
            assert ids(stalled[topic].records(len(written) // 40)) == written[topic::40]
    else:
        assert stalled[0].ending().code == 1006
        assert hub.stats()["sockets"] > 10
