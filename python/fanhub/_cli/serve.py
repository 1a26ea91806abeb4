"""`fanhub serve`."""

import resource
from typing import Any

import click

import fanhub
from fanhub._cli.common import hub_options, option, running


def _key_field(_: click.Context, __: click.Parameter, value: str | None) -> str | bool | None:
    return {"true": True, "1": True, "false": None, "0": None}.get((value or "").lower(), value)


@click.command()
@hub_options
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=8000)
@option("--public", is_flag=True, help="Let anyone who can connect read every topic.")
@option("--origin", "origins", multiple=True, help="Another site that may connect. Repeatable.")
@option("--allow-host", "hosts", multiple=True, help="A Host other than loopback. Repeatable.")
@option("--group", help="A consumer group in which to keep the hub's place.")
@option("--retain", is_flag=False, flag_value="true", callback=_key_field, metavar="[FIELD]",
         help="Keep the last record per topic, or per topic and FIELD, for snapshots.")  # fmt: skip
@option("--max-replay", default=1_000_000, help="How many entries a client may be behind.")
@option("--ping-interval", default=30.0, help="Seconds.")
def serve(host: str, port: int, public: bool, **options: Any) -> None:
    """Serves each topic at ws://HOST:PORT/ws/data/TOPIC."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with running(), fanhub.Hub(**options) as hub:
        url = hub.listen(host, port, public=public).url
        click.echo(f"Serving {url.replace('http', 'ws', 1)}/ws/data/{{topic}}; view at {url}/")
        hub.run()
        raise click.ClickException("the hub has stopped")
