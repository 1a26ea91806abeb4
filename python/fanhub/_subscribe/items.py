"""Turns a subscription's events into the items that its reader has asked for."""

import logging
from collections.abc import Callable
from typing import Any

from fanhub import _core
from fanhub._options.item_form import ItemForm
from fanhub._runtime.callbacks import describe
from fanhub._runtime.hub_engine import HubEngine
from fanhub._tables.arrow import table_maker


def readers(
    engine: HubEngine, mailbox: _core.Mailbox, form: ItemForm, patience: float
) -> tuple[_core.Reader, _core.Reader]:
    """The second waits for so many seconds at an empty mailbox."""
    size, works = form.batch_size, engine.has_bookmark
    return (
        mailbox.reader(batch=size, works=works),
        mailbox.reader(batch=size, works=works, patience=patience),
    )


def converter(engine: HubEngine, form: ItemForm) -> Callable[[Any], Any] | None:
    """None if events are wanted as they are. The result gives None if nothing in it validates."""
    if form.as_table:
        return table_maker(engine.settings)
    if (validate := form.validate) is None:
        return None

    def convert(event: _core.Event) -> Any:
        try:
            return validate(event)
        except Exception as error:
            report_invalid(engine, form, event, error)
            return None

    def convert_all(events: list[_core.Event]) -> list[Any] | None:
        return [item for item in map(convert, events) if item is not None] or None

    return convert_all if form.batch_size else convert


def report_invalid(engine: HubEngine, form: ItemForm, event: _core.Event, error: Exception) -> None:
    engine.core.count("invalid")
    record = f"the record {event.id or '(dispatched)'} of the topic {event.topic!r:.200}"
    line = f"{record} does not validate against {form.model_name}: {describe(error, str):.2000}"
    engine.logs.write(logging.ERROR, f"invalid {form.model_name}", line)
