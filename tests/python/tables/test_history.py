import asyncio
import datetime
import os
import signal
import socket
import threading
import time

import fanhub
import pandas as pd
import pyarrow as pa
import pytest
from redis import RedisError
from support import history_threads, python, run_script, until

NOON = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)
NOON_MS = int(NOON.timestamp() * 1000)


def numbers(table):
    return table["Id"].to_pylist()


def fill(redis, count):
    """Many entries, quickly. Their Ids count from 0."""
    script = """for n = 0, ARGV[1] - 1 do
        redis.call('XADD', KEYS[1], '*', 'Id', n, 'DeviceId', n % 3) end"""
    redis.client.eval(script, 1, "DeviceData", count)


@pytest.fixture
def minutes(redis):
    """An entry for each of ten minutes from noon. Returns their ids."""
    return [
        redis.add({"Id": n, "DeviceId": ["a/1", "b"][n % 2]}, id=f"{NOON_MS + 60_000 * n}-0")
        for n in range(10)
    ]


@pytest.mark.needs_redis
def test_it_pages_through_everything_in_order_and_hangs_up(redis, connect):
    fill(redis, 30_000)
    hub = connect()
    before = redis.other_connections()
    table = hub.history()
    assert table.column_names == ["topic", "id", "time", "Id", "DeviceId"]
    assert numbers(table) == list(range(30_000))
    assert table["id"][-1].as_py().encode() == redis.client.xrevrange("DeviceData", count=1)[0][0]
    assert numbers(hub.history(1)) == list(range(1, 30_000, 3))
    until(lambda: redis.other_connections() == before)


@pytest.mark.needs_redis
def test_a_small_limit_reads_little(redis, connect):
    fill(redis, 20_000)
    assert numbers(connect().history(limit=10)) == list(range(10))
    assert redis.client.info("stats")["total_net_output_bytes"] < 100_000


def test_ranges(minutes, hub):
    three, six = (NOON + datetime.timedelta(minutes=n) for n in (3, 6))
    assert numbers(hub.history(since=three, until=six)) == [3, 4, 5]
    assert numbers(hub.history(since=six.isoformat())) == [6, 7, 8, 9]
    assert numbers(hub.history(since=minutes[3], until=minutes[6])) == [4, 5, 6]
    age = datetime.datetime.now(datetime.UTC) - six + datetime.timedelta(seconds=50)
    assert numbers(hub.history(since=age)) == [6, 7, 8, 9]
    assert numbers(hub.history(since=NOON - datetime.timedelta(days=9), limit=2)) == [0, 1]
    assert numbers(hub.history(fanhub.Prefix("a/"), limit=3)) == [0, 2, 4]
    assert numbers(hub.history(until="1h")) == list(range(10))
    for empty in ({"since": "1h"}, {"limit": 0}, {"since": six, "until": three}, {"topics": "c"}):
        assert numbers(hub.history(**empty)) == []
        assert len(hub.history(**empty)) == 0


def test_a_position_joins_history_to_a_subscription(redis, hub):
    before = redis.write(5)
    until(lambda: hub.stats()["entries"] == 5)
    live = hub.subscribe(7)
    position = live.position
    after = redis.write(5)
    assert numbers(hub.history(7, until=position)) == before
    assert numbers(hub.history(7, since=position)) == after


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"since": datetime.datetime(2024, 1, 1)}, ValueError, "since is a datetime with no time"),
        ({"since": "2024-01-01 12:00"}, ValueError, "local time or UTC"),
        ({"until": datetime.datetime(2024, 1, 1)}, ValueError, "until is a datetime with no time"),
        ({"until": "soon"}, ValueError, 'until="soon"'),
        ({"until": 1.5}, TypeError, "until must be"),
        ({"since": pd.NaT}, ValueError, "since is NaT"),
        ({"since": pa.scalar(None)}, ValueError, "since is null"),
        ({"since": "1M"}, ValueError, 'since="1M"'),
        ({"limit": -1}, ValueError, "limit must be at least 0"),
        ({"topics": []}, ValueError, "no topics"),
    ],
)
def test_bad_arguments(options, error, cause):
    hub = fanhub.Hub("redis://127.0.0.1:1")
    for call in (hub.history, hub.history_batches):
        with pytest.raises(error, match=cause) as raised:
            call(**options)
        assert isinstance(raised.value, fanhub.Error)


@pytest.mark.needs_redis
def test_trimming_into_the_range_is_a_warning_that_names_the_oldest_time(redis, minutes, hub):
    redis.client.xtrim("DeviceData", 6, approximate=False)
    with pytest.warns(fanhub.TableWarning, match="trimmed.* from 2024-05-01 12:04:00 UTC"):
        assert numbers(hub.history(since=NOON)) == [4, 5, 6, 7, 8, 9]
    redis.client.xdel("DeviceData", minutes[8])
    assert numbers(hub.history()) == [4, 5, 6, 7, 9]
    assert numbers(hub.history(since=minutes[4])) == [5, 6, 7, 9]


@pytest.mark.needs_redis
@pytest.mark.parametrize(
    ("command", "cause"),
    [(["XTRIM", "DeviceData", "MAXLEN", 5], "were trimmed"), (["FLUSHALL"], "flushed")],
)
def test_losses_that_overtake_it_are_noticed(redis, hub, command, cause):
    fill(redis, 40_000)
    batches = hub.history_batches(rows=10)
    seen = numbers(next(batches))
    redis.client.execute_command(*command)
    with pytest.warns(fanhub.TableWarning, match=f"changed while it was read.*{cause}"):
        seen += numbers(pa.concat_tables(batches))
    left = list(range(39_995, 40_000)) if command[0] == "XTRIM" else []
    assert seen == [*range(len(seen) - len(left)), *left]
    assert len(seen) < 40_000


@pytest.mark.needs_redis
def test_trimming_behind_it_and_writing_ahead_of_it_change_nothing(redis, hub):
    fill(redis, 25_000)
    batches = hub.history_batches(rows=1000)
    first = next(batches)
    redis.write(5, then=["XTRIM", "DeviceData", "MINID", first["id"][-1].as_py()])
    tables = [first, *batches]
    assert list(map(len, tables)) == [1000] * 25
    assert numbers(pa.concat_tables(tables)) == list(range(25_000))


@pytest.mark.needs_redis
def test_it_rides_out_a_restart(redis, hub):
    fill(redis, 40_000)
    batches = hub.history_batches(rows=1000)
    first = next(batches)
    redis.stop(save=True)
    redis.start()
    assert numbers(pa.concat_tables([first, *batches])) == list(range(40_000))


@pytest.mark.needs_redis
def test_batches_wait_for_their_reader_and_end_with_it(redis, connect):
    fill(redis, 100_000)
    hub = connect()
    batches = hub.history_batches(rows=100)
    next(batches)
    for _ in range(20):
        next(batches)
    # The whole stream is over 6 MB.
    assert redis.client.info("stats")["total_net_output_bytes"] < 3_000_000
    assert history_threads() == 1
    del batches
    until(lambda: history_threads() == 0)
    batches = hub.history_batches(rows=100)
    next(batches)
    hub.close()
    with pytest.raises(fanhub.ClosedError):
        next(batches)
    until(lambda: history_threads() == redis.other_connections() == 0)


@pytest.mark.needs_redis
def test_several_streams_merge_by_id(redis, connect):
    streams = ["A", "B", "B", "B", "C"]
    with redis.client.pipeline() as pipe:
        for n in range(3000):
            key = streams[n % 5] if n < 2000 else "A"
            pipe.xadd(key, {"Id": n, "DeviceId": n % 2, "stream": "own"}, id=f"{n + 1}-0")
        pipe.execute()
    hub = connect(stream=["A", "B", "C"])
    table = hub.history()
    assert numbers(table) == list(range(3000))
    assert table["stream"].to_pylist()[:5] == streams
    assert table["stream_"].unique().to_pylist() == ["own"]
    assert numbers(hub.history(1, limit=4)) == [1, 3, 5, 7]
    assert hub.topics()["count"].to_pylist() == [1500, 1500]


def test_large_entries(redis, hub):
    written = redis.write(12, size=4 << 20)
    table = hub.history()
    assert (numbers(table), len(table["Value_text"][11].as_py())) == (written, 4 << 20)


@pytest.mark.needs_redis
def test_it_needs_only_to_read(redis, connect):
    written = redis.write(300)
    redis.client.execute_command("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+@read")
    hub = connect(f"redis://reader:secret@127.0.0.1:{redis.port}")
    assert numbers(hub.history()) == written
    assert hub.topics()["count"].to_pylist() == [300]
    redis.client.execute_command("ACL", "SETUSER", "reader", "-xread")
    with pytest.raises(fanhub.AccessError):
        hub.history()


def test_a_newcomers_mistakes_are_named(redis, hub):
    for call in (hub.history, hub.topics):
        with pytest.warns(fanhub.TableWarning, match='"DeviceData" (does not exist|is absent)'):
            assert len(call()) == 0
    redis.add({"sensor": 1, "Value": 2})
    for call in (hub.history, hub.topics):
        with pytest.warns(fanhub.TableWarning, match='1 entry was rejected.*topic_field.*"sensor"'):
            assert len(call()) == 0


def test_an_empty_result_has_usable_columns(redis, hub):
    redis.add({"DeviceId": 1, "Name": "t", "Value": 1.5, "count": 1})
    redis.add({"DeviceId": 2, "Name": "t", "Value": 2, "note": "x"})
    for empty in (hub.history(1, until=NOON), hub.history(1, limit=0)):
        assert (len(empty), empty.schema) == (0, hub.history(1).schema)
    assert (len(hub.history(3)), hub.history(3).schema.field("Value").type) == (0, pa.float64())
    assert hub.history(3).to_pandas().groupby(["topic", "Name"])["Value"].mean().empty
    assert hub.topics(3).column_names[:4] == ["topic", "Name", "count", "time"]


def test_since_as_people_write_it(redis, hub):
    now = int(time.time() * 1000)
    for number, minutes in enumerate([10_000, 1000, 80, 50]):
        redis.add({"DeviceId": 7, "Id": number}, id=f"{now - 60_000 * minutes}-0")
    ages = {"1w": 4, "1D": 3, "2 hours": 2, "90min": 2, "1H": 1, "500ms": 0}
    assert {age: len(hub.history(since=age)) for age in ages} == ages
    table = hub.history()
    assert numbers(hub.history(since=table["id"][0], until=table["time"][-1])) == [1, 2]


@pytest.mark.needs_redis
def test_batches_of_sparse_fields_are_bounded(redis, hub):
    script = """for n = 0, 19999 do
        redis.call('XADD', KEYS[1], '*', 'DeviceId', 7, 'field' .. n % 1999, 1) end"""
    redis.client.eval(script, 1, "DeviceData")
    sizes = [(len(table), table.nbytes) for table in hub.history_batches()]
    assert sum(rows for rows, _ in sizes) == 20_000
    assert max(size for _, size in sizes) < 270 * 2**20


def test_topics_by_a_field_that_is_named_like_a_column(redis, hub):
    for name in "ba":
        redis.add({"DeviceId": 7, "id": name})
    assert hub.topics(by="id").select([1]).to_pydict() == {"id_": ["a", "b"]}


def test_topics(redis, connect):
    hub = connect(time_format="s")
    readings = [(10, "t", 1), (2, "t", 2), (2, "h", 3), (2, "t", 4.5)]
    for second, (device, name, value) in enumerate(readings):
        redis.add(
            {"DeviceId": device, "Name": name, "Value": value, "Timestamp": second, "count": 9}
        )
    table = hub.topics()
    assert table.column_names[:4] == ["topic", "Name", "count", "time"]
    assert table.select(["topic", "Name", "count", "Value", "count_"]).to_pydict() == {
        "topic": ["2", "2", "10"],
        "Name": ["h", "t", "t"],
        "count": [1, 2, 1],
        "Value": [3, 4.5, 1],
        "count_": [9, 9, 9],
    }
    assert table["time"].cast("int64").to_pylist() == [2 * 10**9, 3 * 10**9, 0]
    assert hub.topics(by=None)["count"].to_pylist() == [3, 1]
    assert hub.topics(entries=2)["count"].to_pylist() == [1, 1]
    assert hub.topics(10)["topic"].to_pylist() == ["10"]
    assert len(hub.history(table["topic"])) == 4


def test_the_async_twins(redis, hub):
    written = redis.write(250)

    async def read():
        batches = [batch async for batch in hub.history_batches_async(rows=100)]
        assert list(map(len, batches)) == [100, 100, 50]
        assert (await hub.topics_async())["count"].to_pylist() == [250]
        return await hub.history_async(7)

    assert numbers(asyncio.run(read())) == written


@pytest.mark.needs_redis
def test_cancelling_ends_the_reader(redis, hub):
    redis.write(1)
    redis.client.client_pause(60_000, all=True)

    async def cancel():
        task = asyncio.create_task(hub.history_async())
        while not history_threads():
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    until(lambda: history_threads() == 0)


@pytest.mark.needs_redis
@pytest.mark.unsanitized
@pytest.mark.parametrize("read", ["history", "topics"])
def test_a_long_one_shows_a_bar_and_ctrl_c_stops_it(redis, spawn, read):
    redis.write(1)
    source = """
        import sys, fanhub, redis
        hub = fanhub.connect(sys.argv[1])
        redis.from_url(sys.argv[1]).client_pause(60_000)
        sys.stderr.isatty = lambda: True
        try:
            getattr(hub, sys.argv[2])()
        except KeyboardInterrupt:
            print("interrupted")
    """
    process = spawn(python(source, redis.url, read))
    assert f"{read}:   0%" in process.stderr.read(20)
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"


def test_progress_can_be_asked_for(redis, hub, capsys):
    redis.write(5)
    hub.history()
    assert capsys.readouterr().err == ""
    hub.history(progress=True)
    assert "history:" in capsys.readouterr().err


def test_without_the_extras_the_error_names_them():
    source = """
        import sys
        sys.modules.update(pyarrow=None, anywidget=None)
        import fanhub
        hub = fanhub.Hub("memory://")
        events = hub.subscribe(7)
        hub.publish(7, {"Id": 1})
        for call in (hub.history, hub.topics, lambda: hub.replay([]), events.table, hub.live):
            try:
                call()
            except ImportError as error:
                print(str(error).rpartition(" ")[2])
        print(events.get(20)["Id"], sorted({"pandas", "plotly", "tqdm"} & set(sys.modules)))
    """
    expected = ["'fanhub[tables]'"] * 4 + ["'fanhub[notebook]'", "1 []"]
    assert run_script(source).splitlines() == expected


@pytest.mark.needs_redis
@pytest.mark.parametrize("read", ["history", "topics"])
@pytest.mark.parametrize("started", [True, False])
def test_it_rides_out_a_busy_script(redis, cleanup, read, started):
    redis.write(100)
    hub = fanhub.Hub(redis.url)
    cleanup.callback(hub.close)
    if started:
        hub.start()
    redis.client.config_set("lua-time-limit", 10)
    script = cleanup.enter_context(socket.create_connection(("127.0.0.1", redis.port)))
    script.sendall(b'EVAL "while true do end" 0\r\n')
    until(lambda: refuses(redis))
    killer = threading.Timer(0.5, redis.client.script_kill)
    killer.start()
    assert len(getattr(hub, read)()) == (100 if read == "history" else 1)
    killer.join()


def refuses(redis):
    try:
        redis.client.xlen("DeviceData")
    except RedisError:
        return True
    return False


@pytest.mark.needs_redis
def test_it_rides_out_loading(start_redis, connect):
    redis = start_redis("--enable-debug-command", "yes")
    hub = connect(redis.url)
    redis.write(100)
    for number in range(50):
        redis.client.set(number, os.urandom(2000))
    redis.client.config_set("key-load-delay", 20_000)
    redis.client.config_set("loading-process-events-interval-bytes", 1024)
    with socket.create_connection(("127.0.0.1", redis.port)) as reload:
        reload.sendall(b"DEBUG RELOAD\r\n")
        until(lambda: refuses(redis))
        assert len(hub.history()) == 100


@pytest.mark.needs_redis
def test_deletions_after_a_position_are_a_warning(redis, hub):
    position = hub.subscribe(7).position
    entry_ids = [redis.add({"DeviceId": 7, "Id": number}) for number in range(3)]
    redis.client.xdel("DeviceData", entry_ids[1])
    with pytest.warns(fanhub.TableWarning, match="deleted"):
        assert hub.history(since=position)["Id"].to_pylist() == [0, 2]
