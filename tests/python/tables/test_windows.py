"""A subscription as tables and as a rolling window."""

import asyncio
import datetime
import threading
import time
import warnings

import fanhub
import pyarrow as pa
import pytest
from support import PATIENCE, until


def numbers(table):
    return table["Id"].to_pylist() if len(table) else []


def test_a_table_is_what_has_arrived(memory):
    events = memory.subscribe(7)
    assert (len(events.table()), events.table(0.01).column_names) == (0, ["topic", "id", "time"])
    for number in range(3):
        memory.dispatch(7, {"Id": number})
    assert events.get(0)["Id"] == 0
    assert events.table().to_pydict() == {
        "topic": ["7", "7"],
        "id": [None, None],
        "time": [None, None],
        "Id": [1, 2],
    }
    assert len(events.table()) == 0
    threading.Thread(target=memory.dispatch, args=(7, {"Id": 3})).start()
    assert numbers(events.table(None)) == [3]


def test_columns_only_ever_widen(memory):
    events = memory.subscribe(7)
    seen = []
    for record in (
        {"v": ""},
        {"v": 1},
        {"v": 1.5},
        {"v": 2},
        {"w": 0},
        {"v": "off"},
        {"v": "1.50"},
    ):
        memory.publish(7, record)
        with warnings.catch_warnings(action="ignore"):
            [value] = events.table()["v"]
        seen.append((str(value.type), value.as_py()))
    assert seen == [
        ("null", None),
        ("int64", 1),
        ("double", 1.5),
        ("double", 2),
        ("double", None),
        ("large_string", "off"),
        ("large_string", "1.50"),
    ]
    assert events.table().column_names[3:] == ["DeviceId", "v", "w"]


def test_it_waits_to_catch_up_and_its_position_follows(redis, connect):
    written = redis.write(6000, device=lambda number: 7 if number < 5000 else 8)
    hub = connect(max_buffer=20_000)
    events = hub.subscribe(7, since="0")
    assert numbers(events.table(PATIENCE)) == written[:5000]
    later = redis.write(3)
    assert numbers(hub.history(7, since=events.position)) == later


def test_a_cancelled_table_does_not_move_the_position(redis, connect, monkeypatch):
    redis.write(30_000, device=7)
    hub = connect()
    events = hub.subscribe(7, since="0")

    async def cancel_midway():
        filling = asyncio.ensure_future(events.table_async(PATIENCE))
        while not (events._builder and events._builder.rows()):
            await asyncio.sleep(0)
        assert filling.cancel()

    with monkeypatch.context() as patch:
        patch.setattr("fanhub._core.tables.reaches", lambda *_: False)  # It never catches up.
        asyncio.run(cancel_midway())
    assert len(hub.history(7, since=events.position)) == 30_000
    assert len(events.table(PATIENCE)) == 30_000
    assert len(hub.history(7, since=events.position)) == 0


@pytest.mark.needs_redis
def test_no_table_spans_a_gap(redis, hub):
    gaps = []
    events, excused = hub.subscribe(7), hub.subscribe(7, on_gap=gaps.append)
    before = redis.write(3)
    until(lambda: hub.stats()["entries"] == 3)
    after = redis.write(5, then=["XTRIM", "DeviceData", "MAXLEN", 2])[3:]
    until(lambda: hub.stats()["entries"] == 5)
    assert numbers(events.table()) == numbers(excused.table()) == before
    with pytest.raises(fanhub.Gap, match="trimmed"):
        events.table()
    assert numbers(events.table()) == numbers(excused.table()) == after
    assert [gap.reason for gap in gaps] == ["trimmed"]


def test_the_end(memory):
    events, rolling = memory.subscribe(7), memory.subscribe(7)
    with pytest.raises(fanhub.InvalidTypeError, match="has a handler"):
        memory.subscribe(7, id).table()
    memory.dispatch(7, {"Id": 1})
    memory.close()
    assert numbers(events.table()) == numbers(rolling.window(60)) == [1]
    for call in (events.table, lambda: rolling.window(60)):
        with pytest.raises(fanhub.ClosedError):
            call()


def test_a_window_rolls_by_each_topics_own_clock(memory):
    events = memory.subscribe(fanhub.ALL)
    span = datetime.timedelta(minutes=5)

    def send(topic, *minutes):
        for minute in minutes:
            memory.publish(topic, {"Id": minute, "Timestamp": 1_400_000_000 + 60 * minute})
        return numbers(events.window(span))

    assert send("a", 0, 1, 2) == [0, 1, 2]
    assert send("a") == [0, 1, 2]
    assert send("b", 1000) == [0, 1, 2, 1000]
    assert send("a", 6) == [1, 2, 1000, 6]
    assert send("a", 20, 19) == [1000, 20, 19]


def test_a_glitch_of_a_clock_does_not_empty_a_window(memory):
    events = memory.subscribe(7)
    for number, moment in enumerate([time.time(), time.time() + 10**7, 0.5 + time.time()]):
        memory.publish(7, {"Id": number, "Timestamp": moment})
    assert numbers(events.window("1h")) == [0, 1, 2]


def test_a_window_drains_when_its_topic_is_silent(memory):
    events = memory.subscribe(7)
    memory.publish(7, {"Id": 1})
    assert numbers(events.window("1h")) == [1]
    until(lambda: len(events.window(0.05)) == 0)


@pytest.mark.needs_redis
def test_a_window_starts_full_and_goes_by_arrival(redis, connect):
    now = int(time.time() * 1000)
    with redis.client.pipeline() as pipe:
        for minutes in range(2000, 0, -1):
            pipe.xadd(
                "DeviceData", {"DeviceId": 7, "Id": minutes}, id=f"{now - 60_000 * minutes}-0"
            )
        pipe.execute()
    events = connect().subscribe(7, since="0")
    assert numbers(events.window("3.9m")) == [3, 2, 1]


def test_a_window_is_bounded(memory):
    events = memory.subscribe(7)
    memory.publish_many({"DeviceId": 7, "Id": number} for number in range(1000))
    with pytest.warns(fanhub.TableWarning, match="max_rows=10"):
        assert numbers(events.window("1h", max_rows=10)) == list(range(990, 1000))


def write_past(redis, seconds_ago, size=1, stream="DeviceData"):
    now = int(time.time() * 1000)
    with redis.client.pipeline(transaction=False) as pipe:
        for ago in seconds_ago:
            record = {"DeviceId": 7, "Id": ago, "Value": "v" * size}
            pipe.xadd(stream, record, id=f"{now - 1000 * ago}-0")
        pipe.execute()


def play(hub, seconds, size, after_each):
    """Publishes a record for each second of a recording."""
    for first in range(seconds.start, seconds.stop, 50):
        for second in range(first, first + 50):
            hub.publish(7, {"Id": second, "Timestamp": 1_400_000_000 + second, "Value": "v" * size})
        after_each()


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.needs_redis
def test_each_span_of_what_since_brought_is_right(redis, connect, size):
    write_past(redis, range(1770, 0, -60), size)
    events = connect().subscribe(7, since="30m")
    assert [len(events.window(span)) for span in ("5m", "30m", "5m", "30m")] == [5, 30, 5, 30]


def test_a_short_span_or_few_rows_do_not_cut_a_later_window_short(memory):
    events = memory.subscribe(7)
    play(memory, range(1000), 1, lambda: events.window(9))
    with pytest.warns(fanhub.TableWarning, match="max_rows=3"):
        assert numbers(events.window(9, max_rows=3)) == [997, 998, 999]
    assert numbers(events.window("1h")) == list(range(1000))


def test_the_longest_span_is_kept_and_a_longer_one_warns(memory):
    events = memory.subscribe(7)
    events.window(600)
    play(memory, range(2000), 50_000, lambda: events.window(9))
    assert numbers(events.window(600)) == list(range(1399, 2000))
    assert numbers(events.window(800)) == list(range(1199, 2000))
    with pytest.warns(fanhub.TableWarning, match="it has dropped"):
        rest = numbers(events.window("1h"))
    assert 0 < rest[0] < 1199
    assert rest == list(range(rest[0], 2000))
    assert numbers(events.window(800)) == list(range(1199, 2000))


@pytest.mark.needs_redis
def test_one_streams_past_does_not_crowd_out_anothers_present(redis, connect):
    write_past(redis, [3, 2, 1], stream="a")
    write_past(redis, range(9000, 8000, -1), 50_000, stream="b")
    events = connect(stream=["a", "b"]).subscribe(7, since="0")
    assert numbers(events.window("5m", max_rows=10)) == [3, 2, 1]


def test_windows_that_are_built_at_once_each_have_their_span(memory):
    events = memory.subscribe(7)
    play(memory, range(100), 1, list)

    async def read():
        return await asyncio.gather(*(events.window_async(span) for span in range(1, 21)))

    assert [len(table) for table in asyncio.run(read())] == list(range(2, 22))


@pytest.mark.needs_redis
def test_a_window_warns_of_an_outage_while_it_lasts(redis, hub):
    events = hub.subscribe(7)
    written = redis.write(2)
    until(lambda: len(events.window("1h")) == 2)
    redis.stop(save=True)
    until(lambda: not hub.stats()["connected"])
    with pytest.warns(fanhub.TableWarning, match=f"not connected.*{redis.port}"):
        assert numbers(events.window("1h")) == written
    redis.start()
    until(lambda: hub.stats()["connected"])
    assert numbers(events.window("1h")) == written


@pytest.mark.needs_redis
def test_a_window_outlasts_a_gap_and_says_when_it_is_behind(redis, hub):
    events = hub.subscribe(7)
    before = redis.write(2)
    until(lambda: hub.stats()["entries"] == 2)
    after = redis.write(3, then=["XTRIM", "DeviceData", "MAXLEN", 1])[2:]
    until(lambda: hub.stats()["entries"] == 3)
    with pytest.raises(fanhub.Gap):
        events.window("1h")
    assert numbers(events.window("1h")) == before + after
    redis.client.client_pause(60_000)
    with pytest.warns(fanhub.TableWarning, match="still catching up"):
        hub.subscribe(7, since="0").window("1h", timeout=0.05)


@pytest.mark.parametrize("span", ["soon", 0, datetime.timedelta(-1), None])
def test_a_bad_span(memory, span):
    with pytest.raises(fanhub.Error, match="span"):
        memory.subscribe(7).window(span)


def test_the_async_twins(memory):
    events, rolling = memory.subscribe(7), memory.subscribe(7)

    async def read():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(events.table_async(None), 0.02)
        waiting = asyncio.create_task(events.table_async(PATIENCE))
        await memory.publish_async(7, {"Id": 1})
        return pa.concat_tables([await waiting, await rolling.window_async("1m")])

    assert numbers(asyncio.run(read())) == [1, 1]
