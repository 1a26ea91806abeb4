"""Firefox, from the PATH, over WebDriver BiDi. Playwright drives only a build of its own."""

import contextlib
import itertools
import json
import shutil
import subprocess

from websockets.sync.client import connect

from support import PATIENCE, accepts, free_port, until
from support.browser import PRELUDE, Tab


class FirefoxTab(Tab):
    """Those methods of a Tab that need no `page`."""

    def __init__(self, socket):
        self._socket = socket
        self._numbers = itertools.count()
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def script(self, url, module="/fanhub.js"):
        self.goto(url)
        self.run(f"await ({PRELUDE})(value)", module)
        return self

    def run(self, statements, value=None):
        call = f"(async (value) => {{ {statements} }})({json.dumps(value)})"
        expression = f"{call}.then((result) => JSON.stringify(result ?? null))"
        target = {"context": self._context}
        answer = self._call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def get(self, expression):
        return self.run(f"return ({expression})")

    def _call(self, method, **params):
        self._socket.send(
            json.dumps({"id": next(self._numbers), "method": method, "params": params})
        )
        answer = json.loads(self._socket.recv(3 * PATIENCE))
        assert answer["type"] == "success", answer
        return answer["result"]


@contextlib.contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "firefox is not on PATH"
    # All but loopback goes to a proxy that is not there.
    proxy = {f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")}
    proxy |= {f"{name}_port": free_port() for name in proxy}
    proxy |= {"network.proxy.type": 1, "network.proxy.failover_direct": False}
    proxy |= {"network.proxy.allow_bypass": False, "network.dns.disabled": True}
    proxy |= {"devtools.jsonview.enabled": False}
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in proxy.items()
    )
    (profile / "user.js").write_text("\n".join(lines))
    port = free_port()
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet) as process:
        try:
            until(lambda: accepts(port), 60)
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()
