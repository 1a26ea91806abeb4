"""Listening sockets."""

import ipaddress
import os
import socket

from fanhub._errors import InvalidValueError, ListenError
from fanhub._options import checks
from fanhub._runtime import system

# The kernel lowers this to net.core.somaxconn.
_BACKLOG = 65535


def is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip).is_loopback


def bind(host: str, port: int, *, guarded: bool, count: int = 1) -> list[socket.socket]:
    """A socket on one port for each of so many workers. `guarded` says that the server may be
    reached from other machines."""
    port = checks.integer("port", port, 0, 65535)
    ip = _resolve(checks.text("host", host or "0.0.0.0"))
    if not guarded and not is_loopback(ip):
        raise InvalidValueError(
            f"listening on {ip} lets anyone who can reach it read every topic; "
            "set authorize, or public to allow that"
        )
    # The first shares with nobody, so that a port that another server holds is an error.
    first = _open(ip, port, shared=False)
    if count == 1 or not system.SPREADS_CLIENTS:
        return [first] * count
    with first:
        port = first.getsockname()[1]
    return [_open(ip, port, shared=True) for _ in range(count)]


def url_of(ip: str, port: int, *, secure: bool) -> str:
    """Where a browser on this machine finds a server."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(ip, ip)
    return f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _open(ip: str, port: int, *, shared: bool) -> socket.socket:
    try:
        return socket.create_server(
            (ip, port),
            family=socket.AF_INET6 if ":" in ip else socket.AF_INET,
            backlog=_BACKLOG,
            reuse_port=shared,
            dualstack_ipv6=ip == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ListenError(f"cannot listen on {ip} port {port}: {cause}") from None


def _resolve(host: str) -> str:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {host!r}: {error}") from None
    # IPv4 first: clients that are given "localhost" try it, and not all try IPv6.
    return str(min(found, key=lambda address: address[0])[4][0])
