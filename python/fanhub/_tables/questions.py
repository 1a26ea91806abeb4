"""Checks the arguments of `history`, `current` and `series`, for Python and the routes alike."""

from collections.abc import Iterable
from typing import Literal

from fanhub import _core
from fanhub._core import tables
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.times import Since, nanoseconds, since_text, span_of
from fanhub._tables.arrow import field_name
from fanhub._tables.provenance import TEXT_SUFFIX
from fanhub._tables.scan import Start

type Aggregate = Literal["mean", "min", "max", "sum", "count", "first", "last"]

NO_LIMIT = 2**62


def make_query(
    settings: _core.Settings,
    spec: _core.SubscriptionSpec,
    since: Since = None,
    until: Since = None,
    limit: int | None = None,
    last: int | None = None,
    *,
    is_confined: bool = False,
) -> tables.Query:
    if limit is not None and last is not None:
        raise InvalidValueError("give limit, for the oldest rows, or last, for the newest")
    option, most = ("limit", limit) if last is None else ("last", last)
    return tables.Query(
        settings,
        spec,
        since_text(since),
        since_text(until, "until"),
        None if most is None else checks.integer(option, most, 0),
        last is not None,
        is_confined,
    )


def own_columns(settings: _core.Settings) -> list[str]:
    return ["topic", "id", "time", *(["stream"] if settings.tables_name_streams else [])]


def fields_for(settings: _core.Settings, columns: object) -> list[str] | None:
    """The fields that columns of these names are made of."""
    if columns is None:
        return None
    own, value = own_columns(settings), settings.layout.value_field
    fields = (field_name(name, own) for name in checks.texts("columns", columns) if name not in own)
    return list(dict.fromkeys(value if each == value + TEXT_SUFFIX else each for each in fields))


def history(rows: int | None, fields: list[str] | None, texts: list[str] | None = None) -> Start:
    return lambda settings, query: tables.read_history(settings, query, rows, fields, texts)


def current(most_bytes: int = NO_LIMIT) -> Start:
    return lambda settings, query: tables.read_current(settings, query, most_bytes)


def series(
    names: str | Iterable[str] | None, every: object, agg: str, most_cells: int = 200_000_000
) -> Start:
    wanted = checks.texts("names", getattr(names, "to_pylist", lambda: names)())
    if names is not None and not wanted:
        raise InvalidValueError("names has no reading; for all of them, give None")
    length, aggregates = nanoseconds(span_of(every, "every")), tables.Aggregate.__members__
    if checks.text("agg", agg) not in aggregates:
        raise InvalidValueError(f"agg must be one of {list(aggregates)}, not {agg!r}")
    return lambda settings, query: tables.read_series(
        settings, query, length, aggregates[agg], wanted, most_cells
    )
