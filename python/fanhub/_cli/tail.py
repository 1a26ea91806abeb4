"""`fanhub tail`."""

import json
import logging
import sys
from typing import Any

import click

import fanhub
from fanhub._cli.common import running
from fanhub._options.flags import hub_options


def _parse_json(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None


@click.command()
@hub_options
@click.argument("topics", nargs=-1, metavar="[TOPIC]...")
@click.option("--prefix", "prefixes", multiple=True, help="All topics that start so. Repeatable.")
@click.option("--match", "matches", multiple=True, help="An MQTT filter, as a/+/b. Repeatable.")
@click.option("--where", callback=_parse_json, help='Conditions, as {"Value": {"lt": 40}}.')
@click.option("--since", help="An id, an ISO time, an age such as 30s, or 0 for all there is.")
@click.option("-n", "--count", type=click.IntRange(min=1), help="Exit after this many records.")
@click.option("--meta", is_flag=True, help='Print {"topic", "id", "data"}, not just the data.')
def tail(
    topics: tuple[str, ...],
    prefixes: tuple[str, ...],
    matches: tuple[str, ...],
    where: dict[str, object] | None,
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

    with running(), fanhub.Hub(**options) as hub:
        named: list[Any] = [*topics, *map(fanhub.Prefix, prefixes), *map(fanhub.Match, matches)]
        left = count or sys.maxsize
        for events in hub.subscribe(
            named or fanhub.ALL, where=where, since=since, batch=True, on_gap=logging.error
        ):
            sys.stdout.buffer.write("".join(map(line, events[:left])).encode())
            sys.stdout.buffer.flush()
            left -= len(events)
            if left <= 0:
                return
