"""Turns a server's options into what the core takes."""

import dataclasses
import importlib.resources
import mimetypes
import os
from typing import TypedDict

from fanhub import _core
from fanhub._options import checks
from fanhub._server.access import Authorize

type File = str | os.PathLike[str]
type Tls = File | tuple[File, File] | tuple[File, File, str]

MAX_TOPICS = 1000
MAX_REQUEST_RATE = 100


class AsgiOptions(TypedDict, total=False):
    """The options of `Hub.asgi`. `Hub.listen` describes them."""

    authorize: Authorize | None
    public: bool
    max_connections: int
    max_topics: int
    max_request_rate: int


class ServerOptions(AsgiOptions, total=False):
    """The options of `Hub.listen`, which describes them."""

    tls: Tls | None
    compress: bool


@dataclasses.dataclass(frozen=True)
class ServerConfig:
    authorize: Authorize | None
    guarded: bool
    """Whether it may be reached from other machines."""
    certificate: _core.Certificate | None
    compress: bool
    max_connections: int
    limits: _core.Limits


def make_config(
    *,
    authorize: Authorize | None = None,
    public: bool = False,
    tls: Tls | None = None,
    compress: bool = False,
    max_connections: int = 1_000_000,
    max_topics: int = MAX_TOPICS,
    max_request_rate: int = MAX_REQUEST_RATE,
) -> ServerConfig:
    checks.function("authorize", authorize)
    for option, value in (("public", public), ("compress", compress)):
        if not isinstance(value, bool):
            raise checks.wrong_type(option, "True or False", value)
    return ServerConfig(
        authorize,
        public or authorize is not None,
        None if tls is None else _certificate(tls),
        compress,
        checks.integer("max_connections", max_connections, 1),
        make_limits(max_topics, max_request_rate),
    )


def make_limits(max_topics: int, max_request_rate: int) -> _core.Limits:
    return _core.Limits(
        checks.integer("max_topics", max_topics, 1, 1_000_000),
        checks.integer("max_request_rate", max_request_rate, 1),
    )


def static_files() -> list[tuple[str, str, bytes]]:
    """The path, content type and body of each."""
    # Not the system's table, which may have .js wrong.
    types = mimetypes.MimeTypes().types_map[True] | {".js": "text/javascript", ".ts": "text/plain"}
    return [
        (
            "/" + file.name.removeprefix("index.html"),
            f"{types.get(os.path.splitext(file.name)[1], 'text/plain')}; charset=utf-8",
            file.read_bytes(),
        )
        for file in importlib.resources.files("fanhub").joinpath("static").iterdir()
    ]


def _certificate(tls: Tls) -> _core.Certificate:
    match tls:
        case str() | os.PathLike():
            return _certificate((tls, tls))
        case (str() | os.PathLike() as chain, str() | os.PathLike() as key):
            return _certificate((chain, key, ""))
        case (str() | os.PathLike() as chain, str() | os.PathLike() as key, str() as password):
            return _core.Certificate(os.fsencode(chain), os.fsencode(key), password)
    raise checks.wrong_type("tls", "a PEM file's path, or (certificate, key[, password])", tls)
