"""The `fanhub` command."""

import click

import fanhub
from fanhub._cli.archive import archive
from fanhub._cli.bus import bus
from fanhub._cli.common import running
from fanhub._cli.inspect import inspect
from fanhub._cli.serve import serve
from fanhub._cli.tail import tail
from fanhub._demo.run import run_demo
from fanhub._options.flags import option


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(fanhub.__version__)
def main() -> None:
    """Fans a Redis stream out to WebSockets."""


main.add_command(serve)
main.add_command(tail)
main.add_command(inspect)
main.add_command(archive)
main.add_command(bus)


@main.command()
@option("--port", default=8000)
def demo(port: int) -> None:
    """Streams simulated devices through a private Redis to the dashboard."""
    with running():
        run_demo(port, click.echo)
