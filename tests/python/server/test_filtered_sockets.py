"""`where` on each route."""

import json
from urllib.parse import quote

import pytest
from support import ids
from support.client import TEXT

WHERE = {"Id": {"ge": 3, "ne": 4}}


def test_each_route_filters_and_a_grant_still_holds(redis, hub, client):
    port = hub.listen(port=0, authorize=lambda request: [7]).port
    query = "where=" + quote(json.dumps(WHERE))
    bare, stream = client(port, f"/ws/data/7?{query}"), client(port, f"/sse?prefix=&{query}")
    many, wider = client(port, "/ws"), client(port, "/ws")
    position = many.subscribe(prefix="", where=WHERE)
    wider.subscribe(prefix="", where={"topic": ["7", "8"]})
    redis.write(8, device=lambda number: 8 if number == 6 else 7)
    blocks = (block for block in iter(stream.server_sent, {}) if "data" in block)
    assert [json.loads(next(blocks)["data"])["data"]["Id"] for _ in range(3)] == [3, 5, 7]
    assert ids(bare.records(3)) == ids(many.events(3)) == [3, 5, 7]
    assert ids(wider.events(7)) == [0, 1, 2, 3, 4, 5, 7]
    again = client(port, "/ws")
    again.subscribe(topic=7, where=WHERE, since=position)
    assert ids(again.events(3)) == [3, 5, 7]


def test_topics_of_one_socket_keep_their_own_filters(redis, hub, client):
    peer = client(hub.listen(port=0).port, "/ws")
    peer.subscribe(topic=7, where=WHERE)
    peer.subscribe(topic=8)
    peer.subscribe(topic=9, where=WHERE)
    peer.ask("subscribe", topic=7)
    assert "another value of where" in peer.message()["message"]
    peer.ask("unsubscribe", topic=9)
    peer.settle()
    redis.write(6, device=lambda number: 7 + number % 2)
    redis.write(1)
    assert sorted(ids(peer.events(4))) == [1, 3, 5, 6]
    assert peer.settle() == []


@pytest.mark.parametrize(
    "where", ["{", "[1]", '{"a":{"b":1}}', '{"a":' + "[" * 7000 + "]" * 7000 + "}"], ids=len
)
def test_a_bad_filter_is_refused(hub, client, where):
    port = hub.listen(port=0).port
    assert client(port, "/ws/data/7?where=" + where).status == 400
    peer = client(port, "/ws")
    peer.send(TEXT, f'{{"op":"subscribe","topic":7,"where":{where}}}'.encode())
    assert peer.message()["op"] == "error"
