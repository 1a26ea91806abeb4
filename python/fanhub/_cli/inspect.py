"""`fanhub inspect`."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

import fanhub
from fanhub._cli.common import running
from fanhub._options.flags import redis_option


@click.command()
@redis_option
@click.argument("address", required=False, metavar="[URL]")
@click.option("--stream", multiple=True, help="Look only at this one. Repeatable.")
@click.option("--flags", is_flag=True, help="Print the options as `serve` and `tail` take them.")
def inspect(url: str, address: str | None, stream: tuple[str, ...], flags: bool) -> None:
    """Lists the streams in a Redis, each with a guess at the options that read it."""
    with running():
        found = fanhub.inspect(address or url, stream)
    if not flags:
        click.echo(found)
        return
    for report in found.summary:
        click.echo(shlex.join(_flags(report.options)))


def _flags(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, fanhub.Prefix):
            yield f"--stream-prefix={value.text}"
        elif name == "types":
            yield from (f"--type={path}={kind.__name__}" for path, kind in value.items())
        else:
            for each in value if isinstance(value, list) else [value]:
                yield f"--{name.replace('_', '-')}={'' if each is None else each}"
