"""The handlers that `@hub.on` has declared, which apply each time the hub starts."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType

from fanhub._handler import Order


class Declared:
    """Finds what an order replaces without looking at the others."""

    def __init__(self) -> None:
        self._orders: dict[Order, None] = {}
        # By name, or by top-level function; and then by topics.
        self._rivals: dict[Hashable, dict[bytes, Order]] = {}

    def __iter__(self) -> Iterator[Order]:
        return iter(list(self._orders))

    def add(self, order: Order) -> None:
        """Those that it replaces must have been removed."""
        self._orders[order] = None
        if key := _key(order):
            self._rivals.setdefault(key, {})[order.request.topics_key] = order

    def remove(self, order: Order) -> None:
        if order not in self._orders:
            return
        del self._orders[order]
        if key := _key(order):
            del self._rivals[key][order.request.topics_key]
            if not self._rivals[key]:
                del self._rivals[key]

    def named(self, name: str) -> list[Order]:
        return list(self._rivals.get(name, {}).values())

    def replaced_by(self, new: Order) -> list[Order]:
        """Those with its name, or with a top-level function that its own redefines."""
        rivals = self._rivals.get(_key(new))
        if not rivals:
            return []
        old = next(iter(rivals.values()))
        if new.request.name or _code(old.function) is not _code(new.function):
            return list(rivals.values())
        # Stacked decorators, or a loop over devices, declare the same code again for other topics.
        same = rivals.get(new.request.topics_key)
        return [same] if same else []

    def answering_to(self, name: str | Callable[..., object]) -> list[Order]:
        """Those that `unsubscribe(name)` means."""
        if not isinstance(name, str):
            return [order for order in self._orders if order.function == name]
        return [
            order
            for order in self._orders
            if (order.request.name or getattr(order.function, "__name__", None)) == name
        ]


def _key(order: Order) -> Hashable:
    function = _top_level(order.function)
    return order.request.name or (function and (function.__module__, function.__qualname__))


def _code(function: Callable[..., object]) -> object:
    return getattr(_top_level(function), "__code__", None)


def _top_level(function: Callable[..., object]) -> FunctionType | None:
    inner = inspect.unwrap(function)
    if inspect.ismethod(function) or not isinstance(inner, FunctionType):
        return None
    return None if "<" in inner.__qualname__ else inner
