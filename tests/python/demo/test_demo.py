import asyncio
import gc
import os
import subprocess
import sys

import fanhub
import pytest
from support import PATIENCE, accepts, run_script, until


@pytest.mark.parametrize("with_redis", [True, False])
def test_the_demo_has_a_past_and_a_present(monkeypatch, with_redis):
    if not with_redis:
        monkeypatch.setenv("PATH", "/nowhere")
    with fanhub.demo() as hub:
        assert ("memory://" in repr(hub)) != with_redis
        assert len(hub.topics()) == 16 * 3
        newest = max(hub.history(since="1m")["Id"].to_pylist())
        assert min(hub.topics(entries=48)["Id"].to_pylist()) > newest - 48
        hour = hub.history(since="2h").to_pandas()
        assert 3590 < (hour["time"].max() - hour["time"].min()).total_seconds() < 3700
        assert (hour["Value"].dtype, hour["Id"].is_unique) == ("float64", True)
        recent = hub.history([1, 2], since="10m", until="5m")
        assert (set(recent["topic"].to_pylist()), 440 <= len(recent) <= 460) == ({"1", "2"}, True)
        assert list(map(len, hub.history_batches(limit=250, rows=100))) == [100, 100, 50]
        assert hub.subscribe(16).get(PATIENCE)["Id"] > hour["Id"].max()
        chart = hub.live(1, fps=50)
        until(lambda: [len(line.y) > 50 for line in chart.figure().data] == [True] * 3)
    if with_redis:
        assert not accepts(int(hub.url.rpartition(":")[2]))


def test_its_redis_goes_when_it_is_dropped():
    port = int(asyncio.run(fanhub.demo_async()).url.rpartition(":")[2])
    gc.collect()
    until(lambda: not accepts(port))


def test_its_redis_goes_at_exit():
    port = int(run_script("import fanhub; hub = fanhub.demo(); print(hub.url.split(':')[2])"))
    until(lambda: not accepts(port))


def test_it_exits_without_a_warning(tmp_path):
    script = "import fanhub; hub = fanhub.demo()"
    command = [sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, b"", [])


def test_html_says_the_state_and_keeps_text_as_text(redis):
    redis.client.config_set("requirepass", "s3cret")
    hub = fanhub.Hub(f"redis://:s3cret@127.0.0.1:{redis.port}", stream="<i>")
    assert "(not started)" in hub._repr_html_()
    with hub, fanhub.DeferredQueue(len, name="<i>") as queue:
        events = hub.subscribe("<i>", name="<i>")
        queue.put(1, 2)
        shown = [each._repr_html_() for each in (hub, events, queue)]
    for html, fact in zip(shown, ["subscribers", "position", "keys queued"], strict=True):
        assert ("<i>" in html, "&lt;i&gt;" in html, "s3cret" in html) == (False, True, False)
        assert fact in html
    assert all("(closed)" in each._repr_html_() for each in (hub, events, queue))
