import json
import socket
import time
from urllib.parse import quote

import fanhub
import pytest
from support import accepts, ids, python, until
from support.client import BINARY, CLOSE, PING, PONG, TEXT, get
from websockets.sync.client import connect as websocket


@pytest.fixture
def port(memory):
    return memory.listen(port=0).port


def test_a_standard_client_gets_each_record_of_its_topic(redis, hub):
    url = f"ws://127.0.0.1:{hub.listen(port=0).port}/ws/data"
    with websocket(f"{url}/0", proxy=None) as even, websocket(f"{url}/1", proxy=None) as odd:
        written = redis.write(10_000, device=lambda number: number % 2)
        assert [json.loads(even.recv())["Id"] for _ in range(5000)] == written[::2]
        assert [json.loads(odd.recv())["Id"] for _ in range(5000)] == written[1::2]
    until(lambda: hub.stats()["topics"] == 0)


@pytest.mark.parametrize("topic", ["plant 1/温度", "*", "a+b%", "a?b#c", "007"])
def test_any_topic_text_is_exact_and_subscribed_by_the_handshake(memory, port, client, topic):
    peer = client(port, f"/ws/data/{quote(topic, safe='/+*')}?token=ignored")
    assert (memory.dispatch(7, {}), memory.dispatch(topic, {"Id": 1})) == (0, 1)
    assert peer.text() == '{"Id":1}'


def test_plain_requests(port):
    assert get(port, "/ws/data/7")[0] == 400
    assert get(port, "/ws/data/")[0] == get(port, "/nowhere")[0] == 404
    assert get(port, "/healthz?probe=1") == (200, '{"status":"ok"}')
    assert get(port, "/healthz", method="HEAD") == (200, "")
    assert get(port, "/healthz", method="POST")[0] == 405
    assert "<title>fanhub</title>" in get(port, "/")[1]


@pytest.mark.parametrize(
    ("headers", "option"),
    [
        ({"Origin": "http://evil.example"}, "origins"),
        ({"Origin": "null"}, "origins"),
        ({"Origin": "http://127.0.0.1:1"}, "origins"),
        ({"Origin": "https://app.example.evil.example"}, "origins"),
        ({"Origin": "http://app.example"}, "origins"),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, "hosts"),
        ({"Host": "127.0.0.1.evil.example"}, "hosts"),
        ({"X-Forwarded-For": "192.0.2.1"}, "public"),
        ({"forwarded": "for=192.0.2.1"}, "public"),
        ({"Origin": "https://app.example"}, None),
        ({"Host": "localhost:99", "Origin": "http://localhost:99"}, None),
        ({"Host": "[::1]:80", "Origin": "http://[::1]"}, None),
        ({"Host": "Box.Example:8", "Origin": "https://box.example:8"}, None),
        ({"Cookie": "a=" + "b" * 16_000}, None),
    ],
)
def test_guards(connect, client, caplog, headers, option):
    hub = connect("memory://", origins="HTTPS://App.Example:443/", hosts=["box.example:80"])
    port = hub.listen(port=0).port
    statuses = client(port, "/ws/data/7", headers).status, get(port, "/healthz", headers)[0]
    assert statuses == ((403, 403) if option else (101, 200))
    assert hub.has_subscribers(7) == (option is None)
    if option:
        until(lambda: option in caplog.text)


def test_beyond_loopback_or_through_a_proxy_needs_public(memory, client):
    with pytest.raises(ValueError, match="public"):
        memory.listen("0.0.0.0", 0)
    port = memory.listen("localhost", 0, public=True).port
    assert client(port, "/ws/data/7", {"X-Forwarded-For": "192.0.2.1"}).status == 101
    assert client(port, "/ws/data/7", {"Origin": "http://evil.example"}).status == 403


def test_a_port_in_use(memory, port):
    with pytest.raises(OSError, match=f"port {port}: Address already in use"):
        memory.listen(port=port)


def test_closing_sends_close_frames_and_frees_the_port(memory, client):
    server = memory.listen(port=0)
    kept = client(memory.listen(port=0).port, "/ws/data/7")
    idle, stalled = client(server.port, "/ws/data/8"), client(server.port, "/ws/data/9")
    for _ in range(200):
        memory.dispatch(9, {"Value": "x" * 30_000})
    server.close()
    server.close()
    assert (idle.ending().code, stalled.ending().code) == (1001, 1001)
    assert not accepts(server.port)
    assert memory.dispatch(7, {"Id": 1}) == 1
    memory.close()
    assert (ids(kept.records(1)), kept.ending().code) == ([1], 1001)


def test_pings_and_closes_are_answered_and_messages_ignored(memory, port, client):
    peer = client(port, "/ws/data/7")
    peer.send(TEXT, b"hel", final=False)
    peer.send(PING, b"between")
    peer.send(0, b"lo" * 5000)
    peer.send(BINARY, b"\xff")
    assert peer.frame() == (PONG, b"between")
    peer.send(CLOSE, (4000).to_bytes(2))
    assert peer.ending().code == 4000
    assert peer.socket.recv(1) == b""
    until(lambda: not memory.has_subscribers(7))


def test_pongs_never_split_a_record(memory, port, client):
    peer = client(port, "/ws/data/7", small_buffer=True)
    for number in range(20):
        memory.dispatch(7, {"Id": number, "Value": "x" * 300_000})
    for number in range(20):
        peer.send(PING, b"p")
        assert ids(peer.records(1)) == [number]


@pytest.mark.parametrize(
    ("raw", "code"),
    [
        (b"\x81\x01x", 1002),
        (b"\x83\x80\0\0\0\0", 1002),
        (b"\x81\x81\0\0\0\0\xff", 1007),
        (b"\x82\xff" + (1 << 40).to_bytes(8) + bytes(4), 1009),
    ],
    ids=["unmasked", "unknown opcode", "not UTF-8", "too large"],
)
def test_a_bad_frame_costs_only_its_connection(memory, port, client, raw, code):
    good, bad = client(port, "/ws/data/7"), client(port, "/ws/data/7")
    bad.socket.sendall(raw)
    assert bad.ending().code == code
    until(lambda: memory.stats()["sockets"] == 1)
    memory.dispatch(7, {"Id": 1})
    assert ids(good.records(1)) == [1]


@pytest.mark.parametrize(
    ("raw", "status"),
    [(b"\0\xff\r\n\r\n", b"400"), (b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000, b"431")],
    ids=["garbage", "too large"],
)
def test_a_bad_request_is_answered(port, raw, status):
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.sendall(raw)
        assert peer.recv(100).split()[1] == status


def test_a_bad_handshake_leaves_no_subscriber(memory, port, client):
    assert client(port, "/ws/data/7", {"Sec-WebSocket-Version": "8"}).status == 426
    assert client(port, "/ws/data/7", {"Sec-WebSocket-Key": ""}).status == 400
    until(lambda: not memory.has_subscribers(7))


def test_a_peer_that_pings_and_never_reads_is_dropped(memory, port, client):
    peer = client(port, "/ws/data/7", small_buffer=True)
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(1_000_000):
            peer.send(PING, b"p" * 125)
    until(lambda: not memory.has_subscribers(7))


def test_silent_peers_are_removed_and_those_that_answer_stay(connect, client):
    hub = connect("memory://", ping_interval=0.5)
    port = hub.listen(port=0).port
    with (
        socket.create_connection(("127.0.0.1", port), timeout=20) as unfinished,
        websocket(f"ws://127.0.0.1:{port}/ws/data/8", ping_interval=None, proxy=None) as alive,
    ):
        unfinished.sendall(b"GET /ws/da")
        vanished = client(port, "/ws/data/7")
        assert vanished.frame() == (PING, b"")
        until(lambda: not hub.has_subscribers(7))
        assert unfinished.recv(1) == b""
        assert hub.dispatch(8, {}) == hub.stats()["topics"] == 1
        assert alive.recv() == "{}"


def test_a_peer_that_talks_but_accepts_no_bytes_is_removed(connect, client):
    hub = connect("memory://", ping_interval=0.25)
    peer = client(hub.listen(port=0).port, "/ws/data/7", small_buffer=True)
    hub.dispatch(7, {"Value": "x" * 4_000_000})
    with pytest.raises(ConnectionError):
        until(lambda: peer.send(PONG))


@pytest.mark.unsanitized
def test_running_out_of_descriptors_neither_spins_nor_ends_the_server(spawn, client):
    script = """
        import resource, fanhub
        hub = fanhub.connect("memory://")
        port = hub.listen(port=0).port
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        print(port, flush=True)
        hub.run()
    """
    process = spawn(python(script))
    port = int(process.stdout.readline())

    def cpu_ticks():
        with open(f"/proc/{process.pid}/stat") as stat:
            return sum(map(int, stat.read().split()[13:15]))

    crowd = [socket.create_connection(("127.0.0.1", port)) for _ in range(60)]
    assert "Too many open files" in process.stderr.readline()
    before = cpu_ticks()
    time.sleep(0.5)
    assert cpu_ticks() - before < 10
    for peer in crowd:
        peer.close()
    assert client(port, "/ws/data/7").status == 101


def test_a_server_keeps_its_hub(client):
    server = fanhub.connect("memory://").listen(port=0)
    port = server.port
    assert client(port, "/ws/data/7").status == 101
    del server
    assert not accepts(port)


def test_a_list_may_take_several_header_lines(memory, client):
    port = memory.listen(port=0, authorize=lambda request: request.token).port
    for protocols in (["bearer", "7"], ["bearer , 7", "other"]):
        headers = {"Connection": ["keep-alive", "Upgrade"], "Sec-WebSocket-Protocol": protocols}
        peer = client(port, "/ws/data/7", headers)
        assert (peer.status, peer.headers["Sec-WebSocket-Protocol"]) == (101, "bearer")


def test_a_target_may_be_a_whole_url(memory, port, client):
    peer = client(port, f"HTTP://localhost:{port}/ws/data/7?latest=true", {"Host": "other.example"})
    memory.dispatch(7, {"Id": 1})
    assert peer.records(1) == [{"Id": 1}]
    statuses = {
        f"ws://localhost:{port}/ws": 101,
        f"http://localhost:{port}": 200,
        f"http://localhost:{port}?a=/b": 200,
        "http://other.example/ws": 403,
        "http:///ws": 400,
        "http://user@localhost/ws": 400,
    }
    assert {target: client(port, target).status for target in statuses} == statuses
