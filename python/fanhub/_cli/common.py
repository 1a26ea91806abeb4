"""What the commands share."""

import contextlib
import functools
import logging
import signal
from collections.abc import Callable, Iterator
from typing import Any

import click

import fanhub
from fanhub._options.layout import PAYLOAD_FORMATS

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


redis_option = option("--redis", "url", default="redis://localhost:6379", metavar="URL")


class _Field(click.types.StringParamType):
    """A field's name may have spaces, so in the environment commas separate several."""

    envvar_list_splitter = ","


def hub_options(run: Command) -> Command:
    @functools.wraps(run)
    def command(stream: tuple[str, ...], stream_prefix: str | None, **options: Any) -> None:
        if stream and stream_prefix:
            raise click.UsageError("give --stream or --stream-prefix, not both")
        if stream_prefix == "":
            raise click.UsageError("--stream-prefix must not be empty")
        run(
            stream=fanhub.Prefix(stream_prefix) if stream_prefix else stream or "DeviceData",
            **options,
        )

    decorated: Command = command
    for add in (
        option("--type", "types", multiple=True, callback=_parse_types, metavar="FIELD=TYPE",
                help="A field's type: int, float, bool or str. Repeatable."),
        option("--missing", multiple=True, help="A value that means null. Repeatable."),
        option("--value-field", default="Value", help="The field with a reading's value."),
        option("--name-field", default="Name", help="The field with a reading's name."),
        option("--time-zone", help="Where times with no offset are from, such as Europe/Berlin."),
        option("--time-format", help="s, ms, us, ns, ticks or a strftime pattern."),
        option("--time-field", default="Timestamp", callback=lambda _, __, name: name or None,
                help="The field with a record's time; '' for its entry's."),
        option("--records-field", help="An array in the payload, with a record for each element."),
        option("--payload-format", default="json", type=click.Choice(PAYLOAD_FORMATS)),
        option("--payload-field", help="The field that holds the payload."),
        option("--topic-field", multiple=True, default=["DeviceId"], type=_Field(),
                callback=lambda _, __, names: [name for name in names if name] or None,
                help="The field that holds the topic; '' for the stream's key. Repeatable."),
        option("--stream-prefix", help="Read every stream whose key starts so."),
        option("--stream", multiple=True, help="DeviceData by default. Repeatable."),
        redis_option,
    ):  # fmt: skip
        decorated = add(decorated)
    return decorated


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
