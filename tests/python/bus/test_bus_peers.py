"""Other clients, the command line, and the guide's examples."""

import concurrent.futures
import os
import queue
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
from support import PATIENCE, free_port, run_script, until
from support.asgi_sites import Site
from support.zookeeper import JARS, SMALL_JAVA

HERE = Path(__file__).parent
BUS = [sys.executable, "-m", "fanhub", "bus"]


def guide(language):
    text = (HERE.parents[2] / "docs/bus.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def test_kazoo_both_ways(bus, kazoo, root):
    reply = bus.expect("ours")
    kazoo.set(f"{root}/ours", b"from kazoo", version=0)
    assert reply.result(PATIENCE) == "from kazoo"
    changes = queue.SimpleQueue()
    kazoo.create(f"{root}/theirs", ephemeral=True)
    kazoo.get(f"{root}/theirs", changes.put)
    assert [bus.publish("theirs", text) for text in ("first", "second")] == [True, False]
    assert kazoo.get(changes.get(timeout=PATIENCE).path)[0] == b"first"


def test_curator_both_ways(open_bus, zookeeper, root, spawn):
    jars = ("slf4j-nop", "slf4j-api", "zookeeper", "guava", "curator-client", "curator-framework")
    classes = ":".join(f"{JARS}/{jar}.jar" for jar in jars)
    command = [*SMALL_JAVA, "-cp", classes, HERE / "CuratorPeer.java", zookeeper.hosts, root[1:]]
    java = spawn(command, stdin=subprocess.PIPE, stderr=None, encoding="utf-8")

    def tell(line):
        print(line, file=java.stdin, flush=True)
        return java.stdout.readline().strip()

    assert tell("listen theirs") == "listening"
    bus = open_bus(zookeeper.hosts + root, root="/event/bus/watcher")
    assert bus.publish("theirs", "你好")
    assert java.stdout.readline() == "heard 你好\n"
    assert not bus.publish("theirs", "again")
    for words, expected in (("ours 完成 ok", "完成 ok"), ("null", "")):
        reply = bus.expect(words.split()[0])
        assert tell(f"publish {words}") == "published"
        assert reply.result(PATIENCE) == expected
    bus.expect("late", 0).exception(PATIENCE)
    assert tell("publish late x") == "nobody"


def test_the_command_line(zookeeper, root, spawn, kazoo):
    environment = os.environ | {"ZOOKEEPER_HOSTS": zookeeper.hosts, "FANHUB_ROOT": root}

    def run(*words, **options):
        done = subprocess.run([*BUS, *words], env=environment, capture_output=True, **options)
        return done.returncode, done.stderr.decode().splitlines()[-1:]

    listener = spawn([*BUS, "listen"], env=environment, text=False)
    name = listener.stderr.readline().split()[-1].decode()
    assert run("publish", name, "-", input=b"\xff\x1b[0m") == (0, [])
    assert (listener.communicate(timeout=PATIENCE)[0], listener.returncode) == (b"\xff\x1b[0m\n", 0)
    assert run("publish", "a", "x") == (1, ["Error: no listener is waiting for 'a'"])
    assert run("listen", "a", "--timeout", "0") == (1, ["Error: no reply to 'a' came in 0 s"])
    nowhere = f"127.0.0.1:{free_port()}"
    status, [line] = run("listen", "--zookeeper", nowhere, "--session-timeout", "0.2")
    assert (status, nowhere in line) == (1, True)
    listener = spawn([*BUS, "listen"], env=environment)
    listener.stderr.readline()
    listener.send_signal(signal.SIGTERM)
    assert listener.wait(PATIENCE) == 130
    assert kazoo.get_children(root) == []


def test_the_guides_examples(zookeeper, root, monkeypatch):
    monkeypatch.setenv("ZOOKEEPER_HOSTS", zookeeper.hosts + root)
    *examples, _ = guide("python")
    printed = run_script("\n".join(examples))
    assert printed.splitlines() == ["True", "done", "False", "heard pong", "42"]


def test_the_guides_two_nodes(zookeeper, root, redis, cleanup, tmp_path, connect):
    commands = connect(stream="Commands").subscribe(7)
    environment = {"ZOOKEEPER_HOSTS": zookeeper.hosts + root, "REDIS_URL": redis.url}
    nodes = []
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "app.py").write_text(guide("python")[-1])
        command = ["uvicorn", "app:app", "--port", "{port}"]
        nodes.append(Site(cleanup, tmp_path / name, command, environment))
    a, b = (f"http://127.0.0.1:{node.wait().port}" for node in nodes)
    http = cleanup.enter_context(httpx2.Client(trust_env=False, timeout=PATIENCE))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        asking = pool.submit(http.post, f"{a}/devices/7/reboot")
        command = commands.get(PATIENCE)
        assert command["Command"] == "reboot"
        url = f"{b}/replies/{command['ReplyTo']}"
        assert http.post(url, content="rebooting").status_code == 204
        assert asking.result().json() == {"reply": "rebooting"}
    assert http.post(url, content="again").status_code == 410
    assert http.post(url, content="x" * 2_000_000).status_code == 400
    assert http.post(f"{a}/devices/8/reboot?timeout=0.01").status_code == 504
    until(lambda: redis.client.keys("fanhub:*") == [])
