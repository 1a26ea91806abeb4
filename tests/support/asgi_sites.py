"""The test app on each kind of server, behind one interface."""

import contextlib
import json
import os
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import trustme
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from support import accepts, free_port, until
from support.asgi_app import create_app
from support.client import TEXT, Client, Closed

APP = "support.asgi_app:create_app"
HANDOVER = ["--ws", "fanhub.uvicorn:protocol"]
TESTS = Path(__file__).parent.parent


class BaseSite:
    @contextlib.contextmanager
    def visit(self, redis):
        """It starts with the hub at the stream's end, and closes the clients that are opened."""
        entries = self.get()["entries"]
        redis.write(1, device="probe")
        until(lambda: self.get()["entries"] > entries)
        with contextlib.ExitStack() as self.clients:
            yield


class Site(BaseSite):
    """A server process. `{port}` in the command stands for a free port."""

    def __init__(self, cleanup, folder, command, environment, tls=False):
        self.port = free_port()
        self.tls = None
        self.clients = cleanup
        self._log = folder / "server.log"
        command = [word.format(port=self.port) for word in command]
        if tls:
            authority = trustme.CA()
            pem = folder / "server.pem"
            authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
            command += ["--ssl-certfile", pem]
            self.tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *command],
                env=os.environ | {"PYTHONPATH": str(TESTS)} | environment,
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        cleanup.callback(self._kill)

    def wait(self):
        until(lambda: accepts(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def log(self):
        return self._log.read_text()

    def get(self, path="/hub"):
        url = f"https://localhost:{self.port}" if self.tls else f"http://127.0.0.1:{self.port}"
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        with urllib.request.build_opener(*handlers).open(url + path, timeout=20) as response:
            return json.load(response)

    def open(self, path, headers=None, **options):
        client = Client(self.port, path, headers, self.tls, **options)
        return self.clients.enter_context(contextlib.closing(client))

    def _kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, 9)
        self.process.wait()


def uvicorn(*options):
    return ["uvicorn", APP, "--factory", "--port", "{port}", *options]


COMMANDS = {
    "handover": uvicorn(*HANDOVER),
    "handover-asyncio": uvicorn(*HANDOVER, "--loop", "asyncio", "--http", "h11"),
    "uvicorn": uvicorn(),
    "tls": uvicorn(*HANDOVER),
    "tls-asyncio": uvicorn("--loop", "asyncio"),
    "hypercorn": ["hypercorn", f"{APP}()", "--bind", "127.0.0.1:{port}"],
}


class InProcessSite(BaseSite):
    """Starlette's TestClient."""

    def __init__(self, cleanup, url):
        self.clients = cleanup
        self._client = cleanup.enter_context(TestClient(create_app(url)))

    def get(self, path="/hub"):
        return self._client.get(path).json()

    def open(self, path, headers=None):
        return self.clients.enter_context(
            contextlib.closing(InProcessClient(self._client, path, headers))
        )


class InProcessClient(Client):
    def __init__(self, client, path, headers):
        self._stack = contextlib.ExitStack()
        try:
            self._session = self._stack.enter_context(
                client.websocket_connect(path, headers=headers or {})
            )
            self.status = 101
            self.headers = {"Sec-WebSocket-Protocol": self._session.accepted_subprotocol}
        except WebSocketDisconnect:
            self.status = 403

    def close(self):
        self._stack.close()

    def send(self, opcode, payload=b""):
        if opcode == TEXT:
            self._session.send_text(payload.decode())
        else:
            self._session.send_bytes(payload)

    def text(self):
        try:
            return self._session.receive_text()
        except WebSocketDisconnect as end:
            raise Closed(end.code, end.reason) from None
