"""The handlers that `@hub.on` has declared, which apply each time the hub starts."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType

from fanhub._subscribe.handler import HandlerSpec


class Declared:
    """Finds what a handler replaces without looking at the others."""

    def __init__(self) -> None:
        self._specs: dict[HandlerSpec, None] = {}
        # By name, or by top-level function; and then by topics.
        self._rivals: dict[Hashable, dict[bytes, HandlerSpec]] = {}

    def __iter__(self) -> Iterator[HandlerSpec]:
        return iter(list(self._specs))

    def add(self, declared: HandlerSpec) -> None:
        """Those that it replaces must have been removed."""
        self._specs[declared] = None
        if key := _key(declared):
            self._rivals.setdefault(key, {})[declared.spec.selection_key] = declared

    def remove(self, declared: HandlerSpec) -> None:
        if declared not in self._specs:
            return
        del self._specs[declared]
        if key := _key(declared):
            del self._rivals[key][declared.spec.selection_key]
            if not self._rivals[key]:
                del self._rivals[key]

    def named(self, name: str) -> list[HandlerSpec]:
        return list(self._rivals.get(name, {}).values())

    def replaced_by(self, new: HandlerSpec) -> list[HandlerSpec]:
        """Those with its name, or with a top-level function that its own redefines."""
        rivals = self._rivals.get(_key(new))
        if not rivals:
            return []
        old = next(iter(rivals.values()))
        if new.spec.name or _code(old.function) is not _code(new.function):
            return list(rivals.values())
        # Stacked decorators, or a loop over devices, declare the same code again for other topics.
        same = rivals.get(new.spec.selection_key)
        return [same] if same else []

    def answering_to(self, name: str | Callable[..., object]) -> list[HandlerSpec]:
        """Those that `unsubscribe(name)` means."""
        if not isinstance(name, str):
            return [declared for declared in self._specs if declared.function == name]
        return [
            declared
            for declared in self._specs
            if (declared.spec.name or getattr(declared.function, "__name__", None)) == name
        ]


def _key(declared: HandlerSpec) -> Hashable:
    function = _top_level(declared.function)
    return declared.spec.name or (function and (function.__module__, function.__qualname__))


def _code(function: Callable[..., object]) -> object:
    return getattr(_top_level(function), "__code__", None)


def _top_level(function: Callable[..., object]) -> FunctionType | None:
    inner = inspect.unwrap(function)
    if inspect.ismethod(function) or not isinstance(inner, FunctionType):
        return None
    return None if "<" in inner.__qualname__ else inner
