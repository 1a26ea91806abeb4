"""Whether this is a Jupyter kernel, and which cell output belongs to."""

import contextvars
import sys
import threading
from collections.abc import Callable
from typing import Any


def kernel_shell() -> Any:
    # Another thread may be halfway through importing it.
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_ipython() if get_ipython else None
    return shell if hasattr(shell, "kernel") else None


def in_kernel() -> bool:
    return kernel_shell() is not None


def thread_type() -> type[threading.Thread]:
    """For a thread that updates a widget, which in marimo only its own kind can."""
    marimo = sys.modules.get("marimo")
    return marimo.Thread if marimo and marimo.running_in_notebook() else threading.Thread


class Origin:
    """The cell that made something, which is where its output belongs. ipykernel goes by context
    variables, and gives a thread that has none to whichever cell ran last."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context() if in_kernel() else None

    def context(self) -> contextvars.Context | None:
        return None if self._context is None else self._context.copy()

    def run[T](self, function: Callable[..., T], *arguments: object) -> T:
        context = self.context()
        return function(*arguments) if context is None else context.run(function, *arguments)
