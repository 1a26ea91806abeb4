"""/metrics, and `fanhub serve --workers`."""

import os
import re
import signal
import sys
from pathlib import Path

import jwt
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import accepts, ids, until
from support.client import get

SERVE = [sys.executable, "-m", "fanhub", "serve", "--port", "0"]


def scrape(port, headers=None):
    status, text = get(port, "/metrics", headers)
    assert status == 200
    found = {}
    for family in text_string_to_metric_families(text):
        assert family.documentation
        assert family.type in ("counter", "gauge")
        for sample in family.samples:
            assert set(sample.labels) <= {"worker"}
            found.setdefault(sample.name.removeprefix("fanhub_"), []).append(sample.value)
    return found


def children(process):
    text = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return set(map(int, text.split()))


def start(spawn, redis, *options):
    process = spawn([*SERVE, "--redis", redis.url, *options])
    return process, int(re.search(r":(\d+)/", process.stdout.readline())[1])


def test_metrics(redis, hub, client):
    port = hub.listen(port=0).port
    peer = client(port, "/ws/data/%22odd%0A")
    client(port, "/ws", {"Origin": "https://evil.example"})
    redis.write(5, device='"odd\n')
    peer.records(5)
    figures = scrape(port)
    assert figures["entries_total"] == [5]
    assert figures["connected"] == figures["connections"] == figures["refused_total"] == [1]
    assert figures["lag_seconds"] == [0]
    redis.stop()
    until(lambda: scrape(port)["connected"] == [0])


def test_workers_share_a_port_and_metrics_and_are_replaced(redis, spawn, client):
    process, port = start(spawn, redis, "--workers", "3", "--jwt-key", "s" * 32)
    token = {
        "Authorization": "Bearer " + jwt.encode({"topics": [7]}, jwt.Key.load("s" * 32, "HS256"))
    }
    assert get(port, "/metrics")[0] == 403
    peers = [client(port, "/ws/data/7", token) for _ in range(60)]
    written = redis.write(100)
    assert all(ids(peer.records(100)) == written for peer in peers)
    until(lambda: sum(scrape(port, token)["connections"]) == 60)
    assert all(scrape(port, token)["connections"])
    until(lambda: scrape(port, token)["entries_total"] == [100] * 3)

    first = children(process)
    os.kill(min(first), signal.SIGKILL)
    # Clients that the kernel gives to the dead worker's socket wait for the new one.
    peers = [client(port, "/ws/data/7", token) for _ in range(60)]
    written = redis.write(1)
    assert all(ids(peer.records(1)) == written for peer in peers)
    assert (len(children(process)), len(children(process) & first)) == (3, 2)

    process.send_signal(signal.SIGTERM)
    assert {peer.ending().code for peer in peers} == {1001}
    assert "replacing it" in process.communicate(timeout=20)[1]
    assert (process.returncode, accepts(port)) == (0, False)


def test_workers_end_with_a_killed_supervisor(redis, spawn):
    process, port = start(spawn, redis, "--workers", "2")
    process.kill()
    until(lambda: not accepts(port))


@pytest.mark.parametrize("cause", ["Connection refused", "already in use"])
def test_workers_that_cannot_start_give_one_error(redis, spawn, cause):
    _, port = start(spawn, redis, "--workers", "2")
    redis.stop()
    options = ["--port", str(port)] if cause == "already in use" else []
    process = spawn([*SERVE, "--redis", redis.url, "--workers", "2", *options])
    assert process.communicate(timeout=20)[1].count(cause) == process.returncode == 1
