"""`hub.serve`. One set of tests runs with the hand-over and through ASGI sends."""

import asyncio
import contextlib
import datetime
import signal
import time

import fanhub
import pytest
from fastapi import FastAPI, WebSocket
from starlette.testclient import TestClient
from support import ids, resident_mib, until
from support.asgi_sites import COMMANDS, InProcessSite, Site
from support.client import BINARY, CLOSE, TEXT

HANDOVERS = ["handover", "handover-asyncio"]
UVICORNS = [*HANDOVERS, "uvicorn", "tls", "tls-asyncio"]
ADVICE = "--ws fanhub.uvicorn:protocol"


def start(cleanup, folder, kind, redis, **environment):
    if kind == "testclient":
        return InProcessSite(cleanup, redis.url)
    environment["TEST_REDIS"] = redis.url
    return Site(cleanup, folder, COMMANDS[kind], environment, tls="tls" in kind).wait()


@pytest.fixture(scope="module", params=[*COMMANDS, "testclient"])
def shared_site(request, tmp_path_factory, redis):
    with contextlib.ExitStack() as stack:
        site = start(stack, tmp_path_factory.mktemp("site"), request.param, redis)
        site.kind = request.param
        yield site


@pytest.fixture
def site(shared_site, redis):
    """Each test must leave nothing behind."""
    with shared_site.visit(redis):
        yield shared_site
    until(lambda: shared_site.get()["subscribers"] == shared_site.get()["requests"] == 0)


def test_each_record_arrives_in_order(site, redis):
    sockets = [site.open(f"/ws/data/{device}") for device in (0, 1, "*")]
    written = redis.write(4000, device=lambda number: number % 2)
    for device in (0, 1):
        assert ids(sockets[device].records(2000)) == [n for n in written if n % 2 == device]
    written = redis.write(1, device="*")
    assert sockets[2].text() == f'{{"Id":{written[0]},"DeviceId":"*","Value":"v"}}'


def test_refusals(site):
    assert site.open("/ws/data/7?token=bad").status == 403
    assert site.open("/ws/data/7", {"Origin": "https://evil.example"}).status == 403
    assert site.open("/ws/data/7?expires=0").status == 403
    assert site.get()["subscribers"] == 0
    assert site.open("/ws/data/7", {"Origin": "https://front.example"}).status == 101
    own = {"Host": "app.example", "Origin": "https://app.example"}
    assert site.open("/ws/data/7", own).status == 101


def test_a_disconnect_on_a_silent_topic_frees_the_subscription(site):
    peer = site.open("/ws/data/silent")
    assert (site.get()["topics"], site.get()["requests"]) == (1, 1)
    peer.close()
    until(lambda: site.get()["topics"] == 0)


def test_subscribes_options(site, redis):
    first = redis.add({"DeviceId": "o", "Id": -1})
    written = redis.write(3, device="o")
    assert ids(site.open(f"/ws/data/o?since={first}").records(3)) == written
    assert ids(site.open(f"/ws/data/o?since={first}&latest=1").records(1)) == written[-1:]
    assert ids(site.open("/ws/data/o?snapshot=1&since=").records(1)) == written[-1:]


def test_a_subprotocol(site):
    peer = site.open("/ws/data/7?subprotocol=v2", {"Sec-WebSocket-Protocol": "v1, v2"})
    assert peer.headers["Sec-WebSocket-Protocol"] == "v2"


@pytest.mark.parametrize("detach", [False, True])
def test_a_name_replaces_and_closes_a_socket(site, detach):
    first, second = (site.open(f"/ws/data/7?name=ann&detach={detach}") for _ in range(2))
    assert first.ending().code == 1000
    assert site.get("/hub/unsubscribe/ann") is True
    assert second.ending().code == 1000


@pytest.mark.parametrize("detach", [False, True])
def test_expiry_closes_a_socket(site, detach):
    ending = site.open(f"/ws/data/7?expires={time.time() + 1}&detach={detach}").ending()
    assert (ending.code, ending.reason) == (1008, "expired")


def test_detach_frees_the_request_where_there_is_a_handover(site, redis):
    peer = site.open("/ws/data/7?detach=1")
    until(lambda: site.get()["requests"] == (0 if site.kind in HANDOVERS else 1))
    written = redis.write(2)
    assert ids(peer.records(2)) == written


def test_messages_both_ways(site, redis):
    peer = site.open("/talk")
    for _ in range(20):
        peer.send(TEXT, "é".encode() * 50_000)
    peer.send(BINARY, b"")
    heard = [{"heard": "str", "size": 50_000}] * 20 + [{"heard": "bytes", "size": 0}]
    assert peer.records(21) == heard
    written = redis.write(1, device="a/1")
    assert ids(peer.records(1)) == written
    peer.send(TEXT, b"quit")
    ending = peer.ending()
    assert (ending.code, ending.reason) == (4000, "as asked")


def test_a_gap_closes_the_socket_unless_the_app_takes_it(site, redis):
    plain, talking = site.open("/ws/data/7"), site.open("/talk")
    written = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
    ending = plain.ending()
    assert (ending.code, ending.reason) == (1013, "gap: trimmed")
    assert talking.records(1) == [{"gap": "trimmed"}]
    talking.send(TEXT, b"reloaded")
    assert talking.records(1) == [{"gap": "over"}]
    assert ids(talking.records(2)) == written[-2:]


def test_cancelling_ends_the_subscription_and_leaves_the_socket_to_the_app(site):
    peer = site.open("/cancelled")
    peer.send(TEXT, b"cancel")
    assert peer.text() == "cancelled"
    until(lambda: site.get()["subscribers"] == 0)
    peer.send(TEXT, b"bye")
    ending = peer.ending()
    assert (ending.code, ending.reason) == (4001, "bye")


def test_a_socket_that_the_app_has_accepted(site, redis):
    peer = site.open("/greeted")
    assert peer.text() == "hello"
    until(lambda: site.get()["subscribers"] == 1)
    written = redis.write(2)
    assert ids(peer.records(2)) == written


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.unsanitized
def test_a_stalled_client_is_bounded_and_then_gets_everything(cleanup, tmp_path, redis, kind):
    site = start(cleanup, tmp_path, kind, redis)
    stalled, healthy = site.open("/ws/data/7", small_buffer=True), site.open("/ws/data/7")
    written, resident = [], []
    for _ in range(60):
        written += redis.write(100, size=10_000)
        assert ids(healthy.records(100)) == written[-100:]
        resident.append(resident_mib(site.get()["pid"]))
    assert resident[-1] - resident[10] < 15
    assert ids(stalled.records(6000)) == written
    redis.client.xtrim("DeviceData", 1, approximate=False)
    assert site.log().count(ADVICE) == (0 if kind in HANDOVERS else 1)


@pytest.mark.parametrize("kind", ["handover", "uvicorn", "hypercorn"])
def test_a_client_that_never_reads_is_removed(cleanup, tmp_path, redis, kind):
    site = start(cleanup, tmp_path, kind, redis, TEST_PING="0.25")
    site.open("/ws/data/7", small_buffer=True)
    redis.write(100, size=100_000)
    until(lambda: site.get()["subscribers"] == site.get()["requests"] == 0)


@pytest.mark.parametrize("kind", UVICORNS)
def test_sigterm_ends_idle_and_stalled_clients_and_the_log_is_clean(cleanup, tmp_path, redis, kind):
    site = start(cleanup, tmp_path, kind, redis)
    idle = [site.open("/ws/data/8"), site.open("/ws/data/8?detach=1"), site.open("/talk")]
    for detach in (0, 1):
        site.open(f"/ws/data/9?detach={detach}", small_buffer=True)
    site.open("/ws/data/8").close()
    polite = site.open("/ws/data/8")
    polite.send(CLOSE, (1000).to_bytes(2))
    assert polite.ending().code == 1000
    entries = site.get()["entries"]
    redis.write(100, device=9, size=100_000)
    until(lambda: site.get()["entries"] == entries + 100)
    site.process.send_signal(signal.SIGTERM)
    assert {peer.ending().code for peer in idle} <= {1001, 1012}
    site.process.wait(timeout=10)
    assert "Application shutdown complete" in site.log()
    assert "ERROR" not in site.log()
    assert "Traceback" not in site.log()


@pytest.mark.parametrize("kind", ["handover", "uvicorn"])
def test_an_error_in_on_message_reaches_the_server_and_ends_the_socket(
    cleanup, tmp_path, redis, kind
):
    site = start(cleanup, tmp_path, kind, redis)
    peer = site.open("/talk")
    peer.send(TEXT, b"fail")
    assert peer.ending().code == 1011
    until(lambda: "ValueError: as asked" in site.log() and site.get()["subscribers"] == 0)


@pytest.mark.parametrize("kind", ["handover", "uvicorn"])
def test_a_client_that_speaks_and_leaves_is_heard_out(cleanup, tmp_path, redis, kind):
    site = start(cleanup, tmp_path, kind, redis)
    peer = site.open("/talk")
    peer.socket.sendall(b"\x81\x84\0\0\0\0note" * 20 + b"\x88\x80\0\0\0\0")
    peer.ending()
    redis.write(5)
    until(lambda: site.get()["notes"] == 20 and site.get()["subscribers"] == 0)
    assert "Traceback" not in site.log()


def test_lifespan_runs_an_app_many_times_and_inside_its_own():
    hub = fanhub.Hub("memory://")
    seen = []

    @hub.on(7)
    async def handler(event):
        seen.append(asyncio.get_running_loop())

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with hub.lifespan(app):
            yield

    for run, app in enumerate([FastAPI(lifespan=hub.lifespan), FastAPI(lifespan=lifespan)] * 2):
        with TestClient(app):
            assert hub.dispatch(7, {}) == 1
        assert len(set(seen)) == run + 1
    with pytest.raises(fanhub.ClosedError):
        hub.dispatch(7, {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"detach": True, "on_message": print}, "nobody to call"),
        ({"subprotocol": "a\r\nSet-Cookie: b"}, "one token"),
        ({"expires": datetime.datetime(2030, 1, 1)}, "no time zone"),
        ({"expires": 1.7e12}, "milliseconds"),
        ({"expires": "soon"}, "expires must be"),
    ],
)
def test_bad_options_raise_before_the_socket_is_accepted(memory, options, cause):
    app = FastAPI()

    @app.websocket("/")
    async def route(ws: WebSocket):
        await memory.serve(ws, 7, **options)

    with pytest.raises(fanhub.Error, match=cause), TestClient(app).websocket_connect("/"):
        pass


@pytest.mark.parametrize("path", ["/ws", "/ws?detach=1"])
def test_the_protocol_delivers_what_is_allowed_and_resumes(site, redis, path):
    peer = site.open(path)
    peer.ask("subscribe", topics=[7, 9], prefix="")
    answers = peer.messages(3)
    assert [answer["op"] for answer in answers] == ["subscribed", "error", "subscribed"]
    written = redis.write(4000, device=lambda number: [7, 8, "a/1", 9][number % 4])
    allowed = [number for number in written if number % 4 != 3]
    events = peer.messages(3000)
    assert ids(event["data"] for event in events) == allowed
    again = site.open(path)
    again.subscribe(prefix="", since=events[999]["pos"])
    assert ids(again.events(2000)) == allowed[1000:]


def test_the_protocol_reports_gaps_errors_and_limits(site, redis):
    peer = site.open("/ws", {"Sec-WebSocket-Protocol": "bearer, token"})
    assert peer.headers["Sec-WebSocket-Protocol"] == "bearer"
    peer.send(TEXT, b"{")
    assert peer.message()["op"] == "error"
    peer.subscribe(topic=7)
    written = redis.write(10, then=["XTRIM", "DeviceData", "MAXLEN", 1])
    assert peer.message() == {"op": "gap", "topic": "7", "reason": "trimmed"}
    assert ids(peer.events(1)) == written[-1:]
    peer.ask("subscribe", topics=[f"a/{number}" for number in range(5)])
    assert peer.ending().code == 1009


def test_the_protocol_refuses_and_expires(site):
    assert site.open("/ws?nothing=1").status == 403
    assert site.open("/ws", {"Origin": "https://evil.example"}).status == 403
    assert site.open("/ws?expires=0.3").ending().code == 1008


@pytest.mark.parametrize("shared_site", UVICORNS, indirect=True)
def test_a_list_may_take_several_header_lines(site):
    headers = {"Connection": ["keep-alive", "Upgrade"], "Sec-WebSocket-Protocol": ["bearer", "a"]}
    peer = site.open("/ws", headers)
    assert (peer.status, peer.headers["Sec-WebSocket-Protocol"]) == (101, "bearer")
    assert peer.subscribe(topic=7)


@pytest.mark.parametrize("shared_site", HANDOVERS, indirect=True)
def test_a_target_may_be_a_whole_url(site, redis):
    peer = site.open("ws://app.example/ws/data/%37?name=a", {"Origin": "https://app.example"})
    written = redis.write(1)
    assert ids(peer.records(1)) == written
    assert site.get("/hub/unsubscribe/a")
    assert site.open("ws://user@app.example/ws/data/7").status == 403


@pytest.mark.parametrize("route", ["/ws/data/7?throttle=0.1", "/ws"])
def test_a_throttle_spaces_batches_and_loses_nothing(site, redis, route):
    peer = site.open(route)
    if route == "/ws":
        peer.subscribe(topic=7, throttle=0.1)
    read = peer.events if route == "/ws" else peer.records
    start = time.monotonic()
    for _ in range(3):
        assert redis.write(5) == ids(read(5))
    assert time.monotonic() - start >= 0.2
