"""Closes what a notebook's cell made the last time it ran."""

import gc
import inspect
import types
import weakref
from collections.abc import Hashable, Iterable, Sized
from typing import Any, Protocol

from fanhub._runtime.kernel import kernel_shell

# Bounds on the search for what refers to a hub.
_DEPTH, _LARGEST_CONTAINER, _MOST_OBJECTS = 6, 10_000, 200_000


class _Hub(Protocol):
    def close(self) -> None: ...


# By cell and kind: the run of the cell that made some, and what it made.
_made: dict[tuple[str, Hashable], tuple[str, list[weakref.ref[Any]]]] = {}
_superseded: weakref.WeakSet[_Hub] = weakref.WeakSet()


def earlier[T](kind: Hashable, thing: T) -> list[T]:
    """Notes that the running cell has made `thing`. Returns those of its kind that the cell made
    the last time, for the caller to close."""
    shell = kernel_shell()
    if shell is None or not _called_by_cell(shell):
        return []
    request = shell.kernel.get_parent("shell")
    # A front end that sends no id for a cell leaves only its text to go by.
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")
    run = request.get("header", {}).get("msg_id", "")
    last_run, things = _made.get((cell, kind), (run, []))
    if last_run == run:
        things.append(weakref.ref(thing))
        _made[cell, kind] = run, things
        return []
    _made[cell, kind] = run, [weakref.ref(thing)]
    return [old for reference in things if (old := reference()) is not None]


def note_hub(hub: _Hub) -> None:
    """A hub closes when nothing refers to it. Once its cell has made another, `Out` does not
    count."""
    if old := earlier("hub", hub):
        _superseded.update(old)
        events = kernel_shell().events
        if _close_forgotten not in events.callbacks["post_run_cell"]:
            events.register("post_run_cell", _close_forgotten)


def _called_by_cell(shell: Any) -> bool:
    """Not by a thread, a task or a widget's callback, which only happen to run beside one."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_globals is shell.user_global_ns:
            return True
        frame = frame.f_back
    return False


def _close_forgotten(_result: object) -> None:
    if not _superseded:
        return
    shell = kernel_shell()
    names, hidden = shell.user_ns, shell.user_ns_hidden
    results = names.get("_oh", {})
    fence = {id(shell), id(names), id(hidden), id(results)}
    shown = _within_reach(results.values(), fence) or set()
    if not (suspects := [hub for hub in _superseded if id(hub) in shown]):
        return
    variables = [value for name, value in names.items() if hidden.get(name, fence) is not value]
    named = _within_reach(variables, fence)
    for hub in suspects:
        if named is not None and id(hub) not in named:
            _superseded.discard(hub)
            hub.close()


def _within_reach(roots: Iterable[object], fence: set[int]) -> set[int] | None:
    """The ids of what the roots refer to, or None if that is too much to search."""
    seen, level = set(fence), list(roots)
    for _ in range(_DEPTH):
        fresh = {id(each): each for each in level if id(each) not in seen and gc.is_tracked(each)}
        seen.update(fresh)
        if len(seen) > _MOST_OBJECTS:
            return None
        level = gc.get_referents(*filter(_may_hold_a_hub, fresh.values()))
    return seen


def _may_hold_a_hub(thing: object) -> bool:
    if isinstance(thing, dict) and "__builtins__" in thing:  # A module's globals.
        return False
    if type(thing) in (list, tuple, dict, set) and isinstance(thing, Sized):
        return len(thing) <= _LARGEST_CONTAINER
    return not isinstance(thing, type | types.ModuleType)
