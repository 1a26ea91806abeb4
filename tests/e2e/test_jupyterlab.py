"""The chart in JupyterLab, in Chromium. FANHUB_PICTURE names a file for the manual's picture."""

import os
import secrets
import shutil
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from support import accepts, free_port, until

GRAPH = "document.querySelector('.fanhub-chart .js-plotly-plot')"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
CELLS = [
    'import fanhub\n\nhub = fanhub.demo()\nhub.history(since="1h").to_pandas().tail(3)',
    "hub.live([1, 2])",
]


@pytest.fixture
def lab(cleanup, tmp_path, cells):
    """The address of a notebook with these cells."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    book = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel
    )
    nbformat.write(book, tmp_path / "devices.ipynb")
    quiet = tmp_path / "CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    quiet.mkdir(parents=True)
    (quiet / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    port, token = free_port(), secrets.token_hex()
    folders = ["CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR"]
    settings = {f"JUPYTER_{name}": str(tmp_path / name) for name in folders}
    server = subprocess.Popen(
        [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *("--ip=127.0.0.1", f"--port={port}", "--expose-app-in-browser"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ],
        cwd=tmp_path,
        env=os.environ | settings | {"JUPYTER_TOKEN": token},
        stderr=subprocess.DEVNULL,
    )
    cleanup.enter_context(server)
    cleanup.callback(server.terminate)
    until(lambda: accepts(port), 60)
    return f"http://127.0.0.1:{port}/doc/tree/devices.ipynb?token={token}"


@pytest.fixture
def page(cleanup):
    chromium = cleanup.enter_context(sync_playwright()).chromium
    browser = chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    cleanup.callback(browser.close)
    page = browser.new_page(viewport={"width": 1100, "height": 850}, timezone_id="Asia/Tokyo")
    page.set_default_timeout(60_000)
    return page


def command(page, name):
    page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)


def run_all(page, lab):
    page.goto(lab)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    command(page, "notebook:run-all-cells")


def save(page):
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")


def graph(index):
    return f"document.querySelectorAll('.fanhub-chart .js-plotly-plot')[{index}]"


def zoom(page, index=0):
    box = page.locator(".fanhub-chart .nsewdrag").nth(index).bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=5)
    page.mouse.up()
    return box


def advances(page, index=0):
    last = f"{graph(index)}?.data?.[0]?.x.at(-1)"
    newest = page.wait_for_function(last).json_value()
    return page.wait_for_function(f"{last} > '{newest}' && {last}").json_value()


@pytest.mark.parametrize("cells", [CELLS], ids=[""])
def test_the_chart_draws_moves_zooms_and_survives_a_reload(lab, page):
    outside = []
    page.route(
        lambda url: "//127.0.0.1:" not in url, lambda r: outside.append(r.request.url) or r.abort()
    )
    run_all(page, lab)
    newest = advances(page)
    assert abs(page.evaluate(f"Date.now() - Date.parse('{newest}Z')")) < 600_000
    legend = page.locator(".fanhub-chart .legendtext")
    names = [
        f"{device} {name}" for device in (1, 2) for name in ("humidity", "temperature", "vibration")
    ]
    expect(legend).to_have_text(names)
    expect(page.locator(".fanhub-chart .scatterlayer .trace")).to_have_count(6)
    if picture := os.environ.get("FANHUB_PICTURE"):
        page.screenshot(path=picture)

    # Zooming and hiding a line outlast redrawing, and the kernel sends only what is in view.
    points = page.evaluate(f"{GRAPH}.data[0].x.length")
    page.locator(".fanhub-chart .legendtoggle").last.click()
    page.wait_for_function(f"{GRAPH}.data[5].visible == 'legendonly'")
    box = zoom(page)
    page.wait_for_function(f"{GRAPH}.data[0].x.length < {points / 2}")
    assert page.evaluate(f"{GRAPH}.data[0].x.length") > 5
    assert page.evaluate(f"[{GRAPH}.layout.xaxis.autorange, {GRAPH}.data[5].visible]") == [
        False,
        "legendonly",
    ]
    page.mouse.dblclick(box["x"] + 50, box["y"] + 50)
    page.wait_for_function(f"{GRAPH}.data[0].x.length > {points / 2}")
    advances(page)

    save(page)
    page.reload()
    advances(page)
    expect(legend).to_have_text(names)
    assert outside == []


FOUR = """
import fanhub, ipywidgets, time
hub = fanhub.demo()
layout = {"height": 170, "margin": {"t": 5, "b": 20}, "yaxis": {"range": [0, 100]}}
charts = [hub.live(device, layout=layout) for device in range(1, 5)]
display(charts[0], *charts)
while not __import__("os").path.exists("go"):
    time.sleep(0.1)
"""


@pytest.mark.timeout(300)  # It loads JupyterLab five times, and each step has its own limit.
@pytest.mark.parametrize("cells", [[FOUR, "charts[3].close()"]], ids=[""])
def test_several_charts_through_reloads_themes_and_a_restart(lab, page, tmp_path):
    page.set_viewport_size({"width": 1100, "height": 1600})
    received = []
    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda f: received.append(len(f)))
    )
    run_all(page, lab)
    for index in range(5):  # The kernel is busy, and two of these show one chart.
        advances(page, index)
    expect(page.locator("img[class^=fanhub-picture]:visible")).to_have_count(0)
    assert page.locator("[data-title*=Cloud], [data-title*=Share]").count() == 0
    (tmp_path / "go").touch()
    expect(page.locator(".fanhub-chart").last).to_contain_text("Stopped.", timeout=60_000)

    points = page.evaluate(f"{graph(0)}.data[0].x.length")
    box = zoom(page)
    page.wait_for_function(f"{graph(0)}.data[0].x.length < {points / 2}")
    advances(page, 1)
    page.mouse.dblclick(box["x"] + 50, box["y"] + 50)
    advances(page, 0)
    assert page.evaluate(f"{graph(0)}.layout.yaxis.range") == [0, 100]

    light = page.evaluate(f"{graph(4)}.layout.font.color")
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    page.wait_for_function(f"{graph(4)}.layout.font.color != '{light}'")

    save(page)
    assert (tmp_path / "devices.ipynb").stat().st_size < 400_000
    for reloads in range(3):
        assert sum(size > 500_000 for size in received) == reloads + 1
        page.reload()
        for index in range(4):
            advances(page, index)

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.locator(".fanhub-chart").first).to_contain_text("Not live", timeout=60_000)
    page.reload()
    expect(page.locator("img[alt^='As of']:visible")).to_have_count(5, timeout=60_000)
