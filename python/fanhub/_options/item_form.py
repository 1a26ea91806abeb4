"""`batch` and `model`: the form in which Python gets its records."""

import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from fanhub import _core
from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.models import validator

type Batch = bool | int | Literal["table"]
"""True or a number for lists, "table" for Arrow tables, and False for one record at a time."""

DEFAULT_BATCH = 5000


class ItemForm(NamedTuple):
    batch_size: int
    """The most events in a batch, or 0 for one event at a time."""
    as_table: bool
    validate: Callable[[_core.Event], Any] | None
    model_name: str


def item_form(
    settings: _core.Settings, batch: object, model: object, throttle: object = None
) -> ItemForm:
    if as_table := isinstance(batch, str):
        if batch != "table":
            raise InvalidValueError(f'batch must be True, a number or "table", not {batch!r}')
        if model is not None:
            raise InvalidValueError('a table has no models, so model cannot go with batch="table"')
        need("pyarrow", "tables")
    if batch is True or as_table:
        # A throttled batch has all that waits, or it would not be the only one.
        size = sys.maxsize if throttle else DEFAULT_BATCH
    else:
        size = 0 if batch is None or batch is False else checks.integer("batch", batch, 0)
    validate = None if model is None else validator(model, settings.layout.topic_fields)
    return ItemForm(size, as_table, validate, getattr(model, "__name__", "the model"))
