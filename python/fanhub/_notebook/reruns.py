"""Closes what a notebook's cell made the last time it ran."""

import gc
import inspect
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Sized
from typing import Any, Protocol

from fanhub._runtime.kernel import kernel_shell

# Bounds on the search for what refers to a hub.
_DEPTH, _LARGEST_CONTAINER, _MOST_OBJECTS = 6, 10_000, 200_000


class _Hub(Protocol):
    def close(self) -> None: ...


# By cell and kind: the run of the cell that made some, and what it made.
_made: dict[tuple[str, Hashable], tuple[str, list[weakref.ref[Any]]]] = {}
_enders: dict[tuple[str, Hashable], Callable[[Any], object]] = {}
_superseded: weakref.WeakSet[_Hub] = weakref.WeakSet()


def earlier[T](kind: Hashable, thing: T, end: Callable[[T], object] | None = None) -> list[T]:
    """Notes that the running cell has made `thing`. Returns those of its kind that the cell made
    the last time, for the caller to close. `end` closes them after a run that makes none."""
    shell = kernel_shell()
    if shell is None or not _called_by_cell(shell):
        return []
    cell, run = _running_cell(shell)
    if end:
        _enders[cell, kind] = end
        _after_each_cell(_end_unrepeated)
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
        _after_each_cell(_close_forgotten)


def _after_each_cell(callback: Callable[[Any], None]) -> None:
    events = kernel_shell().events
    if callback not in events.callbacks["post_run_cell"]:
        events.register("post_run_cell", callback)


def _running_cell(shell: Any) -> tuple[str, str]:
    """What stands for the cell, and for this run of it."""
    request = shell.kernel.get_parent() or {}
    # A front end that sends no id for a cell leaves only its text to go by.
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")
    return cell, request.get("header", {}).get("msg_id", "")


def _end_unrepeated(result: Any) -> None:
    # A cell that has failed may not have come as far as making them.
    if not result.success:
        return
    cell, run = _running_cell(kernel_shell())
    for key in [key for key in _enders if key[0] == cell and _made[key][0] != run]:
        end = _enders.pop(key)
        for reference in _made.pop(key)[1]:
            if (thing := reference()) is not None:
                end(thing)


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
