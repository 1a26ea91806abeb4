"""`hub.asgi` and `hub.sse`, on real servers."""

import contextlib
import http.client
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import fanhub
import pytest
from fastapi import FastAPI, Request
from starlette.testclient import TestClient, WebSocketDenialResponse
from support import PATIENCE, ids, resident_mib, until
from support.asgi_sites import APP, COMMANDS, Site
from support.client import get, server_sent_events
from support.mounted_app import create_app

KINDS = ["handover", "uvicorn", "hypercorn"]


def start(cleanup, folder, kind, redis, *options, **environment):
    command = [word.replace(APP, "support.mounted_app:create_app") for word in COMMANDS[kind]]
    site = Site(cleanup, folder, [*command, *options], {"TEST_REDIS": redis.url} | environment)
    site.kind = kind
    return site.wait()


@pytest.fixture(scope="module", params=KINDS)
def shared_site(request, tmp_path_factory, redis):
    with contextlib.ExitStack() as stack:
        yield start(stack, tmp_path_factory.mktemp("site"), request.param, redis)


@pytest.fixture
def site(shared_site, redis):
    """Each test must leave nothing behind."""
    with shared_site.visit(redis):
        yield shared_site

    def is_empty():
        # Hypercorn finds that a client has gone only by writing to it.
        if shared_site.kind == "hypercorn":
            redis.write(2, device=lambda number: [7, "mine"][number % 2])
        return shared_site.get()["connections"] == 0

    until(is_empty)
    assert "Traceback" not in shared_site.log()
    assert "ASGI callable" not in shared_site.log()


class EventStream:
    def __init__(self, site, path, headers=None, method="GET"):
        self.connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=PATIENCE)
        site.clients.callback(self.connection.close)
        self.connection.request(method, path, headers=headers or {})
        self.response = self.connection.getresponse()
        site.clients.callback(self.response.close)

    def block(self):
        lines = iter(lambda: self.response.readline().decode().strip(), "")
        return dict(line.partition(": ")[::2] for line in lines)

    def events(self, count):
        return server_sent_events(self.block, count)

    def numbers(self, count):
        return ids(event["data"] for event in self.events(count))


def test_sockets_get_what_they_are_granted(site, redis):
    bare = site.open("/live/ws/data/7?token=seven")
    many = site.open("/live/ws", {"Sec-WebSocket-Protocol": "bearer, seven"})
    assert many.headers["Sec-WebSocket-Protocol"] == "bearer"
    many.subscribe(prefix="")
    written = redis.write(2000, device=lambda number: 7 + number % 2)
    due = [number for number in written if number % 2 == 0]
    assert ids(bare.records(1000)) == ids(many.events(1000)) == due
    assert site.get()["connections"] == 2
    assert ("ASGI sends" in site.log()) == (site.kind != "handover")


def test_a_topic_in_the_path_arrives_as_it_was_written(site, redis):
    peer = site.open("/live/ws/data/a%2Fb/%25%3F%20%C3%BC?token=all")
    written = redis.write(1, device="a/b/%? ü")
    assert ids(peer.records(1)) == written


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/live/ws", {}, 403),
        ("/live/ws/data/8?token=seven", {}, 403),
        ("/live/ws?token=all", {"Origin": "https://elsewhere.example"}, 403),
        ("/live/ws/data/7?token=all&since=soon", {}, 400),
        ("/live/nothing", {}, 404),
        ("/live/sse?topic=7&token=all", {}, 403),
    ],
)
def test_a_socket_is_refused_as_by_the_native_server(site, path, headers, status):
    assert site.open(path, headers).status == status


def test_a_grant_expires(site):
    assert site.open("/live/ws/data/7?token=brief").ending().code == 1008
    assert b"retry" in EventStream(site, "/live/sse?topic=7&token=brief").response.read()


def test_authorize_sees_the_scope_the_client_and_the_path_below_the_mount(site, redis):
    stream = EventStream(site, "/live/sse?prefix=&token=own")
    written = [redis.write(1, device=each) for each in ("other", "mine", "127.0.0.1", "/sse")]
    assert [[number] for number in stream.numbers(3)] == written[1:]


def test_the_other_routes(site, redis):
    redis.add({"DeviceId": site.kind, "Name": "flow", "Value": 1.5})
    status, text = get(site.port, f"/live/history?topic={site.kind}&token=all")
    assert (status, [row["Value"] for row in json.loads(text)["rows"]]) == (200, [1.5])
    csv = get(site.port, f"/live/current?topic={site.kind}&token=all", {"Accept": "text/csv"})
    assert csv[1].splitlines()[1].startswith(f"{site.kind},flow,1.5")
    assert get(site.port, "/live/history?topic=8&token=seven")[0] == 403
    assert get(site.port, "/live/healthz") == (200, '{"status":"ok"}')
    assert "fanhub_connected 1" in get(site.port, "/live/metrics?token=all")[1]
    assert "fanhub_connected 1" in get(site.port, "/metrics")[1]
    assert "dashboard.js" in get(site.port, "/live/")[1]
    assert get(site.port, "/live/fanhub.js", method="HEAD") == (200, "")
    assert get(site.port, "/live/metrics")[0] == 403
    assert get(site.port, "/live/", method="POST")[0] == 405
    assert get(site.port, "/live/sse?token=all" + "&topic=a&topic=b&topic=c" * 2)[0] == 400


def test_an_answer_of_megabytes_arrives_whole(site, redis):
    written = redis.write(3000, device=f"large-{site.kind}", size=2000)
    text = get(site.port, f"/live/history?topic=large-{site.kind}&token=all")[1]
    assert ids(json.loads(text)["rows"]) == written


def test_max_connections_counts_sockets_however_they_are_fed(site):
    assert site.open("/ein%20z%C3%A4hler/ws").status == 101
    assert site.open("/ein%20z%C3%A4hler/ws").status == 503
    assert get(site.port, "/ein%20z%C3%A4hler/sse?topic=7")[0] == 503


def test_max_connections_holds_for_handshakes_that_come_together(site):
    with ThreadPoolExecutor(30) as pool:
        peers = list(pool.map(site.open, ["/late/ws"] * 30))
    assert sorted(peer.status for peer in peers) == [101] + [503] * 29


@pytest.mark.parametrize("path", ["/live/sse?topic=7&token=seven", "/events/7"])
def test_events_arrive_once_and_resume(site, redis, path):
    stream = EventStream(site, path)
    assert stream.response.headers["Content-Type"] == "text/event-stream"
    assert stream.response.headers["X-Seen"] == "yes"
    written = redis.write(3000, device=lambda number: 7 + number % 2)
    due = [number for number in written if number % 2 == 0]
    got = stream.events(1500)
    assert ids(event["data"] for event in got) == due
    assert EventStream(site, path, {"Last-Event-ID": got[499]["id"]}).numbers(1000) == due[500:]
    assert get(site.port, path, {"Last-Event-ID": "nonsense"})[0] == 400
    assert get(site.port, path, {"Origin": "https://elsewhere.example"})[0] == 403


def test_a_route_alone_decides_what_its_client_gets(site, redis):
    stream = EventStream(site, "/events/7?topic=8&prefix=&since=0", method="POST")
    assert "seen=1" in stream.response.headers["Set-Cookie"]
    redis.write(1, device=8)
    redis.add({"Id": -1, "DeviceId": 7, "Value": "skip"})
    written = redis.write(1)
    assert stream.numbers(1) == written
    assert b"retry" in EventStream(site, "/events/7?seconds=0.2").response.read()
    assert get(site.port, "/events/7?seconds=-1")[0] == 403


@pytest.mark.parametrize("path", ["/live/sse?topic=7&token=all", "/live/healthz", "/events/7"])
def test_a_client_that_leaves_at_once_is_no_error(site, path):
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", site.port)) as peer:
            peer.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert get(site.port, "/live/healthz")[0] == 200
    assert "No response returned" not in site.log()


def stall(site, path):
    peer = site.clients.enter_context(socket.socket())
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.connect(("127.0.0.1", site.port))
    peer.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert peer.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("kind", ["handover", "handover-asyncio", "uvicorn"])
def test_open_streams_do_not_hold_up_shutdown(cleanup, tmp_path, redis, kind):
    site = start(cleanup, tmp_path, kind, redis)
    streams = [EventStream(site, path) for path in ("/events/1", "/live/sse?topic=1&token=all")]
    peer = site.open("/live/ws?token=all")
    stall(site, "/events/stalled")
    redis.write(2000, device="stalled", size=4000)
    until(lambda: site.get()["buffered_bytes"] > 1 << 20)
    late = cleanup.enter_context(socket.create_connection(("127.0.0.1", site.port)))
    late.sendall(b"GET /events/1?wait=1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    until(lambda: "waiting" in site.log())
    site.process.send_signal(signal.SIGTERM)
    assert peer.ending().code in (1001, 1012)
    for stream in streams:
        assert b"retry" in stream.response.read()
    site.process.wait(PATIENCE)
    assert "Application shutdown complete" in site.log()
    assert "ERROR" not in site.log()


def test_hypercorn_shuts_down_with_an_open_stream(cleanup, tmp_path, redis):
    site = start(cleanup, tmp_path, "hypercorn", redis)
    assert EventStream(site, "/events/1").block()["retry"] == "1000"
    site.process.send_signal(signal.SIGTERM)
    assert site.process.wait(PATIENCE) == 0


@pytest.mark.unsanitized
def test_a_stalled_stream_takes_bounded_memory_and_is_dropped(cleanup, tmp_path, start_redis):
    redis = start_redis()
    site = start(cleanup, tmp_path, "uvicorn", redis, TEST_PING="1")
    assert get(site.port, "/events/7?seconds=0.01")[0] == 200
    folder = f"/proc/{site.process.pid}/fd"
    until(lambda: site.get()["connections"] == 0)
    descriptors, before = len(os.listdir(folder)), resident_mib(site.process.pid)
    stall(site, "/events/7")
    for _ in range(10):
        redis.write(1000, size=10_000)
    assert resident_mib(site.process.pid) - before < 60
    until(lambda: site.get()["connections"] == 0)
    until(lambda: len(os.listdir(folder)) <= descriptors + 1)
    assert "ERROR" not in site.log()


def test_under_the_test_client_and_started_afresh():
    app = create_app("memory://mounted")
    for number in range(2):
        with TestClient(app) as client, fanhub.Hub("memory://mounted") as producer:
            with client.websocket_connect("/live/ws", subprotocols=["bearer", "all"]) as peer:
                peer.send_json({"op": "subscribe", "topic": "7"})
                assert peer.receive_json()["op"] == "subscribed"
                producer.publish(7, {"Id": number})
                assert peer.receive_json()["data"]["Id"] == number
            assert ids(client.get("/live/history?token=all").json()["rows"]) == [number]
            with pytest.raises(WebSocketDenialResponse) as denial:
                client.websocket_connect("/live/ws").__enter__()
            assert denial.value.status_code == 403
            assert client.get("/live/healthz", headers={"X": "a\r\nB: c"}).status_code == 400


@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize("path", ["/live/healthz", "/api/live/healthz"])
def test_below_a_root_path(memory, path):
    app = FastAPI(root_path="/api")
    app.mount("/live", memory.asgi(public=True))
    assert TestClient(app).get(path).json() == {"status": "ok"}


def test_a_hub_that_cannot_start_answers_503(start_redis, caplog):
    gone = start_redis()
    gone.stop()
    answer = TestClient(fanhub.Hub(gone.url).asgi(public=True)).get("/healthz")
    assert (answer.status_code, str(gone.port) in answer.text) == (503, False)
    assert str(gone.port) in caplog.text


def test_mistakes_are_refused_at_once(memory):
    with pytest.raises(ValueError, match="set authorize, or public=True"):
        memory.asgi()
    with pytest.raises(TypeError, match="no option 'tls'"):
        memory.asgi(public=True, tls="a.pem")
    with pytest.raises(TypeError, match="the route's Request"):
        memory.sse(7, 7)
    with pytest.raises(TypeError, match="no option 'on_gap'"):
        memory.sse(Request({"type": "http"}), 7, on_gap=print)
