"""In a real kernel."""

import base64
import contextlib
import json
import re
import sqlite3
import sys
import types
from pathlib import Path

import nbclient
import nbconvert
import nbformat
import pytest
from support import run_script, until
from support.kernel import Kernel

ROOT = Path(__file__).parents[3]
THREADS = "sum(t.name == {!r} for t in __import__('threading').enumerate())"


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with contextlib.closing(Kernel(tmp_path_factory.mktemp("kernel"))) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel, redis):
    redis.write(1, device=0)
    shared_kernel.run(f"import fanhub\nURL = {redis.url!r}\nhub = fanhub.connect(URL)")
    yield shared_kernel
    shared_kernel.run("hub.close()\n%reset -f")
    shared_kernel.messages.clear()


def updated_widgets(kernel, redis):
    """Which widgets are sent the next few records."""
    start = len(kernel.messages)

    def frames():
        redis.add({"DeviceId": 7, "Value": len(kernel.messages)})
        updates = [m["content"] for m in kernel.messages[start:] if m["msg_type"] == "comm_msg"]
        return [each["comm_id"] for each in updates if "frame" in each["data"].get("state", {})]

    return set(kernel.until(lambda: len(sent := frames()) >= 3 and sent))


def test_rerunning_a_whole_cell_leaves_one_of_everything(kernel, redis):
    cell = """
hub = fanhub.connect(URL)

@hub.on(7)
def show(event):
    print("got", event["Value"])

hub.live(7, fps=20)  # Run {}.
"""
    kernel.run(cell.format(0), cell="c")
    runs = [kernel.run(cell.format(run), cell="c") for run in range(1, 20)]
    assert kernel.value("sum(isinstance(each, fanhub.Chart) for each in Out.values())") == "20"
    until(lambda: redis.other_connections() <= 3)
    assert kernel.value("hub.stats()['subscribers'], " + THREADS.format("fanhub-chart")) == "2 1"
    assert len(updated_widgets(kernel, redis)) == 1
    redis.add({"DeviceId": 7, "Value": "last"})
    kernel.until(lambda: "got last" in kernel.printed(runs[-1]))
    assert sum(kernel.printed(run).count("got last") for run in runs) == 1


@pytest.mark.parametrize(
    "cell",
    [
        "hub = fanhub.connect(URL)\nhub.subscribe(7, lambda event: None)",
        "hub = fanhub.connect(URL)\nhub.on(7)(id)\nhub",
        "hub.subscribe(7, lambda event: None)",
        "await hub.subscribe_async(7, lambda event: None)",
    ],
)
def test_results_that_are_held_keep_nothing_open(kernel, redis, cell):
    for _ in range(20):
        kernel.run(cell)
    until(lambda: redis.other_connections() <= 3)
    assert kernel.value("len(Out) >= 20, hub.stats()['subscribers']") == "True 1"


def test_rerunning_replaces_replays_and_pipes(kernel, redis):
    cell = """
import pyarrow
pipe = hub.pipe(fanhub.DeferredQueue(len), "DeviceId", group="g")
hub.replay(pyarrow.table({"DeviceId": [7, 7], "Timestamp": [10**9, 10**9 + 1000]}))
"""
    for _ in range(3):
        kernel.run(cell, cell="c")
    assert kernel.value("[replay.done for replay in Out.values()]") == "[True, True, False]"
    until(lambda: kernel.value("pipe.stats()['active']") == "1")


def test_what_a_cell_no_longer_makes_ends(kernel):
    subscribers = lambda: kernel.value("hub.stats()['subscribers']")  # noqa: E731
    kernel.run("@hub.on(7)\ndef one(event): pass\nchart = hub.live(7)", cell="c")
    kernel.run("hub.subscribe(8, id)", cell="other")
    assert subscribers() == "3"
    kernel.run("@hub.on(7)\ndef renamed(event): pass", cell="c")
    assert (subscribers(), kernel.value("chart.closed")) == ("2", "True")
    kernel.run("pass", cell="c")
    assert subscribers() == "1"


def test_an_export_has_a_small_picture_with_its_time(tmp_path):
    source = "import fanhub\nhub = fanhub.demo()\nhub.live([1, 2], '1h')"
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.execute(book, cwd=tmp_path, timeout=100, store_widget_state=False)
    assert len(json.dumps(book)) < 100_000
    page, _ = nbconvert.HTMLExporter().from_notebook_node(book)
    svg = base64.b64decode(re.search(r'fanhub-picture[^>]*base64,([^"]*)', page)[1]).decode()
    assert re.search(r"As of \d{4}-.*2 vibration", svg)


def test_what_is_still_wanted_stays(kernel, redis):
    kernel.run("import types\nkept = []")
    for _ in range(3):
        kernel.run("kept.append(types.SimpleNamespace(hub=fanhub.connect(URL)))\nkept[-1].hub", "a")
    kernel.run("for device in range(3):\n    hub.subscribe(device, id)", cell="b")
    kernel.run("hub.subscribe(7, id)", cell="c")
    assert kernel.value("['running' in repr(each.hub) for each in kept]") == "[True, True, True]"
    assert kernel.value("hub.stats()['subscribers']") == "4"


@pytest.mark.parametrize(
    "wait",
    [
        "for event in events: pass",
        "async for event in events: pass",
        "while True: events.table(None)",
        "while True: await events.table_async(5)",
    ],
)
def test_interrupting_a_loop_on_a_silent_topic(kernel, redis, wait):
    run = kernel.start(f"events = hub.subscribe('silent')\nprint('waiting', flush=True)\n{wait}")
    kernel.until(lambda: kernel.printed(run))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(run)["ename"] in ("KeyboardInterrupt", "CancelledError")
    redis.add({"DeviceId": "silent", "Id": 5})
    assert kernel.value("events.get(20)['Id']") == "5"


def test_background_output_stays_in_its_own_cell(kernel, redis):
    cells = {
        "sync": "@hub.on(7)\ndef show(event):\n    print('sync')",
        "async": "@hub.on(7)\nasync def show_async(event):\n    print('async')",
        "ZeroDivisionError": "@hub.on(7)\ndef fail(event):\n    1 / 0",
        "written": "queue = fanhub.DeferredQueue(lambda batch: print('written'), period=0.01)",
        "worked": "hub.consume(lambda event: event.topic == '7' and print('worked'), group='g')",
        "topic_field": "hub.close()\nhub = fanhub.connect(URL)",
    }
    runs = {"topic_field": kernel.run(cells.pop("topic_field"))}
    runs |= {word: kernel.run(cell) for word, cell in cells.items()}
    other = kernel.run("hub.subscribe(7, lambda event: queue.put(1, 1));")
    last = kernel.run("import time; time.sleep(0)")
    redis.add({"DeviceId": 7})
    redis.add({"no": "topic"})
    kernel.until(lambda: all(word in kernel.printed(run) for word, run in runs.items()))
    assert kernel.printed(other) == kernel.printed(last) == ""


def test_a_chart_goes_on_while_another_cell_runs(kernel, redis):
    kernel.run("hub.live(7, fps=20)")
    busy = kernel.start("print('busy', flush=True)\nwhile True: pass")
    kernel.until(lambda: kernel.printed(busy))
    assert len(updated_widgets(kernel, redis)) == 1
    kernel.manager.interrupt_kernel()
    kernel.finish(busy)


def test_a_half_imported_ipython_is_no_kernel(monkeypatch, connect):
    monkeypatch.setitem(sys.modules, "IPython", types.ModuleType("IPython"))
    hub = connect()
    hub.publish(7, {"Value": 1})
    assert len(hub.history()) == 1


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("1-quick-start", ["vibration", "fanhub-picture", "jupyter.widget-view"]),
        ("2-anomalies", [r"\b\d\d+ spikes", r"device \d+: \w+ is "]),
        ("3-write-behind", ["items written", "humidity"]),
        ("4-a-week", ["topic_field='meter_id'", "'entries': 80640", r"403\d\d rows"]),
    ],
)
def test_the_notebooks(tmp_path, name, shown):
    book = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    nbclient.execute(book, cwd=tmp_path, timeout=100, store_widget_state=False)
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert [pattern for pattern in shown if not re.search(pattern, json.dumps(outputs))] == []
    if name == "3-write-behind":
        with contextlib.closing(sqlite3.connect(tmp_path / "devices.db")) as database:
            assert database.execute("SELECT count(*) FROM latest").fetchone() == (48,)


@pytest.mark.parametrize("page", ["tables", "questions", "notebooks"])
def test_the_manuals_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / f"docs/{page}.md").read_text()
    source = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    assert run_script(source + "\nprint('done')").endswith("done\n")
