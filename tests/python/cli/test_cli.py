import json
import os
import re
import signal
import subprocess
import sys

import pytest
from support import accepts, free_port, ids, until

FANHUB = [sys.executable, "-m", "fanhub"]


def run(*arguments):
    return subprocess.run([*FANHUB, *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_serve_takes_options_from_the_environment_and_stops_cleanly(redis, spawn, client, stop):
    redis.add({"dev": 7, "Value": "1.5"}, stream="S")
    variables = {"FANHUB_REDIS": redis.url, "FANHUB_STREAM": "S", "FANHUB_PORT": "0"}
    options = ["--topic-field", "dev", "--type", "Value=float", "--retain"]
    process = spawn([*FANHUB, "serve", *options], env=os.environ | variables)
    port = int(re.search(r":(\d+)/", process.stdout.readline())[1])
    peer = client(port, "/ws/data/7?snapshot=1")
    assert peer.text() == '{"dev":"7","Value":1.5}'
    process.send_signal(stop)
    assert peer.ending().code == 1001
    assert (process.communicate(timeout=20), process.returncode) == (("", ""), 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--redis", f"redis://:s3cret@127.0.0.1:{free_port()}"], "Connection refused"),
        (["--redis", "memory://", "--host", "0.0.0.0", "--port", "0"], "public"),
        (["--redis", "memory://", "--type", "Value"], "FIELD=float"),
    ],
)
def test_an_error_is_a_message(arguments, cause):
    done = run("serve", *arguments)
    assert done.returncode != 0
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "s3cret" not in done.stderr


def test_tail(redis):
    written = redis.write(9, device=lambda number: ["a1", "b", "c"][number % 3])
    tail = ["tail", "--redis", redis.url, "--since", "0"]
    lines = run(*tail, "-n", "5", "b", "--prefix", "a").stdout.splitlines()
    assert ids(map(json.loads, lines)) == [0, 1, 3, 4, 6]
    lines = run(*tail, "-n", "2", "--where", '{"Id": {"gt": 6}}').stdout.splitlines()
    assert ids(map(json.loads, lines)) == [7, 8]
    lines = [json.loads(line) for line in run(*tail, "-n", "9", "--meta").stdout.splitlines()]
    assert (ids(line["data"] for line in lines), lines[0]["topic"]) == (written, "a1")


def test_tail_into_a_closed_pipe_is_quiet(redis, spawn):
    redis.write(20_000)
    process = spawn([*FANHUB, "tail", "--redis", redis.url, "--since", "0"])
    assert json.loads(process.stdout.readline())["Id"] == 0
    process.stdout.close()
    assert process.stderr.read() == ""


def first_record(client, lines):
    return client(int(re.search(r":(\d+)/", lines[2])[1]), "/ws/data/1").records(1)[0]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_demo_streams_through_its_own_redis_and_takes_it_along(spawn, client, stop):
    process = spawn([*FANHUB, "demo", "--port", "0"])
    lines = [process.stdout.readline() for _ in range(3)]
    redis_port = int(re.search(r"redis://127.0.0.1:(\d+)", lines[0])[1])
    assert first_record(client, lines)["DeviceId"] == 1
    assert accepts(redis_port)
    process.send_signal(stop)
    assert process.communicate(timeout=20)[1] == ""
    until(lambda: not accepts(redis_port))


def test_the_demo_without_redis(spawn, client):
    process = spawn([*FANHUB, "demo", "--port", "0"], env=os.environ | {"PATH": "/nowhere"})
    lines = [process.stdout.readline() for _ in range(3)]
    assert "memory://" in lines[0]
    assert first_record(client, lines)["DeviceId"] == 1
