"""fanhub.js and EventSource, in Chromium."""

import concurrent.futures
import contextlib
import json
import re
import signal
import sys
import threading
import time
from importlib.resources import files
from pathlib import Path

import fanhub
import jwt
import pytest
from support import accepts, free_port, until
from support.asgi_sites import HANDOVER, Site
from support.browser import Tab, chromium
from support.redis_server import STREAM

SECRET = "s" * 32
MANUAL = (Path(__file__).parents[2] / "docs/browser.md").read_text()


@pytest.fixture(scope="module")
def browser():
    with chromium() as program:
        yield program


@pytest.fixture
def tab(browser, cleanup):
    return cleanup.enter_context(contextlib.closing(Tab(browser)))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def serve(redis, spawn, port):
    """Starts a server process, each time on the same port."""

    def start(*options):
        command = [sys.executable, "-m", "fanhub", "serve", "--redis", redis.url]
        process = spawn([*command, "--port", str(port), *options])
        until(lambda: accepts(port))
        return process

    return start


def enter(tab, port, options="{}"):
    tab.script(f"http://127.0.0.1:{port}/healthz").run(f"window.hub = join('/ws', {options})")


def kill(process):
    process.kill()
    process.wait()


@contextlib.contextmanager
def flowing(redis, device):
    """Writes records meanwhile, and yields the growing list of their numbers."""
    written = []
    stop = threading.Event()

    def write():
        while not stop.wait(0.005):
            written.extend(redis.write(6, device))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield written
        finally:
            stop.set()
            writer.result()


def test_each_record_comes_once_through_kills_and_restarts(tab, redis, serve, port):
    server = serve()
    enter(tab, port)
    tab.run("""await Promise.all([
        watch("one", 10), watch("two", [11, "20"]), watch("teens", prefix("1")), watch("all", ALL),
    ].map((each) => each.ready))""")
    with flowing(redis, lambda number: (10, 11, 20)[number % 3]) as written:
        for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
            tab.ids("all", len(written) + 100)
            server.send_signal(stop)
            server.wait()
            server = serve()
    for name, wanted in {"one": {0}, "two": {1, 2}, "teens": {0, 1}, "all": {0, 1, 2}}.items():
        expected = [number for number in written if number % 3 in wanted]
        assert tab.ids(name, len(expected)) == expected
    assert tab.get("[gaps, errors, hub.state]") == [[], [], "open"]
    assert {("reconnecting", 1001), ("reconnecting", 1006)} <= set(map(tuple, tab.get("states")))


def test_patterns_share_a_socket_unless_they_overlap(tab, redis, hub):
    enter(tab, hub.listen(port=0).port)
    tab.run("""await Promise.all([
        watch("sensor", match("tele/+/SENSOR")), watch("state", match("tele/+/STATE")),
        watch("stat", prefix("st")),
        hub.subscribe(7, (event) => (window.taken = event.time), {time: true}),
    ].map((each) => each.ready))""")
    assert hub.stats()["sockets"] <= 2
    tab.run("""await Promise.all([
        watch("a", match("+/a/#")), watch("b", "tele/b/STATE"), watch("te", prefix("te")),
    ].map((each) => each.ready))""")
    topics = ["tele/a/SENSOR", "tele/b/STATE", "stat/a", "tele/b/SENSOR"]
    redis.write(4, device=topics.__getitem__)
    due = {"sensor": [0, 3], "state": [1], "stat": [2], "a": [0, 2], "b": [1], "te": [0, 1, 3]}
    assert {name: tab.ids(name, len(numbers)) for name, numbers in due.items()} == due
    redis.add({"DeviceId": 7, "Timestamp": 1700000000})
    assert tab.until("window.taken?.toISOString()") == "2023-11-14T22:13:20.000Z"
    assert tab.get("[gaps, errors]") == [[], []]


def test_a_throttled_subscription_waits_beside_one_that_does_not(tab, redis, hub):
    enter(tab, hub.listen(port=0).port)
    tab.run("await Promise.all([watch('slow', 7, {throttle: 3600}).ready, watch('fast', 8).ready])")
    first = redis.write(1)
    assert tab.ids("slow", 1) == first
    held = redis.write(3)
    assert redis.write(1, device=8) == tab.ids("fast", 1)
    assert tab.ids("slow", 1) == first
    assert "seconds" in tab.run(
        "try { watch('x', 9, {throttle: '1'}) } catch (e) { return `${e}` }"
    )
    hub.close()
    assert tab.ids("slow", 4) == first + held


def test_filters_on_one_topic_and_across_a_restart(tab, redis, serve, port):
    server = serve()
    enter(tab, port)
    tab.run("await watch('odd', 7, {where: {Id: new Set([1, 3n, 5])}}).ready")
    tab.run("await watch('big', 7, {where: {Id: 9007199254740993n}}).ready")
    redis.write(3)
    assert tab.ids("odd", 1) == [1]
    kill(server)
    redis.write(3)
    for number in (2**53, 2**53 + 1):
        redis.add({"DeviceId": 7, "Id": number})
    serve()
    assert (tab.ids("odd", 3), tab.ids("big", 1)) == ([1, 3, 5], [2**53 + 1])
    assert "undefined" in tab.run(
        "try { watch('x', 9, {where: {Id: undefined}}) } catch (e) { return `${e}` }"
    )


def test_a_position_resumes_on_another_process(tab, redis, hub, serve, port):
    enter(tab, hub.listen(port=0).port)
    tab.run("await (window.mine = watch('a', 7)).ready")
    written = redis.write(50)
    assert tab.ids("a", 50) == written
    position = tab.run("hub.close(); return mine.position")
    missed = redis.write(50)
    serve()
    enter(tab, port)
    tab.run("await watch('a', 7, {since: value}).ready", position)
    expected = missed + redis.write(5)
    assert tab.ids("a", 55) == expected


def test_overlapping_subscriptions_keep_their_own_options(tab, redis, connect):
    old = redis.write(3)
    hub = connect(retain=True)
    enter(tab, hub.listen(port=0).port)
    tab.run("""window.all = [
        watch("live", [7, 7n, "7", prefix("7")]), watch("past", 7, {since: "0"}),
        watch("snapshot", ALL, {snapshot: true}), watch("dated", 7, {since: new Date(1e12)}),
    ]; await Promise.all(all.map((each) => each.ready))""")
    new = redis.write(2)
    expected = {"live": new, "past": old + new, "snapshot": old[-1:] + new, "dated": old + new}
    assert {name: tab.ids(name, len(ids)) for name, ids in expected.items()} == expected
    tab.run("for (const each of all) each.close()")
    until(lambda: hub.stats()["topics"] == 0)
    assert tab.get("states") == [["open", None]]


def test_a_successor_gets_none_of_a_closed_subscriptions_events(tab, redis, hub):
    redis.write(3000)
    enter(tab, hub.listen(port=0).port)
    tab.run("""
        window.calls = 0;
        const first = hub.subscribe(7, () => {
            calls++;
            first.close();
            window.second = watch("second", 7, {since: "0"});
        }, {since: "0"})""")
    tab.until("window.second")
    assert tab.ids("second", 3000) == list(range(3000))
    assert tab.get("calls") == 1


def test_many_subscriptions_stay_within_the_request_rate(tab, redis, connect, port):
    hub = connect()
    server = hub.listen(port=port)
    enter(tab, port)
    tab.run("""
        await hub.status();
        const all = [];
        for (let n = 0; n < 3900; n++) {
            const subscription = n < 3000 ? hub.subscribe(0, () => {}) : watch(n - 3000, n - 3000);
            await scheduler.yield();
            if (n < 3000) subscription.close();
            else all.push(subscription);
        }
        await Promise.all(all.map((each) => each.ready))""")
    redis.write(900, lambda number: number % 900)
    tab.until("got[899].length")
    server.close()
    redis.write(900, lambda number: number % 900)
    hub.listen(port=port)
    tab.until("Object.values(got).every((ids) => ids.length >= 2)")
    assert tab.get("got") == {str(n): [n, n + 900] for n in range(900)}
    assert {code for _, code in tab.get("states")} <= {None, 1001, 1006}


def test_a_quiet_snapshot_is_not_repeated_and_nothing_after_it_is_lost(tab, redis, connect, port):
    retained = redis.write(1)
    hub = connect(retain=True)
    server = hub.listen(port=port)
    enter(tab, port)
    tab.run("window.mine = watch('a', 7, {snapshot: true})")
    tab.until("mine.position")
    server.close()
    expected = retained + redis.write(3)
    hub.listen(port=port)
    assert tab.ids("a", 4) == expected
    assert tab.get("gaps") == []


def test_a_gap_is_reported_and_events_go_on(tab, redis, hub, port):
    server = hub.listen(port=port)
    enter(tab, port)
    before = redis.write(1)
    tab.run("watch('a', 7, {since: '0'}); await watch('b', ALL, {onGap: undefined}).ready")
    tab.ids("a", 1)
    server.close()
    kept = redis.write(10, then=("XTRIM", STREAM, "MAXLEN", 4))[-4:]
    hub.listen(port=port)
    assert tab.ids("a", 5) == before + kept
    assert tab.get("gaps") == [{"topic": "7", "reason": "trimmed"}]
    [error] = tab.until("errors")
    assert (error["prefix"], error["message"]) == ("", "records may be missing: trimmed")


def test_a_hub_in_memory_resumes_after_an_outage(tab, memory, port):
    server = memory.listen(port=port)
    enter(tab, port)
    tab.run("await watch('a', 7).ready")
    server.close()
    memory.publish(7, {"Id": 1})
    memory.listen(port=port)
    assert tab.ids("a", 1) == [1]
    assert tab.get("gaps") == []


@pytest.mark.parametrize("topic_field", [None, "DeviceId"])
def test_subscriptions_resume_exactly_among_many_streams(tab, redis, connect, port, topic_field):
    def write(number, device):
        redis.add({"Id": number, "DeviceId": f"sensor:{device}"}, f"sensor:{device}")

    for device in range(3000):
        write(-1, device)
    hub = connect(stream=fanhub.Prefix("sensor:"), topic_field=topic_field)
    server = hub.listen(port=port)
    enter(tab, port)
    tab.run("await watch('a', {prefix: 'sensor:1'}).ready")
    for device in range(20, 50):
        tab.run(f"await watch('b{device}', 'sensor:{device}').ready")
    for first in (0, 100, 200):
        for device in range(10, 50):
            write(first + device, device)
        write(first + 50, f"1-new-{first}")
        if first == 100:
            server = hub.listen(port=port)
        rounds = range(0, first + 1, 100)
        expected = [start + device for start in rounds for device in (*range(10, 20), 50)]
        assert sorted(tab.ids("a", len(expected))) == expected
        for device in range(20, 50):
            assert tab.ids(f"b{device}", len(rounds)) == [start + device for start in rounds]
        if first == 0:
            server.close()
    assert tab.get("gaps") == []


def test_integers_stay_exact(tab, redis, hub):
    record = {"DeviceId": 2**63 + 1, "safe": 2**53 - 1, "edge": 2**53, "deep": [{"n": -(10**30)}]}
    record |= {"float": 1e21, "fraction": 0.12345678901234568, "text": str(2**64)}
    redis.add({"body": json.dumps(record)})
    enter(tab, hub.listen(port=0).port)
    shown = tab.run("""
        const {data} = await new Promise((take) => hub.subscribe(2n ** 63n + 1n, take, {since: 0}));
        return Object.values({...data, deep: data.deep[0].n}).map((v) => `${typeof v} ${v}`)""")
    assert shown == [
        f"bigint {2**63 + 1}",
        f"number {2**53 - 1}",
        f"bigint {2**53}",
        f"bigint {-(10**30)}",
        "number 1e+21",
        "number 0.12345678901234568",
        f"string {2**64}",
    ]


def test_tokens_are_refreshed_at_expiry_and_nothing_is_lost(tab, redis, serve, port):
    serve("--jwt-key", SECRET)
    issued = []

    def issue():
        issued.append(
            jwt.encode({"topics": [7], "exp": int(time.time()) + 2}, jwt.Key.load(SECRET, "HS256"))
        )
        if len(issued) == 1:
            raise ValueError("the issuer is down")
        return issued[-1]

    tab.page.expose_function("issue", issue)
    enter(tab, port, "{token: () => issue()}")
    tab.run("await watch('a', 7).ready")
    with flowing(redis, 7) as written:
        tab.until("states.some(([, code]) => code === 1008) && hub.state === 'open'")
    assert tab.ids("a", len(written)) == written
    assert [error["message"] for error in tab.get("errors")] == [
        "cannot connect: the issuer is down"
    ]
    assert len(issued) >= 3


def test_refusals_reach_the_subscription_that_they_concern(tab, redis, hub):
    enter(tab, hub.listen(port=0, authorize=lambda request: [7, 9]).port)
    outcomes = tab.run("""
        const all = [watch("some", [8, 7]), watch("none", 6), watch("bad", 9, {since: "soon"})];
        const ends = await Promise.allSettled(all.map((each) => each.ready));
        await watch("after", 9).ready;
        return ends.map((end) => end.status)""")
    assert outcomes == ["fulfilled", "rejected", "rejected"]
    redis.write(4, lambda number: 6 + number)
    tab.ids("after", 1)
    tab.ids("some", 1)
    assert tab.get("got") == {"some": [1], "none": [], "bad": [], "after": [3]}
    errors = tab.get("errors")
    assert sorted(error["topic"] for error in errors[:2]) == ["6", "8"]
    assert ["soon" in error["message"] for error in errors] == [False, False, True]


def test_it_does_not_return_after_passing_a_limit(tab, hub):
    enter(tab, hub.listen(port=0, max_topics=3).port)
    tab.run("watch('a', [1, 2, 3, 4])")
    tab.until("hub.state === 'closed'")
    assert tab.get("states") == [["open", None], ["closed", 1009]]
    assert [error["code"] for error in tab.get("errors")] == [1009]


def test_a_silent_server_is_noticed(tab, redis, serve, port):
    server = serve()
    enter(tab, port, "{heartbeat: 500}")
    tab.run("await watch('a', 7).ready")
    server.send_signal(signal.SIGSTOP)
    tab.until("hub.state === 'reconnecting'")
    written = redis.write(5)
    server.send_signal(signal.SIGCONT)
    assert tab.ids("a", 5) == written


def test_mistakes_are_named_and_a_handlers_exception_stops_nothing(tab, redis, hub):
    enter(tab, hub.listen(port=0).port)
    mistakes = {
        "watch('x', undefined)": "a topic is",
        "watch('x', 2 ** 60)": "a topic is",
        "watch('x', [])": "no topics",
        "watch('x', 'x'.repeat(1025))": "over 1024 bytes",
        "watch('x', Array.from(Array(20000).keys()))": "use prefixes",
        "watch('x', 7, {sinse: '0'})": "sinse is not one of the options",
        "watch('x', 7, {since: '0', snapshot: true})": "not both",
        "hub.subscribe(7, {since: '0'})": "must be a function",
        "connect('redis://localhost')": "ws://",
        "connect({token: 'x'})": "after the URL",
    }
    for call, words in mistakes.items():
        assert words in tab.run(f"try {{ {call} }} catch (error) {{ return error.message }}")
    tab.run("window.other = join('/ws', {token: 'top secret'})")
    assert "secret" not in tab.until("errors")[0]["message"]
    tab.run("""got.a = [];
        await hub.subscribe(7, ({data}) => { got.a.push(data.Id); throw Error("oops") }).ready""")
    written = redis.write(2)
    assert tab.ids("a", 2) == written
    assert sum("oops" in line for line in tab.console) == 2


def test_another_origin_is_refused_unless_it_is_listed(tab, redis, connect, caplog):
    redis.write(1)
    home = connect().listen(port=0).url
    closed, opened = (connect(origins=each).listen(port=0).url for each in (None, [home]))
    tab.script(f"{home}/healthz")
    attempt = """
        const source = new EventSource(`${value}/sse?topic=7&since=0`);
        const hub = connect(`${value}/ws`);
        const ends = await Promise.all([
            new Promise((end) => source.onmessage = source.onerror = ({type}) => end(type)),
            hub.status().then(() => "open", () => "refused"),
            import(`${value}/fanhub.js`).then(() => "imported", () => "refused"),
        ]);
        source.close(), hub.close();
        return ends"""
    assert tab.run(attempt, closed)[:2] == ["error", "refused"]
    until(lambda: "origins" in caplog.text)
    assert tab.run(attempt, opened) == ["message", "open", "imported"]


def test_event_source_resumes(tab, redis, serve, port):
    server = serve()
    tab.script(f"http://127.0.0.1:{port}/healthz").run("""
        got.a = [];
        const source = new EventSource("/sse?topic=7&since=0");
        source.onmessage = ({data}) => got.a.push(parse(data).data.Id)""")
    with flowing(redis, lambda number: 7 + number % 2) as written:
        tab.ids("a", 50)
        kill(server)
        serve()
    assert tab.ids("a", len(written) // 2) == written[::2]


def test_line_breaks_cannot_forge_a_server_sent_event(tab, redis, hub):
    forged = 'x\n\nevent: gap\r\nid: 1\rdata: {"topic":"7"}\r\r\u2028\n'
    records = [{"DeviceId": forged, forged: forged}, {"DeviceId": 7, "Value": "a"}]
    redis.add(records[0])
    redis.add({"body": json.dumps(records[1], indent=2).replace("\n", "\r\n\n")})
    tab.script(f"{hub.listen(port=0).url}/healthz").run("""
        got.a = [];
        const source = new EventSource("/sse?prefix=&since=0");
        source.addEventListener("gap", ({data}) => got.a.push(data));
        source.onmessage = ({data}) => got.a.push(parse(data))""")
    tab.until("got.a.length >= 2")
    assert tab.get("got.a") == [{"topic": str(each["DeviceId"]), "data": each} for each in records]


@pytest.mark.parametrize("options", [HANDOVER, []], ids=["handover", "asgi-sends"])
def test_the_manuals_fastapi_app_and_page(tab, redis, cleanup, tmp_path, options):
    [app] = re.findall(r"^```python\n(.*?)^```", MANUAL, re.M | re.S)
    page = re.findall(r"^```html\n(.*?)^```", MANUAL, re.M | re.S)[0]
    (tmp_path / "app.py").write_text(app)
    (tmp_path / "index.html").write_text(page)
    command = ["uvicorn", "app:app", "--port", "{port}", *options]
    site = Site(cleanup, tmp_path, command, {"REDIS_URL": redis.url}).wait()
    redis.add({"DeviceId": "plant2/1", "Name": "secret", "Value": 1})
    redis.add({"DeviceId": "plant1/1", "Name": "temperature", "Value": 21.5})
    tab.page.goto(f"http://127.0.0.1:{site.port}/")
    assert tab.until("document.querySelector('output').value") == "plant1/1: temperature is 21.5"


def test_the_declarations_name_what_the_module_exports(tab, hub):
    declarations = (files(fanhub) / "static/fanhub.d.ts").read_text()
    tab.script(f"{hub.listen(port=0).url}/healthz")
    exported = tab.run("return Object.keys(await import('/fanhub.js'))")
    assert exported == sorted(re.findall(r"export (?:function|const|class) (\w+)", declarations))
