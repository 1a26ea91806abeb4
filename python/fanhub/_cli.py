"""The `fanhub` command."""

import contextlib
import json
import logging
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

import fanhub

_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
Command = Callable[..., None]


def _option(*names: str, **details: Any) -> Callable[[Command], Command]:
    variable = "FANHUB_" + names[0].removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **details)


def _parse_types(_: click.Context, __: click.Parameter, pairs: list[str]) -> dict[str, type]:
    split = [pair.rpartition("=") for pair in pairs]
    if any(not name or kind not in _TYPES for name, _, kind in split):
        raise click.BadParameter("write FIELD=int, FIELD=float, FIELD=bool or FIELD=str")
    return {name: _TYPES[kind] for name, _, kind in split}


def _key_field(_: click.Context, __: click.Parameter, value: str | None) -> str | bool | None:
    return {"true": True, "1": True, "false": None, "0": None}.get((value or "").lower(), value)


def _hub_options(command: Command) -> Command:
    for option in (
        _option("--type", "types", multiple=True, callback=_parse_types, metavar="FIELD=TYPE",
                help="A field's type: int, float, bool or str. Repeatable."),
        _option("--payload-field", help="The field that holds the record as JSON."),
        _option("--topic-field", default="DeviceId", callback=lambda _, __, name: name or None,
                help="The field that holds the topic; '' for the stream's key."),
        _option("--stream", multiple=True, default=["DeviceData"], help="Repeatable."),
        _option("--redis", "url", default="redis://localhost:6379", metavar="URL"),
    ):  # fmt: skip
        command = option(command)
    return command


@contextlib.contextmanager
def _running() -> Iterator[None]:
    """Ends quietly on Ctrl-C, SIGTERM or a hang-up, and with one line on an error."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        pass
    except fanhub.Error as error:
        raise click.ClickException(str(error)) from None


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(fanhub.__version__)
def main() -> None:
    """Fans a Redis stream out to WebSockets."""


@main.command()
@_hub_options
@_option("--host", default="127.0.0.1", help="The address to listen on.")
@_option("--port", default=8000)
@_option("--public", is_flag=True, help="Let anyone who can connect read every topic.")
@_option("--origin", "origins", multiple=True, help="Another site that may connect. Repeatable.")
@_option("--allow-host", "hosts", multiple=True, help="A Host other than loopback. Repeatable.")
@_option("--group", help="A consumer group in which to keep the hub's place.")
@_option("--retain", is_flag=False, flag_value="true", callback=_key_field, metavar="[FIELD]",
         help="Keep the last record per topic, or per topic and FIELD, for snapshots.")  # fmt: skip
@_option("--max-replay", default=1_000_000, help="How many entries a client may be behind.")
@_option("--ping-interval", default=30.0, help="Seconds.")
def serve(host: str, port: int, public: bool, **options: Any) -> None:
    """Serves each topic at ws://HOST:PORT/ws/data/TOPIC."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with _running(), fanhub.Hub(**options) as hub:
        url = hub.listen(host, port, public=public).url
        click.echo(f"Serving {url.replace('http', 'ws', 1)}/ws/data/{{topic}}; view at {url}/")
        hub.run()
        raise click.ClickException("the hub has stopped")


@main.command()
@_hub_options
@click.argument("topics", nargs=-1, metavar="[TOPIC]...")
@click.option("--prefix", "prefixes", multiple=True, help="All topics that start so. Repeatable.")
@click.option("--since", help="An id, an ISO time, an age such as 30s, or 0 for all there is.")
@click.option("-n", "--count", type=click.IntRange(min=1), help="Exit after this many records.")
@click.option("--meta", is_flag=True, help='Print {"topic", "id", "data"}, not just the data.')
def tail(
    topics: tuple[str, ...],
    prefixes: tuple[str, ...],
    since: str | None,
    count: int | None,
    meta: bool,
    **options: Any,
) -> None:
    """Prints records as lines of JSON: those of the topics, or all. Gaps go to standard error."""

    def line(event: fanhub.Event) -> str:
        if not meta:
            return event.json + "\n"
        topic = json.dumps(event.topic, default=lambda raw: raw.decode(errors="replace"))
        return f'{{"topic":{topic},"id":{json.dumps(event.id)},"data":{event.json}}}\n'

    with _running(), fanhub.Hub(**options) as hub:
        named: list[str | fanhub.Prefix] = [*topics, *map(fanhub.Prefix, prefixes)]
        left = count or sys.maxsize
        for events in hub.subscribe(
            named or fanhub.ALL, since=since, batch=True, on_gap=logging.error
        ):
            sys.stdout.buffer.write("".join(map(line, events[:left])).encode())
            sys.stdout.buffer.flush()
            left -= len(events)
            if left <= 0:
                return


@main.command()
@_option("--port", default=8000)
def demo(port: int) -> None:
    """Streams simulated devices through a private Redis to a WebSocket client."""
    from fanhub._demo import run_demo

    with _running():
        # The stream is absent until the first reading, which is no cause for a warning here.
        logging.getLogger("fanhub").addFilter(
            lambda line: "waiting for it" not in line.getMessage()
        )
        run_demo(port, click.echo)
