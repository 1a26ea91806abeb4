"""What hosted services do: passwords that change, slots behind one address, and full memory."""

import contextlib
import re
import threading
import time

import fanhub
import pytest
from support import ids, take, until
from support.slotted import SlottedServer


def set_password(redis, password):
    redis.client.execute_command(
        "ACL", "SETUSER", "app", "on", "resetpass", f">{password}", "~*", "+@all"
    )


def credential_threads():
    return [thread for thread in threading.enumerate() if thread.name == "fanhub-credentials"]


def test_each_new_connection_asks_for_credentials(redis, connect):
    passwords, threads = ["first"], set()

    def credentials():
        threads.add(threading.current_thread().name)
        return "app", passwords[-1]

    set_password(redis, "first")
    hub = connect(redis.url.replace("//", "//app:stale@"), credentials=credentials)
    events, consumed = hub.subscribe(7), []
    hub.consume(consumed.append, group="g")
    hub.publish(7, {"Id": 1})
    until(lambda: consumed)
    set_password(redis, "second")
    redis.client.client_kill_filter(user="app")
    assert "WRONGPASS" in until(lambda: "WRONG" in (error := hub.stats()["error"] or "") and error)
    redis.add({"DeviceId": 7, "Id": 2})
    passwords.append("second")
    assert ids(take(events, 2)) == hub.history()["Id"].to_pylist() == [1, 2]
    until(lambda: 2 in ids(consumed))
    assert fanhub.inspect(redis.url, credentials=credentials)[0].length == 2
    assert threads == {"fanhub-credentials"}
    hub.close()
    until(lambda: not credential_threads())


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        (lambda: 1 / 0, "credentials function failed: ZeroDivisionError: division by zero"),
        (lambda: "secret", r"must return \(user, password\), not a str$"),
        (lambda: ("app", None), r"must return \(user, password\)"),
    ],
)
def test_a_credentials_function_that_fails_is_named(connect, credentials, message):
    with pytest.raises(fanhub.ConnectError, match=message):
        connect(credentials=credentials)


def test_a_credentials_function_that_hangs_holds_up_nothing_else(redis, connect, cleanup):
    calls, released = [], threading.Event()
    cleanup.callback(released.set)

    def credentials():
        calls.append(None)
        if len(calls) == 2:
            released.wait()
        return None, ""

    redis.write(1)
    hub = connect(f"{redis.url}?timeout=2", credentials=credentials)
    events = hub.subscribe(7)
    with pytest.raises(fanhub.ConnectError, match=r"did not return within .* nothing was written"):
        hub.publish(7, {"Id": 1})
    hub.publish(7, {"Id": 2})
    assert ids(take(events, 1)) == [2]
    # Its answer finds the hub gone.
    hub.close()
    released.set()
    until(lambda: not credential_threads())


def test_credentials_must_be_a_plain_function():
    async def credentials():
        return "app", "password"

    for wrong in (credentials, ("app", "password")):
        with pytest.raises(fanhub.InvalidTypeError, match="credentials"):
            fanhub.Hub("redis://localhost", credentials=wrong)


@pytest.mark.parametrize(
    ("streams", "chosen"), [(3, "listed"), (3, "found"), (100, "listed"), (100, "found")]
)
def test_a_server_that_presents_as_one_is_read_by_slot(cleanup, tmp_path, streams, chosen):
    server = cleanup.enter_context(contextlib.closing(SlottedServer(tmp_path)))
    keys = [f"sensor:{number}" for number in range(streams)]
    stream = keys if chosen == "listed" else fanhub.Prefix("sensor:")
    hub = cleanup.enter_context(fanhub.Hub(server.url, stream=stream, topic_field=None))
    events = hub.subscribe(fanhub.ALL)
    for _ in range(2):
        for number, key in enumerate(keys):
            hub.publish(key, {"Id": number})
        assert sorted(ids(take(events, streams))) == list(range(streams))
    assert (hub.stats()["error"], hub.stats()["outages"]) == (None, 0)
    assert server.refusals() == 1


def test_a_few_streams_in_different_slots_are_polled_at_a_pace(cleanup, tmp_path):
    server = cleanup.enter_context(contextlib.closing(SlottedServer(tmp_path)))
    hub = fanhub.Hub(server.url, stream=fanhub.Prefix("sensor:"), topic_field=None)
    events = cleanup.enter_context(hub).subscribe(fanhub.ALL)
    for number in range(3):
        hub.publish(f"sensor:{number}", {"Id": number})
    take(events, 3)

    def reads():
        return server.client.info("commandstats")["cmdstat_xread"]["calls"]

    start, before = time.monotonic(), reads()
    until(lambda: reads() > before + 100)
    assert reads() - before < 50 + 300 * (time.monotonic() - start)


@pytest.fixture
def start_pipe(connect, cleanup):
    def start(rows):
        queue = cleanup.enter_context(fanhub.DeferredQueue(rows.update, period=0.02))
        return connect().pipe(queue, "Id", group="g", claim_after=2)

    return start


def test_a_pipe_says_that_redis_is_full_and_resumes(redis, start_pipe):
    rows = {}
    pipe = start_pipe(rows)
    until(lambda: pipe.stats()["active"])
    redis.client.config_set("maxmemory", 1)
    until(lambda: not pipe.stats()["active"])
    assert re.search("cannot take or renew its lease.*OOM", pipe.stats()["error"])
    redis.client.config_set("maxmemory", 0)
    redis.write(1)
    until(lambda: rows)
    assert pipe.stats()["error"] is None


def test_a_pipe_says_that_its_lease_was_evicted_and_resumes(redis, start_pipe):
    rows = {}
    pipe = start_pipe(rows)
    until(lambda: pipe.stats()["active"])
    redis.client.set("DeviceData:lease:g", "another")
    assert "evicted or deleted before its time; another pipe has it" in until(
        lambda: pipe.stats()["error"]
    )
    redis.write(1)
    redis.client.delete("DeviceData:lease:g")
    until(lambda: rows)
    assert (pipe.stats()["error"], pipe.stats()["leases_lost"]) == (None, 1)
    redis.client.delete("DeviceData:lease:g")
    until(lambda: pipe.stats()["leases_lost"] == 2)
    redis.write(1)
    until(lambda: len(rows) == 2 and pipe.stats()["error"] is None)
