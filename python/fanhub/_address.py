"""Reads Redis URLs and NewLife connection strings. No message here repeats one: it may hold a
password."""

import dataclasses
import os
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from fanhub import _core
from fanhub._errors import InvalidTypeError, InvalidValueError

_FORMS = "redis://host:port/db, unix:///path, memory://, host:port or server=host:port;password=..."
_MAX_SOCKET_PATH = 107
_RAW = "surrogateescape"
# Options that tune redis-py, whose URLs are often shared with other clients.
_FOREIGN_OPTIONS = ("socket_", "retry_", "encoding", "decode_responses", "health_check_interval",
                    "max_connections", "client_name", "protocol")  # fmt: skip


@dataclasses.dataclass(repr=False)
class _Parts:
    host: str = ""
    port: int = 6379
    path: str = ""
    username: str | None = None
    password: str | None = None
    database: int = 0
    timeout: float = 5.0


def parse_address(url: str) -> _core.redis.Address | None:
    """Returns None for memory://."""
    if not isinstance(url, str):
        raise InvalidTypeError(f"the Redis URL must be a str ({_FORMS}), not {type(url).__name__}")
    url = url.strip()
    scheme, is_url, _ = url.partition("://")
    if is_url and scheme.lower() == "memory":
        return None
    parts = _from_url(url) if is_url and "=" not in scheme else _from_connection_string(url)
    # As bytes, since a password from the environment need not be UTF-8.
    fields: dict[str, Any] = {
        name: value.encode(errors=_RAW) if isinstance(value, str) else value
        for name, value in dataclasses.asdict(parts).items()
    }
    return _core.redis.Address(**fields)


def _from_url(url: str) -> _Parts:
    advice = "; in a password, write / ? # and [ as %2F %3F %23 and %5B"
    try:
        split = urlsplit(url)
        port = split.port
    except ValueError:
        raise InvalidValueError(f"the Redis URL has an invalid host or port{advice}") from None
    if split.scheme == "rediss":
        raise InvalidValueError("the URL asks for TLS (rediss://), which is not supported")
    if split.scheme not in ("redis", "unix"):
        scheme = f" {split.scheme}://" if split.scheme else ""
        raise InvalidValueError(f"the URL's scheme{scheme} is not supported; use {_FORMS}")
    if "@" in split.fragment or (split.scheme == "redis" and "@" in split.path):
        raise InvalidValueError(f"the Redis URL has an @ after its host{advice}")

    parts = _Parts(
        username=unquote(split.username, errors=_RAW) if split.username else None,
        password=unquote(split.password, errors=_RAW) if split.password else None,
    )
    if split.scheme == "unix":
        parts.path = unquote(split.path)
        if split.hostname or not 0 < len(os.fsencode(parts.path)) <= _MAX_SOCKET_PATH:
            raise InvalidValueError("write unix:///path, with an absolute path of under 108 bytes")
    else:
        parts.host = split.hostname or "localhost"
        parts.port = 6379 if port is None else port
        parts.database = int(_number("database", split.path.strip("/") or "0", int))
    for key, value in parse_qsl(split.query, keep_blank_values=True, errors=_RAW):
        known = _set_option(parts, key.lower(), value, seconds_per_unit=1)
        if not known and not key.startswith(_FOREIGN_OPTIONS):
            raise InvalidValueError(
                f"the Redis URL has an option other than db, username, password and timeout{advice}"
            )
    return parts


def _from_connection_string(text: str) -> _Parts:
    # StackExchange.Redis starts with the server, and separates with commas.
    separator = "," if ";" not in text and "=" not in text.partition(",")[0] else ";"
    pairs = [item.partition("=") for item in text.split(separator) if item.strip()]
    options = {key.strip().lower() if has else "server": (value if has else key).strip()
               for key, has, value in reversed(pairs)}  # fmt: skip
    # NewLife lists a Cluster's or a replica set's nodes with commas.
    server = options.get("server", "").partition(",")[0].removeprefix("tcp://")
    if not server or any(c in server for c in " @/?#"):
        raise InvalidValueError(f"the Redis URL names no server; use {_FORMS}")
    if options.get("ssl", "false").lower() not in ("false", "0"):
        raise InvalidValueError("the connection string asks for TLS, which is not supported")
    parts = _from_url(f"redis://{server}")
    if "port" in options:
        parts.port = _from_url(f"redis://host:{options['port']}").port
    # The other keys tune NewLife's own client.
    for key, value in options.items():
        _set_option(parts, key, value, seconds_per_unit=0.001)
    return parts


def _set_option(parts: _Parts, key: str, value: str, seconds_per_unit: float) -> bool:
    key = {"user": "username", "defaultdatabase": "db"}.get(key, key)
    if key == "db":
        parts.database = int(_number("database", value or "0", int))
    elif key in ("username", "password"):
        setattr(parts, key, value or None)
    elif key == "timeout":
        parts.timeout = _number("timeout", value, float) * seconds_per_unit or parts.timeout
    else:
        return False
    return True


def _number(name: str, text: str, kind: type[int] | type[float]) -> float:
    try:
        number = kind(text)
    except ValueError:
        number = -1
    if not 0 <= number < 2**31:
        raise InvalidValueError(f"the {name} in the Redis URL must be a number, 0 or more")
    return number
