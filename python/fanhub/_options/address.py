"""Reads Redis URLs and .NET connection strings. No message here repeats one: it may hold a
password."""

import dataclasses
import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from fanhub import _core
from fanhub._errors import InvalidTypeError, InvalidValueError

_FORMS = (
    "redis://host:port/db, rediss://host:port/db, redis+sentinel://host:port/name, unix:///path, "
    "memory://, host:port or server=host:port;password=..."
)
_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "unix")
_ESCAPES = "; in a password, write / ? and # as %2F %3F and %23"
_MAX_SOCKET_PATH = 107
_RAW = "surrogateescape"
_OPTIONS = ("db", "username", "password", "timeout", "sentinel_username", "sentinel_password",
            "ssl", "ssl_ca_certs", "ssl_ca_path", "ssl_ca_data", "ssl_certfile", "ssl_keyfile",
            "ssl_password", "ssl_cert_reqs", "ssl_check_hostname", "sslhost")  # fmt: skip
_SYNONYMS = {"user": "username", "defaultdatabase": "db", "sentineluser": "sentinel_username",
             "sentinelpassword": "sentinel_password"}  # fmt: skip
# Options that tune redis-py, whose URLs are often shared with other clients.
_FOREIGN_OPTIONS = ("socket_", "retry_", "encoding", "decode_responses", "health_check_interval",
                    "max_connections", "client_name", "protocol")  # fmt: skip


@dataclasses.dataclass(repr=False)
class _Parts:
    """Hosts or a path, and all else as options with the names in _OPTIONS."""

    options: dict[str, str]
    servers: list[str]
    path: str = ""
    service: str = ""
    port: int | None = None
    default_port: int = 6379
    seconds_per_unit: float = 1


def parse_address(url: str) -> _core.redis.Address | None:
    """Returns None for memory://."""
    if not isinstance(url, str):
        raise InvalidTypeError(f"the Redis URL must be a str ({_FORMS}), not {type(url).__name__}")
    url = url.strip()
    scheme, is_url, _ = url.partition("://")
    if is_url and scheme.lower() == "memory":
        return None
    parts = _from_url(url) if is_url and "=" not in scheme else _from_connection_string(url)
    options = parts.options
    if not parts.service and any(name.startswith("sentinel_") for name in options):
        raise InvalidValueError("sentinel_ options need a redis+sentinel:// URL")
    sentinel = _core.redis.Sentinel(_raw(_name(parts.service)), _credentials(options, "sentinel_"))
    timeout = _number("timeout", options.get("timeout", "0"), float) * parts.seconds_per_unit
    return _core.redis.Address(
        nodes=_nodes(parts),
        credentials=_credentials(options),
        database=int(_number("database", options.get("db") or "0", int)),
        timeout=timeout or 5.0,
        tls=_tls(options),
        sentinel=sentinel if parts.service else None,
    )


def _from_url(url: str) -> _Parts:
    written, _, rest = url.partition("://")
    scheme = written.lower().replace("valkey", "redis")
    if scheme not in _SCHEMES:
        named = f" {written}://" if written.replace("+", "").isalnum() else ""
        raise InvalidValueError(f"the URL's scheme{named} is not supported; use {_FORMS}")
    # A Cluster's nodes are often listed as whole URLs.
    login = "".join(rest.partition("/")[0].rpartition("@")[:2])
    rest = re.sub(r",\s*" + re.escape(f"{written}://{login}"), ",", rest)
    if re.search(r",\s*" + re.escape(f"{written}://"), rest):
        raise InvalidValueError(f"write several nodes as {scheme}://user:password@one,two/db")
    try:
        # A list of hosts is no host to urlsplit, least of all with IPv6 addresses in it.
        split = urlsplit("//" + rest.replace("[", "%5B").replace("]", "%5D"))
    except ValueError:
        raise InvalidValueError(f"the Redis URL has an invalid host or port{_ESCAPES}") from None
    if "@" in split.fragment or (scheme != "unix" and "@" in split.path):
        raise InvalidValueError(f"the Redis URL has an @ after its host{_ESCAPES}")

    hosts = split.netloc.rpartition("@")[2].replace("%5B", "[").replace("%5D", "]")
    parts = _Parts({}, _servers(hosts) or ["localhost"])
    options = parts.options
    options["username"] = unquote(split.username or "", errors=_RAW)
    options["password"] = unquote(split.password or "", errors=_RAW)
    if scheme == "unix":
        parts.path = unquote(split.path)
        if hosts or not 0 < len(os.fsencode(parts.path)) <= _MAX_SOCKET_PATH:
            raise InvalidValueError("write unix:///path, with an absolute path of under 108 bytes")
    elif scheme.endswith("+sentinel"):
        service, _, options["db"] = split.path.strip("/").partition("/")
        parts.service = unquote(service)
        if not service:
            raise InvalidValueError(f"write {scheme}://host:port/name, with the master's name")
    else:
        options["db"] = split.path.strip("/")
    for key, value in parse_qsl(split.query, keep_blank_values=True, errors=_RAW):
        name = _SYNONYMS.get(key.lower(), key.lower())
        if name in _OPTIONS:
            options[name] = value
        elif not key.startswith(_FOREIGN_OPTIONS):
            raise InvalidValueError(
                f"the Redis URL has an option other than {', '.join(_OPTIONS)}{_ESCAPES}"
            )
    if scheme.startswith("rediss"):
        options["ssl"] = "true"
    if scheme == "unix" and _switch(options, "ssl", default=False):
        raise InvalidValueError("TLS is not supported over a Unix socket")
    return parts


def _from_connection_string(text: str) -> _Parts:
    # StackExchange.Redis starts with its servers, and separates with commas.
    head = text.partition("=")[0]
    separator = "," if "," in head and ";" not in head else ";"
    pairs = [item.partition("=") for item in text.split(separator) if item.strip()]
    given = {key.strip().lower(): value.strip() for key, has, value in reversed(pairs) if has}
    given = {_SYNONYMS.get(key, key): value for key, value in given.items()}
    bare = [key for key, has, _ in pairs if not has]
    if separator == ",":
        # What follows an option and has no = may be the rest of a password.
        bare = bare[: next((i for i, (_, has, _) in enumerate(pairs) if has), None)]
    # NewLife lists a Cluster's or a replica set's nodes with commas.
    listed = given.get("server", ",".join(bare if separator == "," else bare[:1]))
    servers = _servers(listed)
    if not servers or any(c in server for server in servers for c in " @/?#"):
        raise InvalidValueError(f"the Redis URL names no server; use {_FORMS}")
    return _Parts(
        # The other keys tune the .NET clients.
        {key: value for key, value in given.items() if key in _OPTIONS},
        servers,
        service=given.get("servicename", ""),
        port=_host_and_port(f"host:{given['port']}")[1] if "port" in given else None,
        # StackExchange.Redis has a default port of its own for TLS.
        default_port=6380 if separator == "," and _switch(given, "ssl", default=False) else 6379,
        seconds_per_unit=0.001,
    )


def _servers(listed: str) -> list[str]:
    # Taken for a host, a password would be shown in messages and sent to the name server.
    if "=" in listed:
        raise InvalidValueError(
            "the Redis URL has an option among its hosts; write redis://host?a=1&b=2, "
            "host,a=1,b=2 or server=host;a=1;b=2"
        )
    return [each.strip().removeprefix("tcp://") for each in listed.split(",") if each.strip()]


def _nodes(parts: _Parts) -> list[_core.redis.Node]:
    if parts.path:
        return [_core.redis.Node(b"", 0, _raw(_name(parts.path)))]
    nodes = []
    for server in parts.servers:
        host, port = _host_and_port(server)
        default = 26379 if parts.service else parts.default_port
        port = next(p for p in (parts.port, port, default) if p is not None)
        nodes.append(_core.redis.Node(_raw(_name(host)), port, b""))
    return nodes


def _host_and_port(server: str) -> tuple[str, int | None]:
    try:
        split = urlsplit(f"//{server}")
        return split.hostname or "localhost", split.port
    except ValueError:
        raise InvalidValueError(f"the Redis URL has an invalid host or port{_ESCAPES}") from None


def _credentials(options: dict[str, str], prefix: str = "") -> _core.redis.Credentials:
    username, password = (_raw(options.get(prefix + name, "")) for name in ("username", "password"))
    return _core.redis.Credentials(username or None, password or None)


def _tls(options: dict[str, str]) -> _core.redis.Tls | None:
    if not _switch(options, "ssl", default=False):
        if "ssl" not in options and any(name.startswith("ssl") for name in options):
            raise InvalidValueError("ssl options need TLS: write rediss://, or add ssl=true")
        return None
    checks = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if checks not in ("required", "optional", "none"):
        raise InvalidValueError("ssl_cert_reqs in the Redis URL must be required, optional or none")
    if options.get("ssl_keyfile") and not options.get("ssl_certfile"):
        raise InvalidValueError("ssl_keyfile in the Redis URL needs ssl_certfile")

    def file(name: str) -> str:
        return (
            os.path.abspath(os.path.expanduser(_name(options[name]))) if options.get(name) else ""
        )

    ca_file, ca_folder = file("ssl_ca_certs"), file("ssl_ca_path")
    if not (ca_file or ca_folder or options.get("ssl_ca_data")):
        # A wheel's own OpenSSL knows only where the machine that built it kept its trust store.
        import ssl

        paths = ssl.get_default_verify_paths()
        ca_file, ca_folder = paths.cafile or "", paths.capath or ""
    return _core.redis.Tls(
        check_chain=checks != "none",
        check_name=_switch(options, "ssl_check_hostname", default=True),
        server_name=_raw(_name(options.get("sslhost", ""))),
        ca_file=_raw(ca_file),
        ca_folder=_raw(ca_folder),
        ca_text=_raw(options.get("ssl_ca_data", "")),
        certificate_file=_raw(file("ssl_certfile")),
        key_file=_raw(file("ssl_keyfile")),
        key_password=_raw(options.get("ssl_password", "")),
    )


def _switch(options: dict[str, str], name: str, *, default: bool) -> bool:
    value = options.get(name, str(default)).lower()
    if value not in ("true", "yes", "1", "false", "no", "0"):
        raise InvalidValueError(f"{name} in the Redis URL must be true or false")
    return value in ("true", "yes", "1")


def _number(name: str, text: str, kind: type[int] | type[float]) -> float:
    try:
        number = kind(text)
    except ValueError:
        number = -1
    if not 0 <= number < 2**31:
        raise InvalidValueError(f"the {name} in the Redis URL must be a number, 0 or more")
    return number


def _raw(text: str) -> bytes:
    """A password from the environment need not be UTF-8."""
    return text.encode(errors=_RAW)


def _name(text: str) -> str:
    """Of a host, a file or a master. It appears in messages, and C would end it at a NUL."""
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in text):
        raise InvalidValueError("a name in the Redis URL has a NUL, or is not valid UTF-8")
    return text
