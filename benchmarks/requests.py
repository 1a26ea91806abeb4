"""What a server spends on a connection or a request, rather than on records."""

import contextlib
import functools
import socket
import ssl
import sys
from collections.abc import Callable, Iterator

import jwt

from benchmarks import rig, sockets
from benchmarks.rig import Figures

_COUNT = 2000
_SECRET = "s" * 32
_UPGRADE = (
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
)


def _serve(*options: object) -> sockets.Command:
    serve = [sys.executable, "-m", "fanhub", "serve", *options]
    return lambda url, port: [*serve, "--redis", url, "--port", port]


@contextlib.contextmanager
def _server(command: sockets.Command) -> Iterator[tuple[int, int]]:
    port = rig.free_port()
    with (
        rig.redis_server() as redis,
        rig.server(command(rig.url_of(redis), port), port, rig.MEASURED_CORE) as pid,
    ):
        yield port, pid


def _open(port: int, path: str, tls: ssl.SSLContext | None = None) -> socket.socket:
    link = socket.create_connection(("127.0.0.1", port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link = tls.wrap_socket(link) if tls else link
    link.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{_UPGRADE}\r\n".encode())
    status = link.recv(65536).split()[1]
    assert status in (b"101", b"200"), status
    return link


def _cost(pid: int, step: Callable[[int], None]) -> Figures:
    step(0)
    before = rig.cpu_seconds(pid)
    for number in range(_COUNT):
        step(number)
    return {"us_each": (rig.cpu_seconds(pid) - before) * 1e6 / _COUNT}


def _connections(command: sockets.Command, path: str, secure: bool = False) -> Figures:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with _server(command) as (port, pid):
        return _cost(pid, lambda _: _open(port, path, tls if secure else None).close())


def _subscriptions(held: int) -> Figures:
    """One topic comes and goes on a socket that has `held` others."""

    def ask(op: str, topics: object) -> bytes:
        text = rig.compact({"op": op, "topics": topics}).encode().ljust(126)
        return b"\x81\xfe" + len(text).to_bytes(2) + bytes(4) + text

    def step(number: int) -> None:
        link.sendall(ask("unsubscribe", f"t{number - 1}") + ask("subscribe", f"t{number}"))
        while f'"t{number}"'.encode() not in link.recv(1 << 20):
            pass

    with _server(_serve("--max-request-rate", 10**6)) as (port, pid), _open(port, "/ws") as link:
        link.sendall(ask("subscribe", list(range(held))))
        return _cost(pid, step)


def benchmarks() -> Iterator[tuple[str, sockets.Group]]:
    token = jwt.encode({"topics": [7]}, jwt.Key.load(_SECRET, "HS256"))
    routes = ("/ws/data/7", "/ws", "/sse?topic=7", "/healthz", "/metrics", "/")
    group: sockets.Group = {p: functools.partial(_connections, _serve(), p) for p in routes}
    group["token"] = lambda: _connections(_serve("--jwt-key", _SECRET), f"/ws?token={token}")
    group["tls"] = lambda: _connections(_serve("--tls-cert", sockets.pem()), "/ws", secure=True)
    for name, peer in sockets.handshake_peers().items():
        group[name] = functools.partial(_connections, peer, "/ws/data/7")
    yield "requests/connect", group
    yield (
        "requests/subscribe",
        {f"{n} held": functools.partial(_subscriptions, n) for n in (1, 999)},
    )
