"""The hand-over in the ways that apps are deployed."""

import signal

import pytest
from support import ids, until
from support.asgi_sites import APP, HANDOVER, Site, uvicorn

GUNICORN = ["gunicorn", f"{APP}()", "--bind", "127.0.0.1:{port}", "-k", "fanhub.gunicorn.Worker"]


@pytest.fixture
def start(cleanup, tmp_path, redis):
    return lambda command: Site(cleanup, tmp_path, command, {"TEST_REDIS": redis.url})


def assert_all_get_everything(site, redis, sockets):
    written = redis.write(500)
    for peer in sockets:
        assert ids(peer.records(500)) == written
    assert "ASGI sends" not in site.log()


@pytest.mark.parametrize(
    "command",
    [uvicorn(*HANDOVER, "--workers", "4"), [*GUNICORN, "--preload", "--workers", "4"]],
    ids=["uvicorn", "gunicorn"],
)
def test_four_workers(start, redis, command):
    site = start(command).wait()
    until(lambda: site.log().count("Application startup complete") == 4, patience=60)
    sockets = [site.open(f"/ws/data/7?detach={number % 2}") for number in range(60)]
    assert_all_get_everything(site, redis, sockets)
    site.process.send_signal(signal.SIGTERM)
    assert {peer.ending().code for peer in sockets} == {1001}
    site.process.wait(timeout=20)
    assert "Traceback" not in site.log()


def test_reload(start, redis, tmp_path):
    source = tmp_path / "watched.py"
    site = start(uvicorn(*HANDOVER, "--reload")).wait()
    before = site.open("/ws/data/7")
    assert_all_get_everything(site, redis, [before])
    until(lambda: source.write_text("# changed") and "Reloading" in site.log())
    assert before.ending().code == 1001

    def served_afresh():
        peer = site.open("/ws/data/7?since=0")
        return peer.status == 101 and ids(peer.records(500)) == list(range(500))

    until(served_afresh)


def test_a_unix_socket(start, redis, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("uds") / "app.sock"
    site = start(uvicorn(*HANDOVER, "--uds", str(path)))
    until(lambda: "Uvicorn running" in site.log())
    assert_all_get_everything(site, redis, [client(path, "/ws/data/7") for _ in range(3)])
