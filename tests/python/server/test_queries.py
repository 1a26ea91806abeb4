"""`/current`, `/history` and `/series`."""

import concurrent.futures
import csv
import io
import json
import socket
import urllib.request
from urllib.parse import quote

import fanhub
import pyarrow as pa
import pytest
from fanhub._server import current, queries
from support import history_threads, ids, run_script, until
from support.client import get

ARROW = "application/vnd.apache.arrow.stream"
START = 1_700_000_040_000


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def ask(port, path, headers=None):
    status, text = get(port, path, headers)
    assert status == 200, text
    return strict(text)


def calls(redis, command):
    return redis.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


@pytest.fixture
def fleet(redis):
    for number in range(12):
        record = {"Id": number, "DeviceId": ["a/10", "a/2", "b"][number % 3], "Name": "t"}
        redis.add(record | {"Value": number, "Timestamp": START + 20_000 * number})


def test_each_gives_what_python_does(fleet, hub):
    port, where = hub.listen(port=0).port, {"Value": {"lt": 10}}
    query = f"prefix=a/&where={quote(json.dumps(where))}"
    topics = fanhub.Prefix("a/")
    for path, expected in {
        "/current": hub.current(),
        "/current?match=a/%2B&topic=b": hub.current(),
        f"/current?{query}": hub.current(topics, where=where),
        "/history?since=0&limit=5": hub.history(limit=5),
        f"/history?{query}&last=2&columns=Id,Value": hub.history(
            topics, where=where, last=2, columns=["Id", "Value"]
        ),
        f"/series?{query}&names=t&every=2m&agg=max": hub.series(
            topics, every="2m", agg="max", where=where
        ),
    }.items():
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}", headers={"Accept": ARROW}
        )
        with urllib.request.urlopen(request) as response:
            assert pa.ipc.open_stream(response.read()).read_all().equals(expected), path
        rows = ask(port, path)["rows"]
        lines = csv.DictReader(io.StringIO(get(port, path, {"Accept": "text/csv"})[1]))
        assert len(rows) == len(expected) > 0
        for row, line, due in zip(rows, lines, expected.to_pylist(), strict=True):
            assert row == due | {"time": f"{due['time']:%Y-%m-%dT%H:%M:%SZ}"}
            assert line == {name: "" if cell is None else str(cell) for name, cell in row.items()}


def test_text_stays_text_and_json_stays_strict(redis, hub):
    texts = ["=1+1", " @x", "-2+3", 'a,"b"\n', "-5", "x;=1"]
    for text in texts:
        redis.add({"DeviceId": 7, "=name": text, "Value": "nan", "big": 2**63 + 1, "raw": b"\xff"})
    port = hub.listen(port=0).port
    row = ask(port, "/history")["rows"][0]
    assert (row["Value"], row["big"], row["raw"]) == (None, 2**63 + 1, "\ufffd")
    text = get(port, "/history", {"Accept": "application/json;q=0.5, text/csv"})[1]
    assert [line["'=name"] for line in csv.DictReader(io.StringIO(text))] == [
        *("'=1+1", "' @x", "'-2+3"),
        *texts[3:],
    ]
    assert '"x;=1"' in text


def test_a_grant_narrows_rows_and_warnings(fleet, redis, hub):
    redis.add({"secret_field": 1})
    grants = {"ann": fanhub.Prefix("a/"), "root": fanhub.ALL}
    port = hub.listen(port=0, authorize=lambda request: grants.get(request.token)).port
    ann, root = ({"Authorization": f"Bearer {name}"} for name in grants)
    for path in ("/current?", "/current?after=", "/history?", "/series?"):
        assert (get(port, path)[0], get(port, path + "&topic=b", ann)[0]) == (403, 403)
        answer = ask(port, path, ann)
        assert {row["topic"] for row in answer["rows"]} == {"a/2", "a/10"}
        assert "secret" not in json.dumps(answer)
        assert "secret" in json.dumps(ask(port, path, root))
        assert get(port, path, root | {"Origin": "https://evil.example"})[0] == 403


def test_a_warning_names_no_stream_to_one_who_may_not_read_them_all(redis, connect):
    first = redis.add({"DeviceId": "b"}, "s:secret")
    redis.write(3, device="b", stream="s:secret", then=["XTRIM", "s:secret", "MAXLEN", 1])
    hub = connect(stream=fanhub.Prefix("s:"), topic_field="DeviceId")
    port = hub.listen(port=0, authorize=lambda request: request.token or fanhub.ALL).port
    for query, subject in (("&token=a", "a stream"), ("", 'the stream "s:secret"')):
        (warning,) = ask(port, f"/history?since={first}{query}")["warnings"]
        assert warning.startswith(f"{subject} has been trimmed")


def test_viewers_share_one_scan_and_nobody_pays_without_them(fleet, redis, hub, monkeypatch):
    port = hub.listen(port=0).port
    assert (calls(redis, "xrevrange"), hub.stats()["subscribers"]) == (0, 0)
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda n: ask(port, f"/current?viewer={n}"), range(20)))
    assert [len(answer["rows"]) for answer in answers] == [3] * 20
    assert (calls(redis, "xrevrange"), hub.stats()["subscribers"]) == (1, 1)

    after = ask(port, "/current?after=")["after"]
    assert ask(port, f"/current?after=another.5,{after}")["rows"] == []
    hub.dispatch("b", {"mode": "x" * 300})
    rows = until(lambda: ask(port, f"/current?after={after}&cut=3")["rows"])
    assert [(row["name"], row["text"]) for row in rows] == [("mode", "xxx…"), ("t", None)]

    monkeypatch.setattr(current, "IDLE_SECONDS", 0.2)
    until(lambda: hub.stats()["subscribers"] == 0)
    monkeypatch.undo()
    assert len(ask(port, "/current")["rows"]) == 3


def test_the_past_of_several_streams_never_replaces_what_is_newer(redis, connect):
    for number, stream in enumerate("abba"):
        redis.add({"DeviceId": number // 2, "x": number}, stream, id=f"{START + number}-0")
    redis.add({"body": json.dumps([{"DeviceId": 2, "x": x} for x in (1, 2, 3)])}, "b")
    hub = connect(stream=["a", "b"])
    assert [row["value"] for row in ask(hub.listen(port=0).port, "/current")["rows"]] == [1, 3, 3]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/history?last=x", "whole number"),
        ("/history?limit=100001", "at most"),
        ("/history?since=yesterday", "since"),
        ("/history?limit=1&last=1", "give limit"),
        ("/series?agg=avg", "one of"),
        ("/current?where=1", "JSON object"),
        ("/current?until=2h", "not until"),
        ("/current?topics=7", "not topics"),
        ("/history?limt=1", "not limt"),
        ("/current?since=1h&after=", "cannot go with"),
        ("/series?agg=min&agg=max", "only once"),
        ("/series?names=a%0Ab", "line break"),
    ],
)
def test_a_bad_parameter_gets_400(hub, path, cause):
    status, text = get(hub.listen(port=0).port, path)
    assert (status, cause in text) == (400, True)


def test_a_name_with_a_comma_is_quoted(redis, hub):
    redis.add({"DeviceId": 7, "a, b": 1, "c": 2, "d": 3})
    (row,) = ask(hub.listen(port=0).port, "/series?names=" + quote('"a, b",c'))["rows"]
    assert list(row.items())[2:] == [("a, b", 1), ("c", 2)]


def test_old_values_do_not_pass_for_current_in_an_outage(fleet, redis, hub):
    port = hub.listen(port=0).port
    assert len(ask(port, "/current")["rows"]) == 3
    redis.stop()
    until(lambda: not hub.stats()["connected"])
    assert get(port, "/current")[0] == 503


def test_too_many_rows_are_refused_and_never_cut(redis, hub, monkeypatch):
    monkeypatch.setattr(queries, "MOST_ROWS", 5)
    redis.write(6, device=lambda number: number)
    port = hub.listen(port=0).port
    assert [get(port, path)[0] for path in ("/history", "/current")] == [400, 400]
    assert ids(ask(port, "/history?last=5")["rows"]) == [1, 2, 3, 4, 5]
    first = ask(port, "/current?after=")
    rest = ask(port, f"/current?after={first['after']}")
    assert (first["more"], rest["more"], len(first["rows"] + rest["rows"])) == (True, False, 12)


def test_scans_are_few_and_end_with_their_clients(redis, hub, client):
    redis.write(1)
    port = hub.listen(port=0).port
    live, before = client(port, "/ws/data/7"), redis.other_connections()
    redis.client.client_pause(3000)
    askers = [socket.create_connection(("127.0.0.1", port)) for _ in range(10)]
    for number, asker in enumerate(askers):
        asker.sendall(f"GET /history?topic={number % 6} HTTP/1.1\r\n\r\n".encode())
    until(lambda: history_threads() == queries.MOST_SCANS)
    for asker in askers:
        asker.close()
    until(lambda: history_threads() == 0)
    assert redis.write(1) == ids(live.records(1))
    until(lambda: redis.other_connections() == before)


def test_a_large_answer_needs_no_extra(redis):
    redis.write(30_000, size=200)
    source = """
        import json, sys, urllib.error, urllib.request
        sys.modules["pyarrow"] = None
        import fanhub
        server = fanhub.connect(sys.argv[1]).listen(port=0)
        url = server.url
        print(len(json.load(urllib.request.urlopen(url + "/history"))["rows"]))
        try:
            asked = urllib.request.Request(url + "/current", None, {"Accept": sys.argv[2]})
            urllib.request.urlopen(asked)
        except urllib.error.HTTPError as error:
            print(error.status)
    """
    assert run_script(source, redis.url, ARROW).split() == ["30000", "406"]
