"""Nothing that users' code does ends a thread or an event loop that others share."""

import logging
import queue
import threading

import pytest
from support import PATIENCE, ids, until
from support.mishaps import ERRORS, MISHAPS, RAISING, name_of

each_mishap = pytest.mark.parametrize("mishap", MISHAPS, ids=name_of)


@pytest.fixture(autouse=True)
def _no_thread_dies(monkeypatch):
    deaths = []
    monkeypatch.setattr(threading, "excepthook", deaths.append)
    yield
    assert deaths == []


def bystanders(hub):
    """Subscribes on the pool and on the hub's loop. Returns a check that both still work."""
    heard = queue.SimpleQueue()

    async def on_the_loop(event):
        heard.put(event)

    hub.subscribe("bystander", heard.put)
    hub.subscribe("bystander", on_the_loop)

    def check():
        hub.dispatch("bystander", {"Id": 1})
        assert ids(heard.get(timeout=PATIENCE) for _ in range(2)) == [1, 1]

    check()
    return check


@each_mishap
def test_in_a_handler(memory, mishap):
    check, seen = bystanders(memory), []
    memory.subscribe(7, lambda event: seen.append(event) or mishap())
    for count in (1, 2, 3):
        memory.dispatch(7, {"Id": count})
        until(lambda count=count: len(seen) == count)
    assert ids(seen) == [1, 2, 3]
    if mishap in RAISING:
        until(lambda: memory.stats()["handler_errors"] == 3)
    check()


@pytest.mark.parametrize("is_async", [False, True])
def test_in_on_gap(redis, hub, is_async):
    check = bystanders(hub)
    for mishap in MISHAPS:
        seen = queue.SimpleQueue()

        async def on_the_loop(event, seen=seen):
            seen.put(event)

        with hub.subscribe(7, on_the_loop if is_async else seen.put, on_gap=mishap):
            written = redis.write(3, then=("XTRIM", "DeviceData", "MAXLEN", 1))
            assert seen.get(timeout=PATIENCE)["Id"] == written[-1], name_of(mishap)
        check()
    assert hub.stats()["handler_errors"] >= len(RAISING)


@each_mishap
def test_in_authorize(memory, client, caplog, mishap):
    async def admit():
        return 7

    check = bystanders(memory)
    port = memory.listen(port=0, authorize=lambda r: mishap() if r.token else admit()).port
    assert client(port, "/ws?token=unlucky").status == 403
    assert client(port, "/ws").status == 101
    if mishap in RAISING:
        assert "refused <fanhub.Request '/ws'" in caplog.text
    check()


@pytest.mark.parametrize("where", ["filter", "handler"])
@pytest.mark.parametrize("error", [AttributeError, *ERRORS])
def test_in_logging(redis, connect, client, cleanup, capsys, where, error):
    lines = []

    def broken(record):
        lines.append(record.getMessage())
        raise error

    # Without a stream, the warning of that might be among the lines.
    redis.add({"DeviceId": 8})
    hub, logger, seen = connect(), logging.getLogger("fanhub"), []
    check = bystanders(hub)
    if where == "filter":
        logger.addFilter(broken)
        cleanup.callback(logger.removeFilter, broken)
    else:
        handler = logging.Handler()
        handler.emit = broken
        logger.addHandler(handler)
        cleanup.callback(logger.removeHandler, handler)

    async def on_the_loop(event):
        fragile(event)

    def fragile(event):
        seen.append(event)
        raise ValueError

    hub.subscribe(7, fragile)
    hub.subscribe(7, on_the_loop)
    port = hub.listen(port=0, authorize=lambda _: 1 / 0).port
    for count in (1, 2):
        redis.write(1)
        redis.add({"no": "topic", "at": "all"})  # The core logs this.
        assert client(port, "/ws").status == 403
        until(lambda count=count: len(lines) == 4 * count)
    assert sorted(ids(seen)) == [0, 0, 1, 1]
    check()
    assert "fragile raised an exception: ValueError() (logging raised" in capsys.readouterr().err
