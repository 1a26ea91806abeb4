"""Each entry lands exactly once."""

import concurrent.futures
import contextlib
import random
import resource
import shutil
import signal
import sys
import threading
import time

import fanhub
import pytest
from fanhub._core.tables import MAX_FILE_ROWS
from support import PATIENCE, ids, python, until
from support.archives import DAY, MONDAY, add_days, archive, entry_ids, files


@pytest.fixture
def command(redis, folder):
    return [sys.executable, "-m", "fanhub", "archive", "--redis", redis.url, "--archive", folder]


def all_ids(redis):
    return [entry_id.decode() for entry_id, _ in redis.client.xrange("DeviceData")]


@contextlib.contextmanager
def flowing(write):
    stop = threading.Event()

    def go_on():
        while not stop.wait(0.005):
            write()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(go_on)
        try:
            yield
        finally:
            stop.set()
        writer.result()


def test_two_archivers_that_are_killed_in_turn(redis, connect, spawn, command, folder):
    rng, reader = random.Random(18), connect("memory://", archive=folder)
    start = lambda: spawn([*command, "--every", "10ms"])  # noqa: E731
    count = lambda: len(reader.history()) if files(folder) else 0  # noqa: E731
    running = [start(), start()]
    with flowing(lambda: redis.write(20)):
        for _ in range(6):
            before = count()
            until(lambda before=before: count() > before)
            time.sleep(rng.uniform(0, 0.03))
            running.pop(0).kill()
            running.append(start())
            got = ids(reader.history().to_pylist())
            assert got == list(range(len(got)))
    until(lambda: count() == redis.client.xlen("DeviceData"))
    assert entry_ids(folder) == all_ids(redis)
    assert len(files(folder)) == len({path.parent for path in files(folder)})


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_clean_stop_writes_what_it_has(redis, spawn, command, folder, stop):
    redis.write(1)
    process = spawn([*command, "--every", "1h"])
    until(lambda: files(folder))
    redis.write(9)
    process.send_signal(stop)
    assert "archived 10 entries" in process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, entry_ids(folder)) == (0, all_ids(redis))
    redis.write(1)
    assert "archived 1 entries" in spawn([*command, "--once"]).communicate(timeout=PATIENCE)[1]


def test_a_program_that_ends_or_is_terminated_writes_too(redis, spawn, folder):
    source = """
        import sys, time, fanhub
        hub = fanhub.connect(sys.argv[1], archive=sys.argv[2])
        hub.archiver(every="1h").flush()
        print(hub.publish(7, {}), flush=True)
        time.sleep(float(sys.argv[3]))
    """
    redis.write(1)
    for seconds in (0, 60):
        process = spawn(python(source, redis.url, folder, seconds))
        process.stdout.readline()
        if seconds:
            process.terminate()
        assert process.communicate(timeout=PATIENCE)[1] == ""
        assert entry_ids(folder) == all_ids(redis)


def test_a_disk_that_takes_no_more(redis, spawn, command, folder):
    redis.write(5)
    process = spawn([*command, "--every", "50ms"])
    until(lambda: files(folder))
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (500, limit[1]))
    redis.write(5)
    assert "cannot write the archive file" in next(x for x in process.stderr if "ERROR" in x)
    redis.write(5)
    assert entry_ids(folder) == all_ids(redis)[:5]
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limit)
    assert any("again" in line for line in process.stderr)
    process.terminate()
    assert (process.wait(PATIENCE), entry_ids(folder)) == (0, all_ids(redis))


def test_the_second_stands_by_and_nothing_is_written_to_redis(redis, hub, folder):
    redis.write(2)
    changes = redis.client.info("persistence")["rdb_changes_since_last_save"]
    first, second = hub.archiver(), hub.archiver()
    with pytest.raises(fanhub.ArchiveError, match="another archiver"):
        second.flush()
    first.close()
    until(lambda: second.stats()["active"])
    second.flush()
    assert (first.stats()["entries"], second.stats()["entries"]) == (2, 0)
    assert redis.client.info("persistence")["rdb_changes_since_last_save"] == changes
    with pytest.raises(fanhub.ClosedError):
        first.flush()


def test_a_backlog_of_several_files(redis, hub, folder):
    script = """for n = 0, ARGV[1] - 1 do redis.call('XADD', KEYS[1], ARGV[2] .. '-' .. n,
        'Id', n, 'DeviceId', n % 50, 'a', 1, 'b', 2, 'c', 3, 'd', 4, 'e', 5, 'f', 6, 'g', 7) end"""
    count = MAX_FILE_ROWS // 4 + 1000
    redis.client.eval(script, 1, "DeviceData", count, MONDAY)
    assert archive(hub)["entries"] == count
    redis.client.xtrim("DeviceData", 0, approximate=False)
    assert len(files(folder)) == 3
    assert hub.history()["Id"].to_pylist() == list(range(count))
    assert hub.history([7, 49])["Id"].to_pylist() == [n for n in range(count) if n % 50 in (7, 49)]


def test_it_writes_before_a_short_stream_loses_what_it_has_read(redis, hub):
    archiver = hub.archiver(every="1h")
    redis.write(10)
    archiver.flush()
    redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 15))
    until(lambda: archiver.stats()["entries"] == 20)


def test_a_file_that_something_else_has_changed_is_noticed(redis, hub, connect, folder):
    reader = connect("memory://", archive=folder)
    archiver = hub.archiver(every=0.05)
    redis.write(1)
    archiver.flush()
    early = files(folder)[0].read_bytes()
    redis.write(2)
    archiver.flush()
    files(folder)[0].write_bytes(early)
    redis.write(1)
    until(lambda: ids(reader.history().to_pylist()) == [0, 1, 2, 3])

    shutil.move(folder, folder.with_name("moved"))
    second = hub.archiver(every=0.05)
    redis.write(1)
    until(lambda: files(folder) and len(reader.history()) == 5)
    until(lambda: archiver.stats()["active"] != second.stats()["active"])
    archiver.close()
    second.close()
    assert entry_ids(folder) == all_ids(redis)


def test_streams_whose_ids_are_years_apart_get_no_file_for_each_read(redis, connect, folder):
    archiver, numbers = connect(stream=["a", "b"], archive=folder).archiver(), iter(range(1, 9999))

    def write():
        redis.add({"DeviceId": 7}, "a")
        redis.add({"DeviceId": 7}, "b", id=f"{next(numbers)}-0")

    with flowing(write):
        until(lambda: redis.client.xlen("b") > 200)
    archiver.flush()
    assert len(entry_ids(folder)) == 2 * redis.client.xlen("b")
    assert len(files(folder)) < 8


def test_it_goes_on_after_an_outage(redis, hub, folder):
    archiver = hub.archiver(every=0.05)
    redis.write(3)
    archiver.flush()
    redis.stop(save=True)
    redis.start()
    redis.write(3)
    until(lambda: archiver.stats()["entries"] == 6)
    assert (entry_ids(folder), archiver.stats()["gaps"]) == (all_ids(redis), 0)


def test_streams_that_come_and_go_are_archived_in_order(redis, connect, folder):
    options = {"stream": fanhub.Prefix("s:"), "topic_field": None}
    hub, rng = connect(archive=folder, **options), random.Random(18)
    with hub.archiver(every=0.01) as archiver:
        with flowing(lambda: redis.write(1, stream=f"s:{rng.randrange(40)}")):
            until(lambda: archiver.stats()["entries"] > 200)
        expected = connect(**options).history()
        archiver.flush()
        redis.client.flushall()
        archiver.flush()
        assert hub.history() == expected
    with hub.archiver() as archiver:
        redis.write(1, stream="s:1")
    assert (archiver.stats()["gaps"], len(hub.history())) == (0, len(expected) + 1)
    redis.client.flushall()
    assert archive(hub)["gaps"] == 1
    with pytest.warns(fanhub.TableWarning, match="s:1.*unsure"):
        hub.history()


@pytest.mark.parametrize("options", [{}, {"last": 5}])
def test_a_stream_that_goes_while_no_archiver_runs_is_doubted(redis, connect, folder, options):
    hub = connect(archive=folder, stream=fanhub.Prefix("s:"), topic_field=None)
    redis.write(1, stream="s:kept")
    last = redis.add({"Id": 1}, "s:gone")
    archive(hub)
    redis.write(1, stream="s:gone")
    redis.client.delete("s:gone")
    with pytest.warns(fanhub.TableWarning, match=f"s:gone.*may lack entries after.*{last}"):
        assert len(hub.history(**options)) == 2
    assert len(hub.history(fanhub.Prefix("s:k"), **options)) == 1
    assert len(hub.history(until=last, **options)) == 2


def test_the_end_of_a_stream_is_written_without_delay(redis, connect, folder):
    hub = connect(archive=folder, stream=fanhub.Prefix("s:"), topic_field=None)
    redis.write(1, stream="s:1")
    with hub.archiver(every="1h") as archiver:
        archiver.flush()
        redis.write(1, stream="s:1")
        until(lambda: archiver.stats()["unwritten"] == 1)
        redis.client.delete("s:1")
        until(lambda: archiver.stats()["entries"] == 2)


def test_keep_expires_days_and_the_place_stays(redis, hub, folder):
    redis.add({"Id": -1, "DeviceId": 7}, id="1-1")
    add_days(redis, 2)
    archive(hub, keep="90d")
    assert entry_ids(folder) == ["1-1"]
    recent = redis.add({"Id": 9, "DeviceId": 7}, id=f"{int(time.time() * 1000) - 89 * DAY}-0")
    assert archive(hub, keep="90d")["entries"] == 1
    assert (entry_ids(folder), len(list(folder.glob("date=*")))) == (["1-1", recent], 2)


def test_bad_arguments(connect, hub, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(fanhub.ArchiveError, match="file"):
        connect(archive=tmp_path / "file").archiver()
    with pytest.raises(ValueError, match="archive=PATH"):
        connect().archiver()
    with pytest.raises(ValueError, match="90d"):
        hub.archiver(keep=90)
    with pytest.raises(fanhub.ArchiveError) as raised:
        connect(archive="nope://user:secret@bucket/a?key=secret").history()
    assert "secret" not in str(raised.value)
