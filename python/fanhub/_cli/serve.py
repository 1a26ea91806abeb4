"""`fanhub serve`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import fanhub
from fanhub import _core
from fanhub._cli.common import running
from fanhub._cli.workers import supervise
from fanhub._options.flags import hub_options, option, serving_options
from fanhub._runtime import system
from fanhub._runtime.waiting import run
from fanhub._server.binding import bind, url_of
from fanhub._server.config import make_config
from fanhub._server.server import WorkerSocket, listen_at

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CONFIG = inspect.signature(make_config).parameters


@click.command()
@hub_options
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=8000)
@option("--workers", default=1, type=click.IntRange(1, 1024), help="Processes on the port.")
@option("--public", is_flag=True, help="Let anyone who can connect read every topic.")
@option("--jwt-key", help="Admit only clients with a token that this secret or PEM key signed.")
@option("--jwt-key-file", type=_FILE, help="The same, from a file.")
@option("--jwt-algorithm", default="HS256", help="Such as RS256, ES256 or EdDSA for a PEM key.")
@option("--jwt-audience", help="What a token's aud must hold.")
@option("--jwt-issuer", help="What a token's iss must be.")
@option("--tls-cert", type=_FILE, help="A PEM certificate chain.")
@option("--tls-key", type=_FILE, help="Its key, if that is not in the same file.")
@option("--tls-password", default="", help="The key's password.")
@option("--compress", is_flag=True, help="Offer permessage-deflate.")
@option("--max-connections", default=_CONFIG["max_connections"].default, help="For each worker.")
@option("--max-topics", default=_CONFIG["max_topics"].default, help="For each connection.")
@option("--max-request-rate", default=_CONFIG["max_request_rate"].default, help="A second.")
@serving_options
def serve(host: str, port: int, workers: int, **options: Any) -> None:
    """Serves topics at /ws/data/TOPIC, /ws and /sse, and a dashboard at /."""
    system.raise_descriptor_limit()
    with running():
        config = make_config(
            authorize=_authorize(**_take(options, "jwt_")),
            tls=_tls(**_take(options, "tls_")),
            **{name: options.pop(name) for name in _CONFIG if name in options},
        )
        hub = fanhub.Hub(**options)
        sockets = bind(host, port, guarded=config.guarded, count=workers)
        url = url_of(*sockets[0].getsockname()[:2], secure=config.certificate is not None)
        shared_metrics = _core.SharedMetrics(workers) if workers > 1 else None

        def work(worker: int, on_ready: Callable[[], None]) -> None:
            with hub:
                run(
                    listen_at(
                        hub,
                        hub._life,
                        config,
                        WorkerSocket(sockets[worker], shared_metrics, worker),
                    )
                )
                on_ready()
                hub.run()
            raise click.ClickException("the hub has stopped")

        def announce() -> None:
            click.echo(f"Serving {url.replace('http', 'ws', 1)}/ws/data/{{topic}}; view at {url}/")

        if workers == 1:
            work(0, announce)
        else:
            supervise(workers, work, announce)


def _take(options: dict[str, Any], prefix: str) -> dict[str, Any]:
    names = [name for name in options if name.startswith(prefix)]
    return {name.removeprefix(prefix): options.pop(name) for name in names}


def _authorize(
    key: str | None, key_file: Path | None, algorithm: str, **checks: str | None
) -> fanhub.Jwt | None:
    if key is not None and key_file:
        raise click.UsageError("give --jwt-key or --jwt-key-file, not both")
    secret = key_file.read_bytes().strip() if key_file else key
    if secret is not None:
        return fanhub.Jwt(secret, algorithm, **checks)
    if any(checks.values()) or algorithm != "HS256":
        raise click.UsageError("tokens cannot be checked without --jwt-key or --jwt-key-file")
    return None


def _tls(cert: Path | None, key: Path | None, password: str) -> tuple[Path, Path, str] | None:
    if key and not cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    return (cert, key or cert, password) if cert else None
