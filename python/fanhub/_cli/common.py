"""What the commands share."""

import contextlib
import logging
import signal
from collections.abc import Callable, Iterator
from typing import Any

import click

import fanhub

_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
Command = Callable[..., None]


def option(*names: str, **details: Any) -> Callable[[Command], Command]:
    variable = "FANHUB_" + names[0].removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **details)


def _parse_types(_: click.Context, __: click.Parameter, pairs: list[str]) -> dict[str, type]:
    split = [pair.rpartition("=") for pair in pairs]
    if any(not name or kind not in _TYPES for name, _, kind in split):
        raise click.BadParameter("write FIELD=int, FIELD=float, FIELD=bool or FIELD=str")
    return {name: _TYPES[kind] for name, _, kind in split}


def hub_options(command: Command) -> Command:
    for add in (
        option("--type", "types", multiple=True, callback=_parse_types, metavar="FIELD=TYPE",
                help="A field's type: int, float, bool or str. Repeatable."),
        option("--payload-field", help="The field that holds the record as JSON."),
        option("--topic-field", default="DeviceId", callback=lambda _, __, name: name or None,
                help="The field that holds the topic; '' for the stream's key."),
        option("--stream", multiple=True, default=["DeviceData"], help="Repeatable."),
        option("--redis", "url", default="redis://localhost:6379", metavar="URL"),
    ):  # fmt: skip
        command = add(command)
    return command


@contextlib.contextmanager
def running() -> Iterator[None]:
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
