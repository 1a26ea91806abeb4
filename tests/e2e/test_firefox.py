"""The main ways of fanhub.js and of the dashboard, in Firefox."""

import json

import pytest
from support import free_port
from support.firefox import firefox
from support.redis_server import STREAM


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


def await_texts(tab, selector, texts):
    found = f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)"
    tab.until(f"{found}.join('|') == {json.dumps('|'.join(texts))}")


def test_the_client_filters_resumes_and_tells_of_a_gap(tab, redis, hub):
    port = free_port()
    server = hub.listen(port=port)
    tab.script(f"{server.url}/healthz").run("window.hub = join('/ws')")
    tab.run("await watch('all', 7).ready; await watch('some', ALL, {where: {Id: [1, 150n]}}).ready")
    written = redis.write(100)
    assert tab.ids("all", 100) == written
    server.close()
    written += redis.write(100)
    hub.listen(port=port)
    assert (tab.ids("all", 200), tab.ids("some", 2)) == (written, [1, 150])
    redis.add({"DeviceId": 7, "Id": 2**53 + 1})
    assert tab.ids("all", 201)[-1] == 2**53 + 1
    assert tab.get("[gaps, errors]") == [[], []]
    redis.write(5, then=("XTRIM", STREAM, "MAXLEN", 1))
    assert tab.until("gaps[0]")["reason"] == "trimmed"


def test_the_dashboard_follows_opens_a_device_and_signs_out(tab, redis, hub):
    for device, power in ((10, 1), (2, 5), (2, 40)):
        redis.add({"body": json.dumps({"DeviceId": device, "e": {"power": power}})})
    url = hub.listen(port=0, authorize=lambda request: request.token and [2, 10]).url
    tab.goto(f"{url}/#token=any")
    await_texts(tab, ".card :is(.name, .value)", ["2", "40", "10", "1"])
    redis.add({"DeviceId": 2, "mode": "eco"})
    await_texts(tab, ".card .value", ["40", "eco", "1"])
    tab.run("document.querySelector('.card').click()")
    await_texts(tab, "dialog :is(h2, .value)", ["2", "40", "eco"])
    await_texts(tab, ".plot .y", ["10", "20", "30", "40"])
    tab.run("history.back()")
    tab.until("!document.querySelector('dialog').open")
    tab.run("document.querySelector('#sign-out').click()")
    await_texts(tab, "#state, .card", ["Signed out"])
