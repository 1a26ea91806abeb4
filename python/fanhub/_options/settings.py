"""Turns a hub's options into the core's settings."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from fanhub import _core
from fanhub._errors import InvalidTypeError, InvalidValueError
from fanhub._options import checks
from fanhub._options.subscription import All, Match, Prefix

MIB = 1 << 20


def make_settings(
    *,
    in_memory: bool,
    stream: object,
    layout: _core.Layout,
    group: object,
    abandon_after: object,
    retain: object,
    maxlen: object,
    origins: object,
    hosts: object,
    linger: object,
    max_replay: object,
    max_buffer: object,
    max_buffered: object,
    max_retained: object,
    ping_interval: object,
) -> _core.Settings:
    prefix = stream.text if isinstance(stream, Prefix) else None
    ping = checks.seconds("ping_interval", ping_interval)
    if not 0.01 <= ping <= 86400:
        raise InvalidValueError(f"ping_interval must be from 0.01 to 86400 seconds, not {ping}")
    pause = checks.duration("linger", linger, 0)
    if pause > 1:
        raise InvalidValueError(f"linger is in seconds, and must be at most 1, not {pause:g}")
    # A century is as good as for ever.
    abandon = min(checks.duration("abandon_after", abandon_after, 0.1), 3.2e9)
    return _core.Settings(
        in_memory=in_memory,
        streams=[] if prefix else _keys(stream),
        stream_prefix=prefix,
        layout=layout,
        group=checks.optional_text("group", group),
        abandon_after_ms=round(abandon * 1000),
        retain=checks.key_field("retain", retain),
        maxlen=None if maxlen is None else checks.integer("maxlen", maxlen, 1),
        origins=[_origin(origin) for origin in checks.texts("origins", origins)],
        hosts=[_host(host) for host in checks.texts("hosts", hosts)],
        linger_us=round(pause * 1e6),
        max_replay=checks.integer("max_replay", max_replay, 0),
        max_buffer=checks.integer("max_buffer", max_buffer, 1),
        max_buffered=checks.integer("max_buffered", max_buffered, 16 * MIB),
        max_retained=checks.integer("max_retained", max_retained, 1),
        ping_interval=ping,
    )


def _keys(stream: object) -> list[str]:
    if isinstance(stream, Iterable) and not isinstance(stream, str | bytes):
        stream = list(stream)
    items = stream if isinstance(stream, list) else [stream]
    if any(isinstance(item, Prefix | Match | All) for item in items):
        raise InvalidTypeError("stream must be a key, a list of keys, or one Prefix by itself")
    keys = checks.texts("stream", stream)
    if not keys:
        raise InvalidValueError("stream must name at least one stream")
    if len(keys) > _core.MAX_STREAMS:
        raise InvalidValueError(
            f"a hub reads at most {_core.MAX_STREAMS:,} streams, not {len(keys):,}"
        )
    return keys


def _origin(text: str) -> str:
    """The origin as a browser would send it."""
    if text in ("*", "null"):
        return text
    try:
        url = urlsplit(text.strip())
        default_port = url.port == {"http": 80, "https": 443}.get(url.scheme, -1)
        host = url.netloc.rpartition(":")[0] if default_port else url.netloc
        if url.scheme and host and "*" not in host and not url.path.strip("/"):
            return f"{url.scheme}://{host.encode('idna').decode()}"
    except ValueError:
        pass
    raise InvalidValueError(f"origins has {text!r}; write one as https://host:port, or as *")


def _host(text: str) -> str:
    """The name alone, since a Host is compared without its port."""
    try:
        name = urlsplit(text if "://" in text else f"//{text.strip()}").hostname
        if name and (name == "*" or "*" not in name):
            return name.encode("idna").decode()
    except ValueError:
        pass
    raise InvalidValueError(f"hosts has {text!r}; write one as app.example.com, or as *")
