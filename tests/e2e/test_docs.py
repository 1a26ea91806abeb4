"""Runs the examples in the README and the manual."""

import asyncio
import contextlib
import os
import re
import signal
import sqlite3
import subprocess
import time

import asyncpg
import fanhub
import jwt
import pytest
from support import accepts, free_port, ids, python, run_script, until
from support.asgi_sites import HANDOVER, Site
from support.manual import ROOT, blocks
from support.postgresql import postgresql

SECRET = "s" * 32
LATEST = [(str(device), "temperature", str(27 + device)) for device in range(3)]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", '{"DeviceId":7,"Name":"temperature","Value":"21.5"}'),
        ("docs/python.md", "21.5"),
        ("docs/streams.md", '{"Value":"21.5"}'),
    ],
)
def test_python_examples(redis, page, printed):
    redis.add({"DeviceId": 0, "Name": "flow", "Value": 1})
    redis.add({"Value": 1}, "sensor:7")
    source = "\n".join(blocks(page, "python")).replace("redis://localhost:6379", redis.url)
    assert printed in run_script(source)


def test_deployment_examples(redis, monkeypatch):
    monkeypatch.setenv("FANHUB_JWT_KEY", SECRET)
    redis.write(1)
    check = """
from support.client import Client
def status(port, headers):
    return Client(port, "/ws/data/plant1/a", headers).status
signed = hub.listen(port=0, authorize=fanhub.Jwt(secret)).port
print(status(server.port, {"Cookie": "session=4f9c2a"}), status(server.port, {}))
print(status(signed, {"Authorization": "Bearer " + token}))
"""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    source = "\n".join([*blocks("docs/deployment.md", "python"), check])
    printed = run_script(source.replace("redis://localhost:6379", redis.url))
    assert printed.splitlines()[1:] == ["101 403", "101"]


def test_archive_examples(redis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    redis.add({"DeviceId": 7, "Name": "flow", "Value": 1.25})
    source = "\n".join(blocks("docs/archive.md", "python"))
    assert run_script(source.replace("redis://localhost:6379", redis.url)).count("1.25") >= 2


def test_the_alerts_example(redis, tmp_path, spawn):
    [source] = blocks("docs/guides/alerts.md", "python")
    environment = os.environ | {"REDIS_URL": redis.url, "SILENCE": "3600"}
    hot = {"Name": "temperature", "Value": 99}
    redis.add({"DeviceId": 1, "Name": "flow", "Value": 1}, id=f"{int(time.time() - 9999)}000-0")
    first = spawn(python(source), cwd=tmp_path, env=environment)
    assert first.stdout.readline() == "silent 1\n"
    redis.add({"DeviceId": 2} | hot)
    assert first.stdout.readline() == "hot 2\n"
    until(lambda: redis.client.xinfo_groups("DeviceData")[0]["lag"] == 0)
    first.kill()
    redis.add({"DeviceId": 3} | hot)
    second = spawn(python(source), cwd=tmp_path, env=environment)
    assert second.stdout.readline() == "hot 3\n"
    redis.add({"DeviceId": 4} | hot)
    assert second.stdout.readline() == "hot 4\n"


def test_queue_examples():
    printed = run_script("\n".join(blocks("docs/queue.md", "python")))
    assert printed.splitlines() == ["{7: 21.5}", "{'/': 2} ['ann', 'bob']", "2 orders", "{7: 1}"]


def test_the_worker_and_sqlite_examples(redis, tmp_path, spawn):
    worker, sqlite, _ = blocks("docs/groups.md", "python")
    publish_readings(redis)
    environment = os.environ | {"REDIS_URL": redis.url, "PYTHONUNBUFFERED": "1"}
    spawn(python(sqlite), cwd=tmp_path, env=environment)
    alerts = spawn(python(worker), env=environment)
    until(lambda: len(redis.client.xinfo_groups("DeviceData")) == 2)

    def rows():
        with contextlib.closing(sqlite3.connect(tmp_path / "devices.db")) as database:
            return database.execute("SELECT * FROM latest ORDER BY device").fetchall()

    until(lambda: rows() == LATEST)
    redis.add({"DeviceId": 9, "Name": "temperature", "Value": 99})
    assert alerts.stdout.readline() == "device 9 is too hot\n"


def test_the_postgresql_example(redis, spawn, cleanup):
    url = cleanup.enter_context(postgresql())
    publish_readings(redis)
    environment = os.environ | {"REDIS_URL": redis.url, "DATABASE_URL": url}
    source = blocks("docs/groups.md", "python")[2].replace("period=1", "period=1, give_up_after=1")
    process = spawn(python(source), env=environment)

    async def rows():
        database = await asyncpg.connect(url)
        try:
            return list(map(tuple, await database.fetch("SELECT * FROM latest ORDER BY device")))
        finally:
            await database.close()

    until(lambda: redis.client.xinfo_groups("DeviceData"))
    until(lambda: asyncio.run(rows()) == LATEST)
    # PostgreSQL refuses a NUL in text.
    redis.add({"DeviceId": 5, "Name": "a\0b", "Value": 1})
    until(lambda: publish_readings(redis) or redis.client.exists("DeviceData:dead:latest"))
    until(lambda: redis.client.xinfo_groups("DeviceData")[0]["lag"] == 0)
    process.send_signal(signal.SIGINT)
    process.wait(20)
    assert asyncio.run(rows()) == LATEST
    assert redis.client.xpending("DeviceData", "latest")["pending"] == 0


def publish_readings(redis):
    for number in range(30):
        redis.add({"DeviceId": number % 3, "Name": "temperature", "Value": number})


def test_the_documented_permissions_suffice(redis, connect):
    page = (ROOT / "docs/redis.md").read_text()
    [reader] = re.findall(r"^ACL .*", page, re.M)
    extras = re.findall(r"\| `([~+].*)` \|$", page, re.M)
    redis.client.execute_command(*reader.split(), *" ".join(extras).replace("\\", "").split())
    for number in range(2):
        url = f"redis://reader:secret@127.0.0.1:{redis.port}/1"
        with connect(url, group="g", retain=True) as hub:
            subscription = hub.subscribe(7)
            hub.publish(7, {"Id": number})
            assert subscription.get(20)["Id"] == number
    with connect(url) as hub:
        hub.pipe(fanhub.DeferredQueue(len), "Nope", group="p", since="0")
        worker = hub.consume(len, group="c", since="0")
        until(lambda: worker.stats()["acknowledged"] == 2)
    assert redis.client.acl_log() == []


def test_the_fastapi_app_behind_nginx(cleanup, tmp_path, redis, client):
    (tmp_path / "app.py").write_text("\n".join(blocks("docs/fastapi.md", "python")))
    command = ["uvicorn", "app:app", "--port", "{port}", *HANDOVER]
    site = Site(cleanup, tmp_path, command, {"REDIS_URL": redis.url, "TOKEN_SECRET": SECRET}).wait()
    port = free_port()
    location = blocks("docs/fastapi.md", "nginx")[0].replace(":8000", f":{site.port}")
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
        + "".join(f"{folder}_temp_path {folder};" for folder in folders)
        + f"server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    nginx = ["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(nginx)).kill)
    until(lambda: accepts(port))

    def watch(
        device=7, origin="https://dashboard.example.com", secret=SECRET, seconds=60, may=(7,)
    ):
        token = jwt.encode(
            {"devices": may, "exp": time.time() + seconds}, jwt.Key.load(secret, "HS256")
        )
        headers = {"Origin": origin, "Sec-WebSocket-Protocol": f"bearer, {token}"}
        return client(port, f"/ws/data/{device}", headers)

    sockets = [watch(), watch(origin=f"http://127.0.0.1:{port}")]
    assert sockets[0].headers["Sec-WebSocket-Protocol"] == "bearer"
    written = redis.write(1000)
    assert [ids(peer.records(1000)) for peer in sockets] == [written, written]
    refused = [
        client(port, "/ws/data/7"),
        watch(device=8),
        watch(may="17"),
        watch(origin="https://evil.example"),
        watch(secret="x" * 32),
        watch(seconds=-5),
    ]
    assert {peer.status for peer in refused} == {403}
    token = jwt.encode({"devices": [7], "exp": time.time() + 60}, jwt.Key.load(SECRET, "HS256"))
    many = client(port, "/ws/live", {"Sec-WebSocket-Protocol": f"bearer, {token}"})
    many.subscribe(prefix="", since="0")
    assert ids(many.events(1000)) == written
    assert watch(seconds=2).ending().code == 1008
    assert "ASGI sends" not in site.log()
    assert "eyJ" not in site.log()


def test_the_links_of_the_readme_lead_somewhere():
    """Building the site checks those of the other pages."""
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text()):
        headings = re.findall("^#+ (.*)", (ROOT / target).read_text(errors="replace"), re.M)
        assert not anchor or anchor in [re.sub(r"\W+", "-", line.lower()) for line in headings]


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: fanhub\.(\w+)", (ROOT / "docs/api.md").read_text(), re.M)
    assert set(listed) == set(fanhub.__all__) - {"__version__"}
