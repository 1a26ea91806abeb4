"""The handlers that `@hub.on` has declared, which apply each time the hub starts."""

import inspect
from collections.abc import Callable
from types import FunctionType

from fanhub._handler import Order


def replaces(new: Order, old: Order) -> bool:
    """Whether declaring `new` withdraws `old`: by name, or by redefining a top-level function."""
    if new.request.name or old.request.name:
        return new.request.name == old.request.name
    first, second = _top_level(old.function), _top_level(new.function)
    if not first or not second:
        return False
    if (first.__module__, first.__qualname__) != (second.__module__, second.__qualname__):
        return False
    # Stacked decorators, or a loop over devices, declare the same code again for other topics.
    return first.__code__ is not second.__code__ or new.request.same_topics(old.request)


def answers_to(order: Order, name: str | Callable[..., object]) -> bool:
    """Whether `unsubscribe(name)` means this order."""
    if not isinstance(name, str):
        return order.function == name
    return (order.request.name or getattr(order.function, "__name__", None)) == name


def _top_level(function: Callable[..., object]) -> FunctionType | None:
    inner = inspect.unwrap(function)
    if inspect.ismethod(function) or not isinstance(inner, FunctionType):
        return None
    return None if "<" in inner.__qualname__ else inner
