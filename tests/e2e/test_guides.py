"""Runs the programs of the tutorial and the guides, as they are written."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time

import jwt
import paho.mqtt.client
import paho.mqtt.publish
import pytest
from support import PATIENCE, accepts, free_port, ids, python, run_script, until
from support.asgi_sites import HANDOVER, Site
from support.browser import Tab, chromium
from support.client import get
from support.manual import blocks

SECRET = "s" * 32


def guide(name, language="python"):
    return blocks(f"docs/guides/{name}.md", language)


@pytest.fixture(autouse=True)
def environment(redis, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("REDIS_URL", "FANHUB_REDIS"):
        monkeypatch.setenv(name, redis.url)


def start_app(cleanup, folder, name, **environment):
    (folder / "app.py").write_text(guide(name)[0])
    command = ["uvicorn", "app:app", "--port", "{port}", *HANDOVER]
    return Site(cleanup, folder, command, environment).wait()


@pytest.mark.parametrize("in_memory", [False, True])
def test_the_tutorial_prints_what_it_says(redis, in_memory):
    source = "\n".join(blocks("docs/tutorial.md", "python"))
    source = source.replace("redis://localhost:6379", "memory://" if in_memory else redis.url)
    done = subprocess.run(python(source), capture_output=True, text=True, check=True)
    promised = re.findall(r"\)  # (.*)", source)
    assert done.stdout.splitlines()[: len(promised)] == promised != []
    assert re.search(r"bed-2 +temperature +33.5", done.stdout)
    assert "The dashboard is at http://127.0.0.1" in done.stdout
    assert re.fullmatch("" if in_memory else 'stream "greenhouse" does not exist.*\n', done.stderr)


def test_choosing(redis):
    redis.write(1)
    assert [run_script(guide("choosing")[0])] == guide("choosing", "text")


def test_an_unknown_redis(redis):
    for number in range(60):
        record = {"sensor_id": f"plug-{number % 3}", "ts": int(time.time()), "power": {"watts": 40}}
        redis.add({"data": json.dumps(record)}, "plugs")
    printed = run_script(guide("unknown-redis")[0])
    assert "{'stream': 'plugs', 'topic_field': 'sensor_id', 'time_field': 'ts'}" in printed
    assert re.search(r"plug-2 +20", printed)
    assert "'power.watts'" in printed


def test_the_mqtt_bridge_misses_nothing_while_it_or_redis_is_down(redis, spawn, tmp_path):
    port = free_port()
    config = tmp_path / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nlog_type subscribe\n")
    broker = spawn(["mosquitto", "-c", config])
    until(lambda: accepts(port))
    bridge, reader = guide("mqtt")
    environment = os.environ | {"MQTT_HOST": "127.0.0.1", "MQTT_PORT": str(port)}

    def send(power, topic="tele/plug/SENSOR"):
        payload = json.dumps({"ENERGY": {"Power": power}})
        paho.mqtt.publish.single(topic, payload, 1, True, "127.0.0.1", port)

    first = spawn(python(bridge), env=environment)
    assert "fanhub-bridge" in broker.stderr.readline()
    send(0, "tele/plug/STATE")
    send(1)
    until(lambda: redis.client.xlen("mqtt") == 2)
    redis.stop(save=True)
    send(2)
    assert first.wait(PATIENCE) == 1
    send(3)
    redis.start()
    spawn(python(bridge), env=environment)
    assert "fanhub-bridge" in broker.stderr.readline()
    send(4)
    lines = spawn(python(reader)).stdout
    assert [lines.readline() for _ in range(4)] == [f"tele/plug/SENSOR {n}\n" for n in (1, 2, 3, 4)]


def test_testing_handlers(tmp_path):
    def run_tests(code):
        (tmp_path / "monitor.py").write_text(code)
        command = [sys.executable, "-B", "-m", "pytest", "-q"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    code, tests = guide("testing")
    (tmp_path / "test_monitor.py").write_text(tests)
    assert "2 passed in" in run_tests(code)
    assert "1 failed" in run_tests(code.replace(', where={"Name": "temperature"}', ""))


def test_a_command_and_its_reply(redis):
    for stream in ("Commands", "Replies"):
        redis.add({"To": "nobody"}, stream)
    assert run_script(guide("replies")[0]) == "open: done\nvalve-2 did not answer\n"


def test_the_app_in_a_browser(cleanup, tmp_path, redis):
    site = start_app(cleanup, tmp_path, "app", TOKEN_SECRET=SECRET)
    token = jwt.encode({"topics": [7]}, jwt.Key.from_secret(SECRET, "HS256"))
    socket = site.open("/weather/socket")
    with chromium() as browser, contextlib.closing(Tab(browser)) as tab:
        tab.page.goto(f"http://127.0.0.1:{site.port}/openapi.json")
        tab.run("window.got = []; console.log = (data) => got.push(data.Id)")
        for script in guide("app", "js"):
            tab.page.add_script_tag(content=f"const token = {token!r};\n{script}", type="module")
        until(lambda: "fanhub_subscribers 3" in get(site.port, f"/live/metrics?token={token}")[1])
        written = [*redis.write(1), *redis.write(1, device="weather")]
        redis.write(1, device=8)
        assert sorted(tab.until("got.length == 2 && got")) == written
        assert ids(socket.records(1)) == written[1:]
        tab.page.goto(f"http://127.0.0.1:{site.port}/live#token={token}")
        tab.until("document.querySelectorAll('.card').length == 1")
    assert "ASGI sends" not in site.log()


def test_access_ends_for_one_user_and_goes_on_for_another(cleanup, tmp_path, redis):
    site = start_app(cleanup, tmp_path, "access", GRANT_SECONDS="2")
    leaving, staying = ({"Cookie": f"session={session}"} for session in ("4f9c2a", "77b0e1"))
    sockets = [site.open("/live/ws", cookie) for cookie in (leaving, staying)]
    position = sockets[1].subscribe(prefix="")
    assert get(site.port, "/logout", leaving, "POST")[0] == 200
    assert [socket.ending().code for socket in sockets] == [1008, 1008]
    redis.write(1, device="plant1/a")
    written = redis.write(1, device="plant2/a")
    assert site.open("/live/ws", leaving).status == 403
    again = site.open("/live/ws", staying)
    again.subscribe(prefix="", since=position)
    assert ids(again.events(1)) == written


def test_the_service_writes_what_it_holds_when_it_is_stopped(redis, spawn, tmp_path):
    redis.write(1)
    lines = guide("service", "sh")[0].replace("redis://localhost:6379", redis.url).split()
    port = free_port()
    variables = dict(line.split("=") for line in lines)
    variables |= {"STATE_DIRECTORY": str(tmp_path), "PORT": str(port)}
    source = guide("service")[0].replace("period=10", "period=3600")
    service = spawn(python(source), env=os.environ | variables)
    assert service.stderr.readline() == "INFO started\n"
    assert get(port, "/healthz")[0] == 200
    redis.add({"DeviceId": 7, "Name": "flow", "Value": 1.5})
    until(lambda: 'pending{group="latest",kind="pipe"} 1' in get(port, "/metrics")[1])
    service.terminate()
    assert service.wait(PATIENCE) == -signal.SIGTERM
    with contextlib.closing(sqlite3.connect(tmp_path / "devices.db")) as database:
        assert database.execute("SELECT * FROM latest").fetchall() == [("7", "flow", "1.5")]
    assert not redis.client.exists("DeviceData:lease:latest")
