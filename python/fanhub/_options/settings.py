"""Turns a hub's options into the core's settings."""

from urllib.parse import urlsplit

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.address import parse_address

MIB = 1 << 20


def make_settings(
    url: str,
    *,
    stream: object,
    layout: _core.Layout,
    group: object,
    abandon_after: object,
    retain: object,
    maxlen: object,
    origins: object,
    hosts: object,
    max_replay: object,
    max_buffer: object,
    max_buffered: object,
    max_retained: object,
    ping_interval: object,
) -> _core.Settings:
    address = parse_address(url)
    streams = checks.texts("stream", stream)
    if not streams:
        raise InvalidValueError("stream must name at least one stream")
    ping = checks.seconds("ping_interval", ping_interval)
    if not 0.01 <= ping <= 86400:
        raise InvalidValueError(f"ping_interval must be from 0.01 to 86400 seconds, not {ping}")
    # A century is as good as for ever.
    abandon = min(checks.duration("abandon_after", abandon_after, 0.1), 3.2e9)
    return _core.Settings(
        address=address,
        streams=streams if address else [],
        layout=layout,
        group=checks.optional_text("group", group),
        abandon_after_ms=round(abandon * 1000),
        retain=checks.key_field("retain", retain),
        maxlen=None if maxlen is None else checks.integer("maxlen", maxlen, 1),
        origins=[_origin(origin) for origin in checks.texts("origins", origins)],
        hosts=[_host(host) for host in checks.texts("hosts", hosts)],
        max_replay=checks.integer("max_replay", max_replay, 0),
        max_buffer=checks.integer("max_buffer", max_buffer, 1),
        max_buffered=checks.integer("max_buffered", max_buffered, 16 * MIB),
        max_retained=checks.integer("max_retained", max_retained, 1),
        ping_interval=ping,
    )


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
