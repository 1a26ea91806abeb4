"""A hub's life cycle, with the handlers that outlast each start."""

import functools
import weakref
from collections.abc import Callable

from fanhub import _core
from fanhub._notebook import reruns
from fanhub._options.location import Location
from fanhub._runtime import lifecycle
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import FOREVER, Steps, result_of
from fanhub._subscribe.declared import Declared
from fanhub._subscribe.handler import Handler, HandlerSpec


class HubLifecycle(lifecycle.ConnectedLifecycle[HubEngine]):
    """It holds whatever holds users' functions, since those may refer to the hub."""

    def __init__(self, settings: _core.Settings, location: Location) -> None:
        super().__init__("the hub", functools.partial(HubEngine, settings, location))
        self.settings = settings
        self.kept: set[object] = set()
        """Handlers, workers and authorizers that are at work, whose handles may be dropped."""
        self._declared = Declared()

    def reopen(self) -> None:
        with lifecycle.lock:
            if self.closed:
                self.kept = set()
            super().reopen()

    def _open(self, engine: HubEngine) -> Steps[None]:
        yield from engine.open()
        with lifecycle.lock:
            if engine.starting is None:
                for declared in self._declared:
                    Handler(engine, declared, self.kept)
                engine.starting = engine.core.start()
        yield from result_of(engine.starting)

    def add_handler(self, engine: HubEngine, declared: HandlerSpec) -> Steps[Handler]:
        self.withdraw_named(declared.spec.name)
        self._replace_earlier(declared)
        handler = Handler(engine, declared, self.kept)
        try:
            yield from result_of(handler.subscribed)
        except BaseException:  # A caller that is interrupted gets no handle to close it with.
            engine.abandon(handler.mailbox)
            raise
        return handler

    def declare(self, declared: HandlerSpec) -> Steps[None]:
        if self.running:
            yield from self.running.refresh_places()
        self._replace_earlier(declared)
        with lifecycle.lock:
            self.require_open()
            engine = self.engine
            self._drop(self._declared.replaced_by(declared))
            self._declared.add(declared)
            if engine is None or engine.starting is None:
                return
            handler = Handler(engine, declared, self.kept)
        yield from result_of(handler.subscribed)

    def withdraw_named(self, name: str | None) -> None:
        """A subscription of any kind that takes a declared handler's name replaces it for good."""
        if name:
            with lifecycle.lock:
                for declared in self._declared.named(name):
                    self._declared.remove(declared)

    def unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        engine = self.running
        found = False
        if engine and isinstance(name, str):
            found = yield from result_of(engine.core.unsubscribe_name(name))
        with lifecycle.lock:
            self._drop(specs := self._declared.answering_to(name))
        if engine:
            yield engine.core.sync(), FOREVER
        return found or bool(specs)

    def _replace_earlier(self, declared: HandlerSpec) -> None:
        """Ends the handlers that this function's cell made the last time it ran, on any hub."""
        declared.lifecycle = weakref.ref(self)
        for old in reruns.earlier(("handler", declared.label), declared, _end):
            _end(old)

    def _drop(self, specs: list[HandlerSpec]) -> None:
        for declared in specs:
            self._declared.remove(declared)
            if self.engine and (handler := declared.handler()):
                self.engine.abandon(handler.mailbox)


def _end(declared: HandlerSpec) -> None:
    if life := declared.lifecycle():
        with lifecycle.lock:
            life._drop([declared])
