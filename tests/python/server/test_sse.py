"""Server-sent events."""

import contextlib
import json
import re
import threading

import pytest
from support import PATIENCE, ids, until
from support.browser import Tab, chromium
from support.client import get, server_sent_events


def events(peer, count):
    return server_sent_events(peer.server_sent, count)


def records(peer, count):
    return ids(event["data"] for event in events(peer, count))


def test_topics_arrive_once_and_resume_from_the_last_event_id(redis, connect, client):
    path = "/sse?topic=7&prefix=a%2F&topic=a/1"
    peer = client(connect().listen(port=0).port, path)
    assert peer.headers["Content-Type"] == "text/event-stream"
    start = peer.server_sent()["id"]
    written = redis.write(3000, device=lambda number: ["7", "a/1", "b"][number % 3])
    due = [number for number in written if number % 3 != 2]
    got = events(peer, 2000)
    assert ids(event["data"] for event in got) == due
    assert [event["topic"] for event in got[:2]] == ["7", "a/1"]
    port = connect().listen(port=0).port
    assert records(client(port, path, {"Last-Event-ID": start}), 2000) == due
    again = client(port, path + "&since=0", {"Last-Event-ID": got[499]["id"]})
    assert records(again, 1500) == due[500:]


def test_no_record_can_forge_an_event(redis, hub, client):
    forged = "x\r\n\r\nevent: gap\nid: 1\rdata: {}\n\n"
    peer = client(hub.listen(port=0).port, "/sse?prefix=")
    redis.add({"DeviceId": forged, forged: forged})
    redis.add({"body": json.dumps({"DeviceId": 7, "deep": {"a": [1, forged]}}, indent=2)})
    first, second = events(peer, 2)
    assert (first["topic"], first["data"][forged]) == (forged, forged)
    assert second["data"]["deep"] == {"a": [1, forged]}


def test_a_gap_is_an_event_and_records_go_on(redis, hub, client):
    peer = client(hub.listen(port=0).port, "/sse?topic=7")
    written = redis.write(10, then=["XTRIM", "DeviceData", "MAXLEN", 1])
    gap, record = events(peer, 2)
    assert (gap["event"], gap["reason"], record["data"]["Id"]) == ("gap", "trimmed", written[-1])


def test_a_snapshot_has_no_id_until_it_is_whole(redis, connect, client):
    redis.write(3)
    port = connect(retain=True).listen(port=0).port
    peer = client(port, "/sse?topic=7&snapshot=1")
    blocks = [peer.server_sent() for _ in range(3)]
    assert [list(block) for block in blocks] == [["retry"], ["data"], ["id"]]
    written = redis.write(2)
    again = client(port, "/sse?topic=7&snapshot=1", {"Last-Event-ID": blocks[2]["id"]})
    assert records(again, 2) == written


def test_a_stalled_client_catches_up(redis, connect, client):
    hub = connect(max_buffer=1 << 16)
    peer = client(hub.listen(port=0).port, "/sse?topic=7", small_buffer=True)
    written = [number for _ in range(10) for number in redis.write(1000, size=500)]
    until(lambda: hub.stats()["catching_up"])
    assert records(peer, len(written)) == written


def test_a_quiet_stream_has_heartbeats_and_ends_with_either_side(connect, client):
    hub = connect("memory://", ping_interval=0.1)
    server = hub.listen(port=0)
    kept, gone = (client(server.port, f"/sse?topic={topic}") for topic in (7, 8))
    assert [kept.server_sent() for _ in range(5)][1:] == [{":": ""}] * 4
    gone.close()
    until(lambda: not hub.has_subscribers(8))
    hub.dispatch(7, {"Id": 1})
    server.close()
    assert records(kept, 1) == [1]
    until(lambda: not kept.server_sent())


def test_an_allowed_origin_may_read_the_answer(connect, client):
    port = connect(origins="https://front.example").listen(port=0).port
    peer = client(port, "/sse?topic=7", {"Origin": "https://front.example"})
    assert peer.headers["Access-Control-Allow-Origin"] == "https://front.example"
    peer = client(port, "/sse?topic=7", {"Origin": "https://evil.example"})
    assert (peer.status, peer.headers["Access-Control-Allow-Origin"]) == (403, None)


@pytest.mark.parametrize(
    ("query", "headers", "cause"),
    [
        ("", {}, "give a topic"),
        ("?topic=", {}, "empty"),
        ("?topic=1&topic=2&topic=3", {}, "more than 2"),
        ("?topic=7", {"Last-Event-ID": "p1_x"}, "damaged"),
    ],
)
def test_a_bad_request(hub, query, headers, cause):
    status, body = get(hub.listen(port=0, max_topics=2).port, "/sse" + query, headers)
    assert status == 400
    assert cause in body


def test_a_full_server_refuses_with_200_only_those_who_accept_events(memory, client):
    port = memory.listen(port=0, max_connections=1).port
    client(port, "/ws")
    assert get(port, "/sse?topic=7")[0] == 503
    assert get(port, "/sse?topic=7", {"Accept": "text/event-stream"}) == (
        200,
        ": the server has max_connections\nretry: 5000\n",
    )


def test_event_source_comes_back_to_a_full_server_and_keeps_its_place(redis, hub, client):
    server = hub.listen(port=0)
    with chromium() as browser, contextlib.closing(Tab(browser)) as tab:
        tab.script(f"{server.url}/healthz").run("""
            got.a = [];
            window.source = new EventSource("/sse?topic=7");
            source.onmessage = ({data}) => got.a.push(parse(data).data.Id)""")
        until(lambda: hub.has_subscribers(7))
        written = redis.write(2)
        tab.ids("a", 2)
        server.close()
        occupied = threading.Event()

        def authorize(request):
            return (request.path != "/sse" or occupied.wait(PATIENCE)) and 7

        hub.listen(port=server.port, max_connections=1, authorize=authorize)
        occupant = client(server.port, "/ws")
        occupied.set()
        written += redis.write(2)
        until(lambda: re.search(r"refused_total\S* 1", get(server.port, "/metrics")[1]))
        occupant.close()
        assert tab.ids("a", 4) == written


def test_a_position_in_thousands_of_streams_gets_400(redis, connect, client):
    keys = [f"s{number}" for number in range(2400)]
    for key in keys:
        redis.add({"DeviceId": 1}, key)
    hub = connect(stream=keys)
    headers = {"Last-Event-ID": hub.subscribe(7).position}
    assert len(headers["Last-Event-ID"]) > 32 << 10
    assert client(hub.listen(port=0).port, "/sse?topic=7", headers).status == 400
