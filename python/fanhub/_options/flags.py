"""A hub's options as flags and environment variables. Importing fanhub does not load this."""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import click

from fanhub._errors import InvalidValueError
from fanhub._options.layout import PAYLOAD_FORMATS
from fanhub._options.subscription import Prefix

_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
Command = Callable[..., None]


def _variable_of(flag: str) -> str:
    return "FANHUB_" + flag.removeprefix("--").replace("-", "_").upper()


def option(*names: str, **details: Any) -> Callable[[Command], Command]:
    variable = _variable_of(names[0])
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **details)


def _parse_types(_: click.Context, __: click.Parameter, pairs: list[str]) -> dict[str, type]:
    split = [pair.rpartition("=") for pair in pairs]
    if any(not name or kind not in _TYPES for name, _, kind in split):
        raise click.BadParameter("write FIELD=int, FIELD=float, FIELD=bool or FIELD=str")
    return {name: _TYPES[kind] for name, _, kind in split}


redis_option = option("--redis", "url", default="redis://localhost:6379", metavar="URL")


class _Field(click.types.StringParamType):
    """A field's name may have spaces, so in the environment commas separate several."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [name.strip() for name in rv.split(",")]


def hub_options(run: Command) -> Command:
    @functools.wraps(run)
    def command(stream: tuple[str, ...], stream_prefix: str | None, **options: Any) -> None:
        if stream and stream_prefix:
            raise click.UsageError("give --stream or --stream-prefix, not both")
        if stream_prefix == "":
            raise click.UsageError("--stream-prefix must not be empty")
        run(
            stream=Prefix(stream_prefix) if stream_prefix else stream or "DeviceData",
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


def _key_field(_: click.Context, __: click.Parameter, value: str | None) -> str | bool | None:
    return {"true": True, "1": True, "false": None, "0": None}.get((value or "").lower(), value)


def serving_options(command: Command) -> Command:
    """The further options of a hub that serves."""
    for add in (
        option("--ping-interval", default=30.0, help="Seconds."),
        option("--max-replay", default=1_000_000, help="How many entries a client may be behind."),
        option("--linger", default=0.005, help="The least seconds between reads of Redis."),
        option("--retain", is_flag=False, flag_value="true", callback=_key_field, metavar="[FIELD]",
                help="Keep the last record per topic, or per topic and FIELD, for snapshots."),
        option("--group", help="A consumer group in which to keep the hub's place."),
        option("--archive", metavar="PATH", help="An archive for the dashboard and the queries."),
        option("--allow-host", "hosts", multiple=True,
                help="A Host other than loopback. Repeatable."),
        option("--origin", "origins", multiple=True,
                help="Another site that may connect. Repeatable."),
    ):  # fmt: skip
        command = add(command)
    return command


def read_environment(overridden: Collection[str]) -> dict[str, Any]:
    """The URL and the options that `fanhub serve` would give its hub if it had no flags."""
    options: dict[str, Any] = {}

    @click.command()
    @hub_options
    @serving_options
    def collect(**found: Any) -> None:
        options.update(found)

    for parameter in collect.params:
        if (parameter.name or "").removesuffix("_prefix") in overridden:
            parameter.envvar = None
    try:
        with collect.make_context("fanhub", []) as context:
            collect.invoke(context)
    except click.BadParameter as error:
        variable = error.param.envvar if error.param else "the environment"
        raise InvalidValueError(f"{variable} is not valid: {error.message}") from None
    except click.UsageError as error:
        raise InvalidValueError(
            re.sub(r"--[a-z-]+", lambda flag: _variable_of(flag[0]), error.message)
        ) from None
    return options
