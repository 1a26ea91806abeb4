"""The page at /, in Chromium."""

import contextlib
import json
import re
import time

import fanhub
import pytest
import trustme
from playwright.sync_api import expect
from support import PATIENCE, accepts, free_port, until
from support.browser import Tab, chromium
from support.client import get
from support.redis_server import STREAM

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as program:
        yield program


@pytest.fixture
def tab(browser, cleanup):
    return cleanup.enter_context(contextlib.closing(Tab(browser, ignore_https_errors=True)))


@pytest.fixture
def page(tab):
    return tab.page


def reading(redis, device, value, name="temperature"):
    redis.add({"DeviceId": device, "Name": name, "Value": value})


def expect_texts(page, selector, texts):
    expect(page.locator(selector)).to_have_text(texts)


def nested(redis, device, **fields):
    redis.add({"body": json.dumps({"DeviceId": device} | fields)})


def ago(seconds):
    return f"{int((time.time() - seconds) * 1000)}-*"


def expect_card(page, readings):
    expect_texts(page, ".card .label", list(readings))
    expect_texts(page, ".card .value", list(readings.values()))


def test_it_shows_last_values_with_no_option_and_then_follows(page, redis, connect):
    for device, name, value in [(10, "humidity", 40), (2, "volts", 1), (2, "volts", 230)]:
        reading(redis, device, value, name)
    url = connect().listen(port=0).url
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    expect_texts(page, ".card .name", ["2", "10"])
    expect_texts(page, ".card .value", ["230", "40"])
    expect_texts(page, "#state", "Live")
    reading(redis, 2, 231, "volts")
    expect_texts(page, ".card .value", ["231", "40"])
    expect(page.locator(".card .line").first).to_have_attribute("d", re.compile("L"))
    assert all(each.startswith(url) for each in requests)


def test_ages_are_true_and_stale_devices_can_come_first(page, redis, connect):
    redis.add({"DeviceId": "b", "x": 1}, id=ago(20.5 * 3600))
    redis.add({"DeviceId": "a", "old": 1}, id=ago(3.5 * 3600))
    redis.add({"DeviceId": "a", "x": 1}, id=ago(150))
    redis.add({"DeviceId": "c", "x": 1, "Timestamp": int(time.time() - 5.5 * 86_400)})
    page.goto(connect().listen(port=0).url)
    page.select_option("#order", "stale")
    page.reload()
    expect_texts(page, ".card .name", ["c", "b", "a"])
    expect_texts(page, ".card.stale .age", ["5 d", "20 h"])
    expect_texts(page, ".reading.old .own-age", ["3 h"])
    redis.client.flushall()
    expect(page.locator("#notice")).to_contain_text("missed")
    expect_texts(page, ".card.stale .age", ["5 d", "20 h"])


def test_every_reading_ends_on_its_newest_value(page, redis, connect):
    hub, port = connect(), free_port()
    nested(redis, 45, alarm="ok", humidity=1, idle=1, valid=1)
    server = hub.listen(port=port)
    page.goto(server.url)
    expect_card(page, {"alarm": "ok", "humidity": "1", "idle": "1", "valid": "1"})
    with redis.client.pipeline() as pipe:
        for fields in [{"idle": n} for n in range(3000)] + [{"alarm": "OVERHEAT"}]:
            pipe.xadd(STREAM, {"DeviceId": 45} | fields)
        pipe.xadd(STREAM, {"DeviceId": 45, "humidity": 45, "idle": 45, "valid": 45}).execute()
    expect_card(page, {"alarm": "OVERHEAT", "humidity": "45", "idle": "45", "valid": "45"})
    server.close()
    expect_texts(page, "#state", "Reconnecting")
    nested(redis, 45, alarm="FIRE")
    nested(redis, 45, idle=0)
    hub.listen(port=port)
    expect_card(page, {"alarm": "FIRE", "humidity": "45", "idle": "0", "valid": "45"})


def test_a_name_makes_no_twin_and_null_takes_children_away(page, redis, hub):
    nested(redis, 1, Name="Boiler A", temp=80, fix={"lat": 1.23456789})
    page.goto(hub.listen(port=0).url)
    expect_card(page, {"Name": "Boiler A", "fix.lat": "1.235", "temp": "80"})
    nested(redis, 1, temp=95, fix=None)
    expect_card(page, {"Name": "Boiler A", "fix": "\N{EN DASH}", "temp": "95"})


def test_an_open_device_has_its_past(page, redis, connect):
    with redis.client.pipeline() as pipe:
        for seconds in range(40_000, 0, -10):
            if not 1000 < seconds < 2000:
                value = {30_000: 900, 500: 99}.get(seconds, 20)
                pipe.xadd(STREAM, {"DeviceId": "a/b", "temp": value}, ago(seconds))
        pipe.execute()
    page.goto(connect().listen(port=0).url)
    page.click(".card")
    expect(page.locator(".plot .y").last).to_have_text("80")
    assert page.get_attribute(".plot .line", "d").count("M") == 2
    assert page.locator(".plot .x").count() >= 3
    page.hover(".plot svg")
    expect(page.locator(".hover")).to_contain_text(": 20")
    page.click("[value=all]")
    expect(page.locator(".plot .y").last).to_have_text(re.compile("[5-9]00"))
    with page.expect_download() as download:
        page.click(".download")
    assert download.value.suggested_filename == "a_b.csv"
    assert len(download.value.path().read_text().splitlines()) == redis.client.xlen(STREAM) + 1
    page.click("[value='5m']")
    expect(page.locator(".plot .y").last).to_have_text("22")
    redis.add({"DeviceId": "a/b", "temp": 60})
    expect(page.locator(".plot .y").last).to_have_text("60")
    redis.stop()
    expect(page.locator("dialog .problem")).to_contain_text("Redis")
    expect_texts(page, "#state", "Redis is unreachable")


@pytest.mark.parametrize("span", ["1h", "all"])
def test_wild_times_and_large_counters_leave_a_chart_readable(page, redis, connect, span):
    wild = {50: "1970-01-01T00:00:05Z", 10: "2099-01-01T00:00:00Z"}
    for minutes in range(50, 0, -1):
        own = {"Timestamp": wild[minutes]} if minutes in wild else {}
        rare = {"rare": minutes} if minutes in (49, 2) else {}
        record = {"DeviceId": 7, "kwh": 123_456_850 - minutes} | own | rare
        redis.add(record, id=ago(60 * minutes))
    page.goto(f"{connect().listen(port=0).url}/?device=7&range={span}")
    expect(page.locator("dialog .status")).to_contain_text("times are far off")
    counter, rare = page.locator(".plot").all()
    expect(counter.locator(".y")).to_have_text(["123456820", "123456840"])
    xs = set(re.findall(r"[ML](\d+)", counter.locator(".line").get_attribute("d")))
    assert len(xs) == 48
    assert "L" not in rare.locator(".line").get_attribute("d")


def test_long_topics_keep_the_words_that_differ(page, redis, connect):
    sites = [f"factory/building-{side}/floor-{n}" for side in ("north", "south") for n in (1, 2)]
    for topic in [7, *(f"{site}/machine/status" for site in sites)]:
        reading(redis, topic, 1)
    page.goto(connect().listen(port=0).url)
    titles = [f"…{side}/…{n}/…status" for side in ("north", "south") for n in (1, 2)]
    expect_texts(page, ".card .name", ["7", *titles])


def test_the_address_holds_the_place_and_the_named_device_comes_first(page, redis, connect):
    redis.write(200, lambda number: [f"0{number}7", number][number % 2])
    page.goto(connect().listen(port=0).url)
    for text in ("7", "Device 7"):
        page.fill("#filter", text)
        expect(page.locator(".card .name").first).to_have_text("7")
    page.click(".card")
    page.click("[value='6h']")
    shared = page.url
    page.reload()
    expect_texts(page, "dialog h2", "7")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("#filter")).to_have_value("Device 7")
    page.goto(shared)
    expect_texts(page, "[aria-pressed=true]", "6 h")
    page.keyboard.press("Escape")
    until(lambda: "device=" not in page.evaluate("location.search"))
    page.fill("#filter", "nothing")
    expect_texts(page, "#empty h2", "Nothing matches the filter")


def test_long_names_can_be_told_apart_on_a_phone(tab, page, redis, connect):
    sensors = {"environment": {"humidity": 2, "temperature": 1}, "motor": {"temperature": 3}}
    many = {f"z{number}": number for number in range(99)} | {"zz": "long " * 400 + "end"}
    for line in (1, 2):
        nested(
            redis, f"factory/hamburg/building-12/hall-3/line-{line}/pump", sensors=sensors, **many
        )
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(connect().listen(port=0).url)
    expect_texts(page, ".card .name", ["…1/pump", "…2/pump"])
    labels = ["…humidity", "…environment.temperature", "…motor.temperature", "z0"]
    expect_texts(page, ".card:first-child .label", labels)
    expect_texts(page, ".card .more", ["+99 more"] * 2)
    page.click(".card")
    expect(page.locator("dialog .value")).to_have_count(103)
    expect(page.locator("dialog .value").last).to_have_text(many["zz"])
    assert tab.get(
        "[document.documentElement, detail].map((e) => e.scrollWidth - e.clientWidth)"
    ) == [0, 0]


def test_html_in_records_shows_as_text(page, redis, connect):
    html = "<img src=x onerror=alert(1)>"
    redis.add({"DeviceId": html, "Name": html, "Value": html})
    redis.add({"DeviceId": html, "__proto__": 5})
    page.goto(connect().listen(port=0).url)
    expect_texts(page, ".card :is(.name, .label, .value)", [html] * 3 + ["__proto__", "5"])
    page.click(".card")
    expect_texts(page, "dialog :is(h2, .label, .value)", [html] * 3 + ["__proto__", "5"])
    expect(page.locator(".plot")).to_have_count(1)
    assert page.locator(":is(.card, dialog) img").count() == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"topic_field": "dev"}, 'topic_field="dev"'),
        ({"stream": "Data"}, "does not exist.*DeviceData"),
    ],
)
def test_a_wrong_option_is_named(page, redis, connect, options, cause):
    reading(redis, 1, 20)
    page.goto(connect(**options).listen(port=0).url)
    expect(page.locator("#empty")).to_contain_text(re.compile(cause + ".*fanhub inspect", re.S))


def test_a_refused_host_is_named(page, redis, hub):
    port = hub.listen(port=0).port

    def by_another_name(route):
        status, text = get(port, "/current", {"Host": "hub.example"})
        route.fulfill(status=status, body=text, content_type="text/plain")

    page.route("**/current*", by_another_name)
    page.goto(f"http://127.0.0.1:{port}")
    expect_texts(page, "#state", "Refused")
    expect(page.locator("#problem")).to_contain_text("hub.example")


def test_only_the_cards_in_view_exist_and_all_can_be_reached(tab, page, redis, connect):
    redis.write(10_000, lambda number: number)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(connect().listen(port=0).url)
    expect_texts(page, "#devices b", "10,000")
    tab.run("scrollTo(0, document.documentElement.scrollHeight)")
    expect(page.get_by_role("button", name="9999")).to_be_in_viewport()
    assert page.locator(".card").count() < 20
    assert tab.get("document.documentElement.scrollWidth") <= 360


def test_what_it_keeps_is_bounded(tab, hub):
    kept = tab.script(f"{hub.listen(port=0).url}/healthz", "/fleet.js").run("""
        const fleet = new Fleet();
        const row = (topic, n) =>
            ({topic, name: "x", value: n, time: new Date(n).toISOString(), id: null});
        fleet.take(Array.from({length: 50_001}, (_, n) => row(`${n}`, n + 1)));
        for (let n = 0; n < 100; n++) fleet.take([row("z", 1e6 + n)]);
        return [fleet.devices[0].topic, fleet.devices.at(-1).readings.get("x").points.length]""")
    assert kept == ["5001", 60]


def test_it_shows_only_what_its_token_may_read(page, redis, connect, tmp_path):
    pem = tmp_path / "server.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    for device in ("a/1", "b/1", "secret"):
        reading(redis, device, 1)
    grants = {"ann": fanhub.Prefix("a/"), "bob": ["b/1"]}
    hub = connect()
    url = hub.listen(
        port=0, authorize=lambda request: grants.get(request.token), tls=(pem, pem)
    ).url

    page.goto(f"{url}/#token=ann")
    expect_texts(page, ".card .name", ["a/1"])
    assert "ann" not in page.url
    page.reload()
    expect_texts(page, ".card .name", ["a/1"])
    for device in ("secret", "b/1", "a/2"):
        reading(redis, device, 2)
    expect_texts(page, ".card .name", ["a/1", "a/2"])
    page.click("#sign-out")
    expect_texts(page, ".card .name", [])
    page.reload()
    page.fill("[name=token]", "x" * 40_000)
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in")).to_contain_text("too long")

    page.goto(f"{url}/#token=wrong")
    expect(page.locator("#sign-in")).to_contain_text("not valid")
    expect_texts(page, ".card .name", [])
    page.fill("[name=token]", "bob")
    page.click("#sign-in button")
    expect_texts(page, ".card .name", ["b/1"])


def test_it_works_under_a_proxys_path(page, redis, connect, spawn, tmp_path):
    reading(redis, 1, 20)
    url = connect().listen(port=0, authorize=lambda request: request.token and 1).url
    port = free_port()
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {"".join(f"{each}_temp_path {each};" for each in folders)}
          server {{ listen 127.0.0.1:{port}; location /hub/ {{
            proxy_pass {url}/; proxy_http_version 1.1; proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
        }} }} }}""")
    spawn(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    until(lambda: accepts(port))
    page.goto(f"http://127.0.0.1:{port}/hub/")
    page.fill("[name=token]", "Bearer any ")
    page.keyboard.press("Enter")
    expect_texts(page, ".card .value", ["20"])
