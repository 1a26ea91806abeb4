"""What `inspect` reports, prints and asks of Redis."""

import asyncio
import datetime
import json
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import fanhub
import pytest
from support import run_script

START = 1772618400


def plugs(redis, count=11, stream="mqtt"):
    for n in range(count):
        local = datetime.datetime.fromtimestamp(START + 2 * n + 3600, datetime.UTC)
        payload = {"Time": f"{local:%FT%T}", "ENERGY": {"Power": f"{n}.5"}, "note": "a\n\x1b[2Jb"}
        fields = {"topic": f"tele/plug{n % 2}/SENSOR", "payload": json.dumps(payload)}
        redis.add(fields, stream=stream, id=f"{START + 2 * n}000-0")


def test_a_report_for_each_stream(redis):
    plugs(redis)
    redis.add({"t": 1}, stream="small", id="5-1")
    redis.client.xgroup_create("empty", "g", mkstream=True)
    redis.client.set("other", 1)
    found = fanhub.inspect(redis.url)
    assert [(each.stream, each.length) for each in found] == [
        ("mqtt", 11),
        ("small", 1),
        ("empty", 0),
    ]
    report = found["mqtt"]
    assert (report.first.timestamp(), report.span.seconds, report.rate) == (START, 20, 0.5)
    assert report.sample[-1]["ENERGY.Power"] == 10.5
    assert (found[1].first, found[1].rate) == (None, None)
    assert found[1].options == {"stream": "small", "topic_field": None}
    with pytest.raises(ValueError, match="pick one"):
        _ = found.options
    assert asyncio.run(fanhub.inspect_async(redis.url, "mqtt")).options == report.options


def test_what_it_prints_is_the_call(redis):
    plugs(redis)
    text = str(fanhub.inspect(redis.url))
    assert all(line.isprintable() for line in text.splitlines())
    show = "\nprint(hub.history().to_pandas().iloc[-1][['topic', 'time', 'ENERGY.Power']].tolist())"
    assert run_script(f"import fanhub\n{text}{show}").startswith(
        "['tele/plug0/SENSOR', Timestamp('2026-03-04 10:00:20+0000', tz='UTC'), "
    )


def test_the_manuals_examples(redis):
    plugs(redis)
    page = (Path(__file__).parents[3] / "docs/inspect.md").read_text()
    source = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    assert "time_zone='+01:00'" in run_script(source.replace("redis://localhost:6379", redis.url))


def test_the_command_prints_flags_that_tail_takes(redis):
    plugs(redis)

    def run(*arguments):
        command = [sys.executable, "-m", "fanhub", *arguments, "--redis", redis.url]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout

    assert run("inspect") == f"{fanhub.inspect(redis.url)}\n"
    flags = shlex.split(run("inspect", "--flags"))
    line = run("tail", *flags, "--match", "+/plug1/#", "--missing", "a", "--since", "0", "-n", "1")
    assert json.loads(line)["ENERGY"] == {"Power": 1.5}


def test_it_reads_little_and_shows_no_password(redis):
    redis.write(5000)
    redis.write(30, stream="large", size=1 << 20)
    redis.client.execute_command("ACL", "SETUSER", "u", "on", ">s3cret", "~*", "+@read", "-keys")
    before = redis.client.info()["total_net_output_bytes"]
    found = fanhub.inspect(f"redis://u:s3cret@127.0.0.1:{redis.port}")
    assert redis.client.info()["total_net_output_bytes"] - before < 12 << 20
    assert (found["DeviceData"].options, "s3cret" in str(found)) == (
        {"stream": "DeviceData"},
        False,
    )


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        (lambda n: {"temp": -127 if n % 9 == 0 else 20 + n}, {"missing": [-127]}),
        (lambda n: {"temp": -127 if n % 9 == 0 else 20 + n, "rssi": -120 - n % 9}, {}),
        (lambda n: {"temp": "ERR" if n % 9 == 0 else 20 + n}, {"missing": ["ERR"]}),
        (lambda n: {"temp": "off" if n % 9 == 0 else n, "mode": ["on", "off"][n % 2]}, {}),
        (lambda n: {"temp": f"{n},5"}, {"types": {"temp": float}}),
        (lambda n: {"date": "2026-03-04", "time": f"10:00:{n:02}"}, {}),
    ],
)
def test_it_suggests_nothing_that_would_spoil_another_field(redis, fields, options):
    for n in range(40):
        redis.add({"DeviceId": n % 3} | fields(n), id=f"{START + n}000-0")
    assert fanhub.inspect(redis.url).options == {"stream": "DeviceData"} | options


def test_where_there_is_nothing_it_says_so(redis):
    assert re.fullmatch("# Database 0 at .* has no streams.", str(fanhub.inspect(redis.url)))
    plugs(redis)
    assert 'whose streams are "mqtt"' in str(fanhub.inspect(redis.url, "mqt"))
    with pytest.raises(fanhub.ConnectError):
        fanhub.inspect(redis.url.replace("redis://", "redis://nobody:x@"))


def test_any_entries_give_options_that_connect_takes(redis, connect):
    chance = random.Random(5)
    names = [b"", b"\xff", b"id", b"topic", b"payload", b"time", b"value", b"a.b", b"\0", b"values"]
    values = [b"", b"\x81\xa1a\x01", b"1e999", b"9" * 5000, b"[]", b"[[1]]", b'"x"', b"2026030410"]
    values += [b'{"":{"id":1},"values":[1,"x"],"time":1e308}', b'[{"value":[{}]},3]', b"{" * 99]
    for number in range(150):
        layout = chance.sample(names, chance.randint(1, 3))
        for _ in range(chance.randint(1, 3)):
            redis.add({name: chance.choice(values) for name in layout}, stream=f"s{number}")
    found = fanhub.inspect(redis.url)
    assert (len(found), "And 130 more" in str(found)) == (150, True)
    for report in found:
        fanhub.Hub(redis.url, **report.options)
