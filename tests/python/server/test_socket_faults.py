"""What goes wrong with one socket of an ASGI app costs only that socket."""

import asyncio
import contextlib
import socket
import struct
import threading

import fanhub
import pytest
import uvicorn
from fastapi import FastAPI, WebSocket
from support import accepts, free_port, until
from support.client import TEXT, Closed
from support.mishaps import RAISING


@pytest.fixture
def serve(memory, cleanup, client):
    """Runs an endpoint at /it, beside a socket that must outlive it. Returns the port."""
    bystanders = []

    def start(endpoint, ws="fanhub.uvicorn:protocol"):
        app, port = FastAPI(), free_port()
        app.websocket("/it")(endpoint)

        @app.websocket("/plain")
        async def plain(ws: WebSocket):
            await memory.serve(ws, "bystander")

        config = uvicorn.Config(app, port=port, ws=ws, log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(setattr, server, "should_exit", True)
        until(lambda: accepts(port))
        bystanders.append(client(port, "/plain"))
        return port

    yield start
    until(lambda: not memory.has_subscribers(7))
    memory.dispatch("bystander", {"Id": 1})
    assert bystanders[0].records(1) == [{"Id": 1}]


@pytest.mark.parametrize("how", ["serve", "detach", "serve_protocol"])
def test_a_handshake_that_cannot_be_written(memory, serve, client, caplog, how):
    returned = threading.Event()

    async def endpoint(ws: WebSocket):
        if how == "serve_protocol":
            await memory.serve_protocol(ws, allow=fanhub.ALL, subprotocol="x" * 70_000)
        else:
            await memory.serve(ws, 7, subprotocol="x" * 70_000, detach=how == "detach")
        returned.set()

    with socket.create_connection(("127.0.0.1", serve(endpoint)), timeout=20) as peer:
        peer.sendall(
            b"GET /it HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        )
        assert peer.recv(100) == b""
    until(lambda: returned.is_set() and "dropped a connection that failed" in caplog.text)


@pytest.mark.parametrize("ws", ["fanhub.uvicorn:protocol", "auto"])
def test_whatever_on_message_raises(memory, serve, client, ws):
    async def endpoint(ws: WebSocket):
        with contextlib.suppress(Exception):
            await memory.serve(ws, 7, on_message=lambda number: RAISING[int(number)]())

    port = serve(endpoint, ws)
    for number in range(len(RAISING)):
        peer = client(port, "/it")
        peer.send(TEXT, b"%d" % number)
        assert peer.ending().code == 1011


@pytest.mark.parametrize("then", ["resume", "reset", "urgent"])
def test_a_socket_whose_reading_is_paused_outlives_its_subscription(memory, serve, client, then):
    go_on, heard = threading.Event(), []

    async def endpoint(ws: WebSocket):
        with contextlib.suppress(asyncio.CancelledError):
            task = asyncio.create_task(memory.serve(ws, 7, on_message=stall))
            await asyncio.to_thread(until, lambda: heard)
            task.cancel()
            await task
        await asyncio.to_thread(go_on.wait, 20)
        while (message := await ws.receive())["type"] == "websocket.receive":
            heard.append(len(message["text"]))
            if message["text"] == "last":
                await ws.close(4000)
        heard.append("end")

    async def stall(message):
        await asyncio.to_thread(until, lambda: not unread(peer))
        heard.append(message)
        await asyncio.Event().wait()

    peer = client(serve(endpoint), "/it")
    # The first goes to `stall`, and the second is more than may wait for the app.
    frames = [b"\x81\x85" + bytes(4) + b"first", b"\x81\xff" + (1 << 18).to_bytes(8) + bytes(4)]
    peer.socket.sendall(b"".join(frames) + b"x" * (1 << 18))
    until(lambda: heard and not memory.has_subscribers(7))
    if then == "resume":
        peer.send(TEXT, b"last")
        go_on.set()
        assert peer.ending().code == 4000
    elif then == "reset":
        peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
    else:
        peer.socket.send(b"!", socket.MSG_OOB)
        with pytest.raises(Closed):
            peer.text()
    go_on.set()
    until(lambda: "end" in heard)
    assert heard == ["first", 1 << 18, *[4] * (then == "resume"), "end"]


def unread(peer):
    """The bytes that the peer has sent and the server has not read."""
    port, total = f":{peer.socket.getsockname()[1]:04X}", 0
    with open("/proc/net/tcp") as table:
        for _, local, remote, state, queues, *_ in map(str.split, table):
            if state == "01" and (local.endswith(port) or remote.endswith(port)):
                total += int(queues.split(":")[remote.endswith(port)], 16)
    return total
