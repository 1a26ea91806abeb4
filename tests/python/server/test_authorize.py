"""Who may read what on the native server."""

import asyncio
import contextlib
import gc
import json
import socket
import threading
import time

import fanhub
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support import ids, until
from support.client import get

SECRET = "s" * 32
GUARDED = ["/ws", "/ws/data/7", "/sse?topic=7", "/metrics"]


def bearer(claims, key=SECRET, algorithm="HS256"):
    token = jwt.encode(claims, key and jwt.Key.load(key, algorithm), algorithm)
    return {"Authorization": "Bearer " + token}


def test_what_a_client_may_not_read_never_reaches_it(redis, connect, client):
    topics = ["7", "70", "a/1", "a", "b/1"]
    hub = connect(retain=True)
    past = redis.write(5, device=lambda number: topics[number % 5])
    until(lambda: hub.stats()["retained"] == 5)
    port = hub.listen(port=0, authorize=lambda _: [7, fanhub.Prefix("a/")]).port
    for path in ("/ws/data/70", "/ws/data/a", "/sse?topic=7&topic=70", "/sse?prefix=b"):
        assert client(port, path).status == 403

    sockets = [client(port, "/ws") for _ in range(3)]
    for peer, options in zip(sockets, ({}, {"since": "0"}, {"snapshot": True}), strict=True):
        peer.ask("subscribe", topics=[70, "a"], prefixes=["b"], **options)
        assert [message["op"] for message in peer.settle()] == ["error"] * 3
        peer.subscribe(prefix="", **options)
    stream = client(port, "/sse?prefix=&since=0")
    live = redis.write(10, device=lambda number: topics[number % 5])
    allowed = [number for number in past + live if number % 5 in (0, 2)]
    assert ids(sockets[0].events(4)) == allowed[2:]
    assert ids(sockets[1].events(6)) == ids(sockets[2].events(6)) == allowed
    blocks = [stream.server_sent() for _ in range(7)][1:]
    assert [json.loads(block["data"])["data"]["Id"] for block in blocks] == allowed


@pytest.mark.parametrize("verdict", [None, False, [], "", True, 1.5, [None], fanhub.Grant(7, -1)])
def test_anything_but_topics_refuses(memory, client, verdict):
    port = memory.listen(port=0, authorize=lambda _: verdict).port
    assert {client(port, path).status for path in GUARDED} == {403}
    assert [get(port, path)[0] for path in ("/", "/healthz")] == [200, 200]


def test_an_authorize_that_is_falsy_still_guards(memory, client):
    class Sessions(dict):
        def __call__(self, request):
            return self.get(request.token)

    assert client(memory.listen(port=0, authorize=Sessions()).port, "/ws").status == 403


def test_the_request(memory, client):
    requests = []
    port = memory.listen(port=0, authorize=lambda request: requests.append(request) or 0).port
    headers = {"Cookie": 'odd={"a": 1}; session="abc"', "X-Forwarded-For": "192.0.2.1"}
    assert client(port, "/ws/data/%30?a=b+c&token=one", headers).status == 101
    client(port, "/ws", {"authorization": "bearer two"})
    peer = client(port, "/ws", {"Sec-WebSocket-Protocol": "Bearer, three"})
    assert peer.headers["Sec-WebSocket-Protocol"] == "Bearer"
    assert [request.token for request in requests] == ["one", "two", "three"]
    first = requests[0]
    assert (first.path, first.query["a"], first.client) == ("/ws/data/0", "b c", "127.0.0.1")
    assert (first.cookies["session"], first.headers["x-forwarded-for"]) == ("abc", "192.0.2.1")
    assert "one" not in repr(first)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_refuses_and_is_logged_without_the_token(memory, client, caplog, is_async):
    def look_up(request):
        return {"good": 7}[request.token]

    async def look_up_later(request):
        await asyncio.sleep(0)
        return look_up(request)

    port = memory.listen(port=0, authorize=look_up_later if is_async else look_up).port
    gc.collect()
    assert client(port, "/ws/data/7?token=good").status == 101
    assert client(port, "/ws/data/7?token=hunter2").status == 403
    assert "KeyError" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_coroutine_runs_on_the_loop_that_listened(client):
    async def main():
        async def authorize(_):
            return 7 if asyncio.get_running_loop() is loop else None

        loop = asyncio.get_running_loop()
        async with fanhub.Hub("memory://") as hub:
            server = await hub.listen_async(port=0, authorize=authorize)
            return (await asyncio.to_thread(client, server.port, "/ws/data/7")).status

    assert asyncio.run(main()) == 101


def test_a_slow_authorize_holds_up_nobody_and_takes_bounded_threads(memory, client, cleanup):
    release, entered = threading.Event(), []
    cleanup.callback(release.set)

    def authorize(request):
        if "slow" in request.query:
            entered.append(request)
            release.wait()
        return 7

    def wait_at_the_gate():
        waiting = cleanup.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
        waiting.sendall(b"GET /metrics?slow HTTP/1.1\r\n\r\n")
        return waiting

    port = memory.listen(port=0, authorize=authorize).port
    crowd = [wait_at_the_gate()]
    until(lambda: entered)
    peer = client(port, "/ws/data/7")
    crowd += [wait_at_the_gate() for _ in range(99)]
    until(lambda: len(entered) == 32)
    memory.dispatch(7, {})
    assert (peer.text(), get(port, "/healthz")[0], len(entered)) == ("{}", 200, 32)
    release.set()
    assert {waiting.recv(12) for waiting in crowd} == {b"HTTP/1.1 200"}


def test_an_authorize_that_never_answers(connect, client, cleanup):
    release = threading.Event()
    cleanup.callback(release.set)
    hub = connect("memory://", ping_interval=0.1)
    server = hub.listen(port=0, authorize=lambda _: release.wait() and 7)
    assert client(server.port, "/ws").status == 503
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as waiting:
        waiting.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        server.close()
        with contextlib.suppress(ConnectionResetError):
            assert b"200" not in waiting.recv(12)


def test_a_connection_ends_when_its_grant_expires(memory, client):
    port = memory.listen(port=0, authorize=lambda _: fanhub.Grant(7, expires=0.5)).port
    many, one, stream = (client(port, path) for path in GUARDED[:3])
    assert many.ending().args == one.ending().args == (1008, "expired")
    until(lambda: not stream.server_sent())
    until(lambda: not memory.has_subscribers(7))


def test_tokens(memory, client, caplog):
    port = memory.listen(port=0, authorize=fanhub.Jwt(SECRET, audience="app")).port
    good = {"topics": [7, "x"], "prefixes": ["a/"], "aud": "app"}

    def status(topic, headers):
        return client(port, f"/ws/data/{topic}", headers).status

    assert [status(topic, bearer(good)) for topic in (7, "x", "a/1", 8)] == [101, 101, 101, 403]
    assert status(8, bearer(good | {"prefixes": [""], "iat": time.time() + 5})) == 101
    assert status(7, bearer(good | {"nbf": time.time() + 20})) == 101
    refused = [
        bearer(good, "x" * 32),
        {},
        bearer(good, None, "none"),
        bearer(good | {"exp": time.time() - 1}),
        bearer(good | {"nbf": time.time() + 60}),
        bearer(good | {"aud": "other"}),
        bearer({"aud": "app"}),
        bearer({"aud": "app", "topics": "17"}),
        bearer({"aud": "app", "topics": {"7": 1}}),
        bearer({"aud": "app", "topics": ["*"]}),
    ]
    assert {status(7, headers) for headers in refused} == {403}
    assert client(port, "/ws", bearer(good | {"exp": time.time() + 2})).ending().code == 1008
    assert "Signature verification failed" in caplog.text
    assert "eyJ" not in caplog.text


def test_tokens_signed_with_a_private_key(memory, client):
    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    port = memory.listen(port=0, authorize=fanhub.Jwt(public, "ES256")).port
    assert client(port, "/ws", bearer({"topics": 7}, key, "ES256")).status == 101
    assert client(port, "/ws", bearer({"topics": 7})).status == 403
    for arguments in ((public,), ("short",), (SECRET, "none"), (SECRET, "RS256"), (SECRET, "x")):
        with pytest.raises(fanhub.InvalidValueError):
            fanhub.Jwt(*arguments)
