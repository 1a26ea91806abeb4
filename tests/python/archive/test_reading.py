"""An archive and Redis together give what Redis alone gave."""

import datetime
import json
import random
import shutil
import time
import warnings
from pathlib import Path

import cbor2
import fanhub
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ids, until
from support.archives import DAY, MONDAY, add_days, archive, entry_ids, files, sql


def with_warnings(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = call(*arguments, **options)
    if call.__name__ == "topics":  # Its columns are in no order.
        table = table.select(sorted(table.column_names))
    return table.schema, repr(table.to_pylist()), len(caught)


def numbers(table):
    return ids(table.to_pylist())


def drawn(chart):
    return [y for line in chart.figure().data for y in line.y if y == y]


def odd_entry(rng, number):
    record = {"Id": number, "DeviceId": rng.choice([1, 2, 10, "a/b", "../é"])}
    other = record | {"DeviceId": 2, "Name": "t", "Value": number}
    return rng.choice(
        [
            record | {"Name": rng.choice("tu"), "Value": rng.choice(["21.50", 3, "AUTO", ""])},
            record | {"Name": "t", "Value": rng.random(), "raw": b"\x1f\xff\x1b_", "": ""},
            record | {"DeviceId": b"\xff", "Name": b"\xfe", "Value": 1},
            {"body": json.dumps(record | {"e": {"kW": rng.random()}, f"n{number % 7}": [1]})},
            {"body": json.dumps([record | {"x": 1}, other])},
            {"body": json.dumps([other, {"no": "topic"}])},
            {"body": "[]"},
            {"no": "topic"},
        ]
    )


@pytest.mark.parametrize("streams", ["DeviceData", ["c", "a", "b"], fanhub.Prefix("s:")], ids=str)
def test_there_is_no_seam(redis, connect, folder, streams):
    rng = random.Random(18)
    keys = {str: [streams], list: streams}.get(type(streams), ["s:../..", "s:%41", b"s:\xff"])
    plain, hub = connect(stream=streams), connect(stream=streams, archive=folder)
    added = []
    for number in range(600):
        entry_id = f"{MONDAY + number // 2 * DAY // 70}-{number % 2}"
        added.append(redis.add(odd_entry(rng, number), rng.choice(keys), id=entry_id))
        if number in (101, 151, 299, 499):
            archive(hub)
    day = datetime.datetime.fromtimestamp((MONDAY + DAY) / 1000, datetime.UTC)
    questions = [("history", (), {"limit": 120}), ("topics", (), {})]
    for topics in (fanhub.ALL, [2, "../é"], fanhub.Prefix("1"), fanhub.Match("a/+"), b"\xff"):
        for options in (
            {},
            {"since": added[120], "until": added[550]},
            {"since": day, "until": day + datetime.timedelta(1)},
            {"since": added[520], "where": {"Value": {"gt": 0.5}}},
        ):
            questions += [(call, (topics,), options) for call in ("history", "series")]
            questions.append(("history", (topics,), options | {"last": 60}))
        questions.append(("current", (topics,), {}))

    def answers(hub):
        return [with_warnings(getattr(hub, call), *a, **k) for call, a, k in questions]

    expected = answers(plain)
    for trim in (None, added[480], added[500]):
        for key in keys if trim else ():
            redis.client.xtrim(key, minid=trim, approximate=False)
        for question, got, due in zip(questions, answers(hub), expected, strict=True):
            # An empty table takes its columns from what is recent.
            assert got == due or got[1] == due[1] == "[]", (trim, question)
    assert entry_ids(folder) == added[:500]
    assert [path.parent.name for path in files(folder)] == [
        f"date={datetime.date(2024, 4, 29) + datetime.timedelta(days)}" for days in range(4)
    ]
    assert set(folder.parent.iterdir()) == {folder}


def test_other_programs_read_the_folder(redis, hub, folder):
    redis.add({"DeviceId": 7, "Name": "t", "Value": 20, "Site": "x"}, id=f"{MONDAY}-0")
    redis.add({"DeviceId": 7, "Name": "t", "Value": 20.75}, id=f"{MONDAY + DAY}-0")
    redis.add(
        {"body": '{"DeviceId": 8, "e": {"kW": 1.5}, "mode": "eco"}'}, id=f"{MONDAY + 2 * DAY}-0"
    )
    archive(hub)
    expected = [("7", "t", 20, None), ("7", "t", 20.75, None), ("8", "e.kW", 1.5, None)]
    expected.append(("8", "mode", None, "eco"))
    assert (
        sql(folder, "select topic, name, value, text from archive order by time, name") == expected
    )
    for frame in (
        polars.read_parquet(folder),
        polars.read_parquet(f"{folder}/**/*.parquet"),
        polars.from_arrow(pq.read_table(folder)),
    ):
        assert (
            frame.sort("time", "name").select("topic", "name", "value", "text").rows() == expected
        )
    field = "string_split(decode(field_values), chr(31))[4]"
    assert sql(folder, f"select {field} from archive where date = '2024-04-29'") == [("x",)]


def test_a_wrong_option_loses_nothing(redis, connect, folder):
    for number in range(4):
        redis.add({"p": cbor2.dumps({"dev": number % 2, "Id": number}), "DeviceId": "gateway"})
    redis.add({"p": cbor2.dumps({"dev": 1, "Id": 4})})
    assert archive(connect(archive=folder))["entries"] == 5
    redis.client.flushall()
    options = {"topic_field": "dev", "payload_field": "p", "payload_format": "cbor"}
    assert numbers(connect("memory://", archive=folder, **options).history(1)) == [1, 3, 4]


def test_offline_with_new_records_and_a_chart(redis, connect, hub, folder):
    now = int(time.time() * 1000)
    for number in range(3):
        redis.add(
            {"Id": number, "DeviceId": 7, "Value": number}, id=f"{now - (3 - number) * DAY}-0"
        )
    archive(hub)
    offline = connect("memory://", archive=folder)
    assert numbers(offline.history()) == numbers(offline.history(last=9)) == [0, 1, 2]
    assert "Value" in offline.history(8).column_names
    redis.client.xtrim("DeviceData", 0, approximate=False)
    for each in (offline, hub):
        each.publish(7, {"Id": 3, "Value": 3})
        assert numbers(each.history()) == numbers(each.history(last=9)) == [0, 1, 2, 3]
        chart = each.live(7, "60h", where={"Id": {"ne": 2}}, fps=50)
        each.publish(7, {"Id": 4, "Value": 4})
        until(lambda chart=chart: drawn(chart) == [1, 3, 4])
        assert "missing" not in chart.widget.note


def test_a_gap_is_recorded_and_told_to_those_whose_range_has_it(redis, hub, caplog):
    added = add_days(redis, 2)
    archive(hub)
    added += add_days(redis, 4, first=2)
    redis.client.xtrim("DeviceData", minid=added[15], approximate=False)
    for options in ({}, {"last": 4}):
        with pytest.warns(fanhub.TableWarning, match="where the archive ends"):
            hub.history(**options)
    assert archive(hub)["gaps"] == 1
    assert "has a gap" in caplog.text
    for options, expected in (
        ({}, [0, 1, 2, 3, 4, 5, 15, 16, 17]),
        ({"last": 4}, [5, 15, 16, 17]),
        ({"since": added[9], "until": added[10]}, []),
    ):
        with pytest.warns(
            fanhub.TableWarning, match=f"gap in the archive.*{added[5]}.*{added[15]}"
        ):
            assert numbers(hub.history(**options)) == expected
    for options in ({"last": 3}, {"limit": 6}, {"until": added[5]}, {"since": added[15]}):
        assert len(hub.history(**options)) > 0


def test_what_was_trimmed_before_it_began_is_no_gap(redis, hub):
    added = add_days(redis, 2)
    redis.client.xtrim("DeviceData", 2, approximate=False)
    assert archive(hub)["gaps"] == 0
    assert numbers(hub.history()) == [4, 5]
    with pytest.warns(fanhub.TableWarning, match="the archive begins at"):
        hub.history(since=added[0])


@pytest.mark.parametrize("ms", [1, MONDAY + 5], ids=["the same ids", "later ids"])
def test_a_stream_that_starts_again(redis, hub, folder, ms):
    for number in range(3):
        redis.add({"Id": number, "DeviceId": 7}, id=f"{min(ms, MONDAY)}-{number}")
    archive(hub)
    redis.client.flushall()
    redis.add({"Id": 3, "DeviceId": 7}, id=f"{ms}-0")
    expected = [0, 1, 2, 3]
    for _ in range(2):
        with pytest.warns(fanhub.TableWarning, match="archive"):
            assert numbers(hub.history()) == expected
        archive(hub)
    assert len(entry_ids(folder)) == len(expected)


@pytest.mark.parametrize("damage", ["cut", "a byte", "foreign", "format"])
def test_a_damaged_file_is_named(redis, hub, folder, damage):
    add_days(redis, 3)
    archive(hub)
    path = files(folder)[1]
    content = bytearray(path.read_bytes())
    if damage == "cut":
        path.write_bytes(content[:-20])
    elif damage == "a byte":
        column = pq.read_metadata(path).row_group(0).column(8)
        content[column.data_page_offset + column.total_compressed_size - 3] ^= 1
        path.write_bytes(content)
    elif damage == "foreign":
        pq.write_table(pa.table({"a": [1]}), path)
    else:
        path.write_bytes(content.replace(b'"format":1', b'"format":2'))
    with pytest.raises(fanhub.ArchiveError, match=str(path)):
        hub.history()
    path.unlink()
    for options in ({}, {"last": 5}):
        with pytest.warns(fanhub.TableWarning, match="a file is missing"):
            assert numbers(hub.history(**options))[-4:] == [2, 6, 7, 8]


def test_what_has_expired_is_still_read_from_redis(redis, hub):
    added = add_days(redis, 2)
    redis.add({"Id": 6, "DeviceId": 0})
    archive(hub, keep="90d")
    for options in ({}, {"last": 9}, {"since": "9999d"}):
        assert numbers(hub.history(**options)) == list(range(7))
    redis.client.xtrim("DeviceData", minid=added[4], approximate=False)
    for options in ({}, {"last": 9}):
        assert numbers(hub.history(**options)) == [4, 5, 6]
        with pytest.warns(fanhub.TableWarning, match="does not go back"):
            hub.history(since=added[0], **options)


def test_an_older_copy_of_redis_repeats_nothing(redis, hub):
    add_days(redis, 1)
    copy = redis.client.dump("DeviceData")
    add_days(redis, 1, first=1)
    archive(hub)
    redis.client.restore("DeviceData", 0, copy, replace=True)
    for options in ({}, {"last": 9}):
        with pytest.warns(fanhub.TableWarning, match="where the archive ends"):
            assert numbers(hub.history(**options)) == list(range(6))


def test_files_that_overlap_repeat_nothing(redis, hub, folder):
    add_days(redis, 2)
    archive(hub)
    newest = files(folder)[-1]
    shutil.copy(newest, newest.with_name(f"0000000003-{MONDAY + DAY + 5}.parquet"))
    assert numbers(hub.history()) == numbers(hub.history(last=9)) == list(range(6))


def test_a_trim_of_what_is_archived_is_no_doubt(redis, hub):
    add_days(redis, 1)
    archive(hub)
    redis.write(1, then=("XTRIM", "DeviceData", "MAXLEN", 1))
    assert len(hub.history(since="1h")) == len(hub.history(since="1h", last=5)) == 1


def test_a_scan_warns_of_a_gap_after_its_last_row(redis, hub):
    add_days(redis, 1)
    archive(hub)
    redis.write(3, then=("XTRIM", "DeviceData", "MAXLEN", 1))
    with pytest.warns(fanhub.TableWarning, match="where the archive ends"):
        assert len(pa.table(hub.history_batches(0))) == 1


def test_another_streams_archive_is_told(redis, hub, connect, folder):
    add_days(redis, 1)
    archive(hub)
    other = connect("memory://", stream="other", archive=folder)
    other.publish(7, {})
    with pytest.warns(fanhub.TableWarning, match="it has others, such as .DeviceData"):
        other.history()


def test_a_missing_folder_is_told(hub, folder):
    hub.publish(7, {"Id": 1})
    with pytest.warns(fanhub.TableWarning, match="no archive at"):
        assert len(hub.history()) == 1
    assert not folder.exists()


def test_what_is_archived_and_trimmed_during_a_reading_is_read(redis, hub):
    add_days(redis, 8)
    archive(hub)
    batches = hub.history_batches(rows=1)
    got = numbers(next(batches))
    redis.add({"Id": 24, "DeviceId": 0}, id=f"{MONDAY + 7 * DAY + 99}-0")
    add_days(redis, 1, first=9)
    archive(hub)
    redis.client.xtrim("DeviceData", 0, approximate=False)
    assert got + [n for table in batches for n in numbers(table)] == [*range(25), 27, 28, 29]


def test_format_1_stays_readable(connect, redis, folder):
    shutil.copytree(Path(__file__).parent / "format-1", folder)
    with pytest.warns(fanhub.TableWarning, match="its reason is .trimmed"):
        table = connect("memory://", archive=folder).history()
    assert (numbers(table), table["raw"][-1].as_py()) == ([0, 1, 2, 5, 6], "\x1f\x1b")
