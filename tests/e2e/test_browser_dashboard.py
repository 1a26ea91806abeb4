"""The page at /, in Chromium."""

import contextlib
import json

import fanhub
import pytest
import trustme
from playwright.sync_api import expect
from support import PATIENCE, accepts, free_port, until
from support.browser import Tab, chromium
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


def test_it_shows_last_values_then_follows_and_filters(tab, page, redis, connect):
    for device, name, value in [(10, "humidity", 40), (2, "volts", 1), (2, "volts", 230)]:
        reading(redis, device, value, name)
    url = connect(retain="Name").listen(port=0).url
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    expect_texts(page, ".card .name", ["2", "10"])
    expect_texts(page, ".card .value", ["230", "40"])
    expect_texts(page, "#state", "Live")
    until(
        lambda: reading(redis, 2, 231, "volts") or "L" in page.get_attribute(".line >> nth=3", "d")
    )
    expect_texts(page, ".card .value", ["231", "40"])
    until(
        lambda: (
            reading(redis, 2, 231, "volts") or page.inner_text("#entries b").strip("\N{EN DASH}0")
        )
    )

    page.fill("#filter", "HUMID")
    expect_texts(page, ".card .name", ["10"])
    expect_texts(page, "#devices p", "1 of 2")
    page.fill("#filter", "nothing")
    expect_texts(page, "#empty h2", "Nothing matches the filter")
    assert all(each.startswith(url) for each in requests)


def test_html_in_records_shows_as_text(tab, page, redis, connect):
    html = '<img src="x" onerror="document.title=1"><b>&amp;'
    redis.add({"DeviceId": html, "Name": html, "Value": html, "Unit": html})
    page.goto(connect(retain=True).listen(port=0).url)
    expect_texts(page, ".card :is(.name, .label, .value)", [html] * 3)
    page.click(".card")
    expect_texts(page, "dialog :is(h2, .label, .value)", [html] * 3)
    assert page.locator(":is(.card, dialog) :is(img, b)").count() == 0


def test_records_of_any_shape_without_retain(page, hub, redis):
    page.goto(hub.listen(port=0).url)
    expect(page.locator("#empty")).to_contain_text("retain")
    until(lambda: hub.stats()["topics"])
    record = {"deviceId": "a", "ts": 5, "rpm": 2**64 + 1, "gps": {"lat": 1.23456789}, "on": True}
    record |= {"tags": ["x", 1], "fault": None, "__proto__": 1, "id": {"toString": 1}}
    redis.add({"body": json.dumps(record)})
    expect_texts(page, ".card .label", ["rpm", "gps.lat", "on", "tags"])
    expect_texts(page, ".card .value", [str(2**64 + 1), "1.235", "true", '["x",1]'])
    expect_texts(page, ".card .more", "+2 more")
    page.click(".card")
    assert json.loads(page.inner_text("dialog pre")) == record


@pytest.mark.parametrize("named", [True, False])
def test_it_merges_a_flood_by_a_field_that_the_records_have(page, hub, redis, caplog, named):
    def flood(last):
        with redis.client.pipeline() as pipe:
            for value in range(last - 1499, last + 1):
                fields = {"name": "ab"[value % 2], "value": value}
                pipe.xadd(
                    STREAM, {"DeviceId": 1} | (fields if named else {"a": value - 1, "b": value})
                )
            pipe.execute()
        expect_texts(page, ".card .label", ["a", "b"])
        expect_texts(page, ".card .value", [str(last - 1), str(last)])

    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    page.goto(hub.listen(port=0).url)
    until(lambda: hub.stats()["topics"])
    flood(2001)
    flood(4001)
    requests = [each for each in map(json.loads, sent) if each["op"] == "subscribe"]
    assert [each["latest"] for each in requests] == [None, "name" if named else True]
    assert "lacks the field" not in caplog.text


def test_only_the_cards_in_view_exist_and_all_can_be_reached(tab, page, redis, connect):
    redis.write(10_000, lambda number: number)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(connect(retain=True).listen(port=0).url)
    expect_texts(page, "#devices b", "10,000")
    tab.run("scrollTo(0, document.documentElement.scrollHeight)")
    expect(page.get_by_role("button", name="9999")).to_be_in_viewport()
    assert page.locator(".card").count() < 20
    assert tab.get("document.documentElement.scrollWidth") <= 360


def test_what_it_keeps_is_bounded(tab, hub):
    kept = tab.script(f"{hub.listen(port=0).url}/healthz", "/fleet.js").run("""
        const fleet = new Fleet();
        for (let n = 0; n <= 50_000; n++) fleet.take(`${n}`, {Value: n}, n);
        for (let n = 0; n < 1000; n++) {
            fleet.take("z", {Name: n % 100, Value: n}, 1e6 + n * 1000);
            fleet.take("z", {Name: 0, Value: n}, 1e6 + n * 1000);
        }
        const {readings} = fleet.devices.at(-1);
        return [fleet.devices[0].topic, readings.size, readings.get("0").points.length]""")
    assert kept == ["5000", 64, 60]


def test_it_shows_outages_and_gaps(page, redis, connect):
    reading(redis, 1, 20)
    hub, port = connect(retain="Name"), free_port()
    server = hub.listen(port=port)
    page.goto(server.url)
    expect_texts(page, ".card .value", ["20"])
    server.close()
    expect_texts(page, "#state", "Reconnecting")
    reading(redis, 1, 21)
    reading(redis, 1, 22)
    redis.client.xtrim(STREAM, 1, approximate=False)
    hub.listen(port=port)
    expect_texts(page, ".card .value", ["22"])
    expect(page.locator("#notice")).to_contain_text("missed")
    redis.stop()
    expect_texts(page, "#state", "Redis is unreachable")


def test_it_shows_only_what_its_token_may_read(page, redis, connect, tmp_path):
    pem = tmp_path / "server.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    for device in ("a/1", "b/1", "secret"):
        reading(redis, device, 1)
    grants = {"ann": fanhub.Prefix("a/"), "bob": ["b/1"]}
    hub = connect(retain="Name")
    url = hub.listen(
        port=0, authorize=lambda request: grants.get(request.token), tls=(pem, pem)
    ).url
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))

    page.goto(f"{url}/#token=ann")
    expect_texts(page, ".card .name", ["a/1"])
    assert "ann" not in page.url
    page.reload()
    expect_texts(page, ".card .name", ["a/1"])
    for device in ("secret", "b/1", "a/2"):
        reading(redis, device, 2)
    expect_texts(page, ".card .name", ["a/1", "a/2"])
    assert [frame for frame in frames if "secret" in frame or "b/1" in frame] == []

    page.goto(f"{url}/#token=wrong")
    expect(page.locator("#sign-in")).to_contain_text("not valid")
    expect_texts(page, ".card .name", [])
    page.fill("[name=token]", "bob")
    page.click("#sign-in button")
    expect_texts(page, ".card .name", ["b/1"])


def test_it_works_under_a_proxys_path(page, redis, connect, spawn, tmp_path):
    reading(redis, 1, 20)
    url = connect(retain=True).listen(port=0, authorize=lambda request: request.token and 1).url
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
