"""Public producers' layouts, by the options that a person would give and by those that are guessed.

In layouts.jsonl the values are made up, and the right answers are model-labelled.
"""

import datetime
import json
import subprocess
import time
import warnings
from pathlib import Path

import fanhub
import pytest
from support import PATIENCE

LAYOUTS = list(map(json.loads, Path(__file__).with_name("layouts.jsonl").read_text().splitlines()))
# The first two have an identity of several fields, and the third two fields that could be one.
NOT_GUESSED = {"HSL vehicle positions", "OPC UA PubSub JSON", "redis.io race tutorial"}


def write(redis, layout):
    """Each entry is added soon after its records' time."""
    entries, times, last = layout["entries"], layout["times"], 0
    for number, entry in enumerate(entries):
        own = times[number * len(times) // len(entries)] if isinstance(times, list) else "entry"
        seconds = 1772618400 + 2 * number if own == "entry" else seconds_of(own) + 0.7
        last = max(last + 1, int(seconds * 1000))
        fields = {
            k: bytes.fromhex(v["hex"]) if isinstance(v, dict) else v for k, v in entry.items()
        }
        redis.add(fields, id=f"{last}-0")


def seconds_of(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def numbered(labels):
    seen = {}
    return [seen.setdefault(label, len(seen)) for label in labels]


def check(hub, layout):
    with warnings.catch_warnings(action="ignore", category=fanhub.TableWarning):
        table = hub.history()
    assert numbered(table["topic"].to_pylist()) == numbered(layout["devices"])
    times = layout["times"] if isinstance(layout["times"], list) else ["entry"] * len(table)
    expected = [
        int(entry.partition("-")[0]) / 1000 if own == "entry" else seconds_of(own)
        for own, entry in zip(times, table["id"].to_pylist(), strict=True)
    ]
    got = [ns / 1e9 for ns in table["time"].cast("int64").to_pylist()]
    assert got == pytest.approx(expected, abs=0.002, rel=0)
    for path, numbers in layout["numbers"].items():
        assert table[path].to_pylist() == [n and pytest.approx(n, rel=1e-4) for n in numbers]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout["name"])
def test_a_layout_is_read_and_guessed(redis, connect, layout):
    write(redis, layout)
    types = dict.fromkeys(layout["hub"].get("types", ()), float)
    check(connect(**layout["hub"] | {"types": types}), layout)
    if layout["name"] not in NOT_GUESSED:
        check(connect(**fanhub.inspect(redis.url).options), layout)


def test_rtl_433_in_local_time(redis, connect):
    for code in ("{25}fb2dd58", "{25}ab2dd58") * 3:
        command = ["rtl_433", "-c", "0", "-F", "json", "-y", code]
        zone = {"TZ": "Asia/Kolkata", "PATH": "/usr/bin:/usr/local/bin"}
        for line in subprocess.run(
            command, env=zone, capture_output=True, timeout=PATIENCE
        ).stdout.splitlines():
            redis.add({"event": line})
    table = connect(**fanhub.inspect(redis.url).options).history(fanhub.Match("Generic-Remote/+"))
    assert len(set(table["topic"].to_pylist())) == 2
    assert table["cmd"].to_pylist() == [42] * 6
    assert abs(table["time"][0].as_py().timestamp() - time.time()) < 600


def test_collectd(redis, connect, spawn, tmp_path):
    (tmp_path / "conf").write_text(
        'Hostname "pi"\nInterval 0.1\nBaseDir "."\nLoadPlugin logfile\nLoadPlugin memory\n'
        "LoadPlugin write_log\n<Plugin logfile>\nFile STDOUT\n</Plugin>\n"
        "<Plugin write_log>\nFormat JSON\n</Plugin>\n"
    )
    collectd = spawn(["collectd", "-f", "-C", "conf"], cwd=tmp_path)
    payloads = (line for line in collectd.stdout if line.startswith("[{"))
    sent = [
        json.loads(payload)[0]
        for _ in range(30)
        if redis.add({"data": (payload := next(payloads))})
    ]
    table = connect(**fanhub.inspect(redis.url).options).history()
    assert set(table["topic"].to_pylist()) == {"pi"}
    assert table["values.0"].to_pylist() == [each["values"][0] for each in sent]
    times = [ns / 1e9 for ns in table["time"].cast("int64").to_pylist()]
    assert times == pytest.approx([each["time"] for each in sent], abs=1e-5, rel=0)
