"""Checks a bus's options, ids and replies. No message here repeats a password."""

import numbers
import os
import re
import uuid
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.address import parse_address
from fanhub._options.location import Credentials, Location

RequestId = str | bytes | int | uuid.UUID
Payload = str | bytes | bytearray | memoryview

# ZooKeeper drops the connection for a packet above 1,048,575 bytes. This leaves room for the path.
MAX_REPLY = 1_040_000
_MAX_NAME = 1024
_MAX_ROOT = 4096
_MAX_TIMEOUT = 365 * 86400
# ZooKeeper's rule is in UTF-16, so it also bars all that is beyond U+FFFF.
_BARRED = re.compile("[/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]")
_PLACEHOLDER = re.compile(r"\{(id|request_id|requestId|path|)\}")
_PERMISSIONS = {"r": 1, "w": 2, "c": 4, "d": 8, "a": 16}


def make_settings(
    zookeeper: str | Iterable[str] | None,
    *,
    root: str,
    flag_key: str,
    trust_flag: bool,
    auth: str | tuple[str, str] | None,
    acl: str | Iterable[str] | None,
    session_timeout: object,
    max_listeners: int,
) -> _core.bus.Settings:
    if zookeeper is None:
        zookeeper = os.environ.get("ZOOKEEPER_HOSTS") or "127.0.0.1:2181"
    servers, chroot = _servers(zookeeper)
    names = [name for name in f"{chroot}/{checks.text('root', root)}".split("/") if name]
    path = "".join(f"/{_node_name('a part of the root', name)}" for name in names)
    if len(path.encode()) > _MAX_ROOT:
        raise InvalidValueError(f"the root is longer than {_MAX_ROOT} bytes")
    digest = _digest(auth)
    prefix, suffix = _flag_key(flag_key, path)
    return _core.bus.Settings(
        hosts=[f"{host}:{port}" for host, port in servers],
        name=",".join(f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in servers),
        root=path,
        digest=digest,
        acl=_grants(acl, authenticated=digest is not None),
        session_timeout=_duration("session_timeout", session_timeout, 0.1, 86400),
        max_listeners=checks.integer("max_listeners", max_listeners, 1),
        flag_prefix=prefix,
        flag_suffix=suffix,
        trust_flag=bool(trust_flag),
    )


def _redis_address(url: str | None) -> _core.redis.Address | None:
    if url is not None:
        return parse_address(url)
    url = os.environ.get("REDIS_HOST", "").strip()
    if not url:
        return None
    if "://" not in url:
        url = f"redis://{url}"
    if password := os.environ.get("REDIS_PASSWORD"):
        url += f"{'&' if '?' in url else '?'}password={quote(os.fsencode(password), safe='')}"
    return parse_address(url)


def redis_location(url: str | None, credentials: Credentials | None) -> Location:
    return Location(_redis_address(url), credentials)


def request_id(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    elif not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, numbers.Integral | uuid.UUID):
            raise checks.wrong_type("a request id", "text, an integer or a UUID", value)
        value = str(value)
    return _node_name("a request id", value)


def payload(value: object) -> bytes:
    if isinstance(value, str):
        try:
            value = value.encode()
        except UnicodeEncodeError as error:
            raise InvalidValueError(f"the reply is not valid text: {error.reason}") from None
    elif isinstance(value, bytes | bytearray | memoryview):
        value = bytes(value)
    else:
        raise checks.wrong_type("a reply", "a str or bytes, such as json.dumps gives", value)
    if len(value) > MAX_REPLY:
        raise InvalidValueError(
            f"the reply has {len(value):,} bytes, and ZooKeeper takes at most {MAX_REPLY:,}"
        )
    return value


def timeout(value: object) -> float:
    return _duration("timeout", value, 0, _MAX_TIMEOUT)


def _duration(option: str, value: object, least: float, most: float) -> float:
    seconds = checks.duration(option, value, least)
    if seconds > most:
        raise InvalidValueError(f"{option} must be at most {most:,} seconds, not {seconds}")
    return seconds


def _node_name(what: str, name: str) -> str:
    if name in ("", ".", ".."):
        raise InvalidValueError(f"{what} cannot be {name!r}: it names a ZooKeeper node")
    if barred := _BARRED.search(name):
        raise InvalidValueError(f"{what} cannot contain {barred[0]!r}: it names a ZooKeeper node")
    if len(name.encode()) > _MAX_NAME:
        raise InvalidValueError(f"{what} cannot be longer than {_MAX_NAME} bytes")
    return name


def _servers(zookeeper: object) -> tuple[list[tuple[str, int]], str]:
    """Also returns the chroot."""
    servers, chroots = [], set()
    hosts = ",".join(checks.texts("zookeeper", zookeeper))
    if "@" in hosts:
        raise InvalidValueError("give ZooKeeper's credentials in `auth`, not with its hosts")
    for entry in hosts.split(","):
        if not (entry := re.sub("^(zk|zookeeper)://", "", entry.strip())):
            continue
        server, _, chroot = entry.partition("/")
        try:
            split = urlsplit(f"//{server}")
            host, port = split.hostname, 2181 if split.port is None else split.port
        except ValueError:
            host, port = None, 0
        if not host or not port or re.search(r"[\s?#\0]", server) or chroot.startswith("/"):
            raise InvalidValueError(
                f"{entry!r} is no ZooKeeper server; write host:port,host:port/chroot"
            )
        servers.append((host, port))
        chroots.add(chroot.rstrip("/"))
    chroots.discard("")
    if not servers:
        raise InvalidValueError("zookeeper names no server; write host:port,host:port/chroot")
    if len(chroots) > 1:
        raise InvalidValueError("ZooKeeper's hosts have different chroots")
    return servers, "".join(chroots)


def _digest(auth: object) -> bytes | None:
    if auth is None:
        return None
    if isinstance(auth, tuple | list) and len(auth) == 2 and all(type(a) is str for a in auth):
        # kazoo's form is ("digest", "user:password").
        auth = auth[1] if auth[0] == "digest" and ":" in auth[1] else ":".join(auth)
    if not isinstance(auth, str):
        raise checks.wrong_type("auth", '"user:password" or a pair', auth)
    if auth.find(":") < 1:
        raise InvalidValueError('auth must be "user:password"')
    return auth.encode(errors="surrogateescape")


def _grants(acl: object, *, authenticated: bool) -> list[tuple[str, str, int]]:
    default = "auth::cdrwa" if authenticated else "world:anyone:cdrwa"
    grants, granted = [], set[str]()
    for entry in ",".join(checks.texts("acl", acl) or [default]).split(","):
        match = re.fullmatch(r"(\w+):(.*):([cdrwa]+)", entry.strip())
        if not match:
            raise InvalidValueError(
                "each entry of acl must be scheme:id:permissions, such as world:anyone:cdrwa"
            )
        if match[1] == "auth" and not authenticated:
            raise InvalidValueError("an acl with the scheme auth needs `auth`")
        grants.append((match[1], match[2], sum(_PERMISSIONS[p] for p in set(match[3]))))
        granted.update(match[3])
    # The root gets this ACL and keeps it, so a mistake would outlive the process.
    if not granted >= set("cdr"):
        raise InvalidValueError(
            f"acl must let the bus itself create, delete and read nodes: add {default}"
        )
    return grants


def _flag_key(template: str, root: str) -> tuple[str, str]:
    parts = _PLACEHOLDER.split(checks.text("flag_key", template))
    if len(parts) != 3:
        raise InvalidValueError("flag_key must contain {id} or {path}, once")
    prefix, placeholder, suffix = parts
    return prefix + (f"{root}/" if placeholder == "path" else ""), suffix
