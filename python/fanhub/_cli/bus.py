"""The `fanhub bus` commands."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import click

from fanhub._bus import Bus
from fanhub._bus.settings import MAX_REPLY
from fanhub._cli.common import running
from fanhub._options.flags import Command, option

_INTERRUPTED = 130


def _bus_options(command: Command) -> Command:
    for add in (
        option("--session-timeout", default=10.0, metavar="SECONDS",
               help="How long ZooKeeper may be out of reach."),
        option("--acl", multiple=True, metavar="SCHEME:ID:PERMISSIONS",
               help="For the nodes that are made. Repeatable."),
        option("--auth", metavar="USER:PASSWORD", help="For ZooKeeper's digest scheme."),
        option("--flag-key", default="fanhub:bus:{path}", help="With {id} or {path} in it."),
        option("--redis", metavar="URL", help="For the flags. The default is $REDIS_HOST, if set."),
        option("--root", default="/event/bus/watcher"),
        option("--zookeeper", metavar="HOSTS",
               help="host:port,host:port/chroot. The default is $ZOOKEEPER_HOSTS, or else "
               "127.0.0.1:2181."),
    ):  # fmt: skip
        command = add(command)
    return command


@contextlib.contextmanager
def _connected(options: dict[str, Any]) -> Iterator[Bus]:
    """A script must be able to tell an interruption from success."""
    with running():
        try:
            with contextlib.closing(Bus(binary=True, **options)) as opened:
                yield opened
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)


@click.group()
def bus() -> None:
    """Waits for a reply, or sends one, through ZooKeeper."""


@bus.command()
@click.argument("request_id", required=False)
@option("--timeout", default=30.0, metavar="SECONDS")
@_bus_options
def listen(request_id: str | None, timeout: float, **options: Any) -> None:
    """Prints the reply to REQUEST_ID, or to a random id. Fails if none comes in time."""
    with _connected(options) as opened:
        reply = opened.expect(request_id, timeout)
        click.echo(f"Listening for {reply.id}", err=True)
        click.echo(reply.result())


@bus.command()
@click.argument("request_id")
@click.argument("reply")
@option("--trust-flag", is_flag=True, help="Stop at a missing flag, without asking ZooKeeper.")
@_bus_options
def publish(request_id: str, reply: str, **options: Any) -> None:
    """Sends REPLY, or standard input for -, to REQUEST_ID. Fails if no listener takes it."""
    with _connected(options) as opened:
        data = sys.stdin.buffer.read(MAX_REPLY + 1) if reply == "-" else os.fsencode(reply)
        if len(data) > MAX_REPLY:
            raise click.ClickException(f"ZooKeeper takes a reply of at most {MAX_REPLY:,} bytes")
        if not opened.publish(request_id, data):
            raise click.ClickException(f"no listener is waiting for {request_id!r}")
