"""When a hub starts and stops, and which handlers it has."""

import weakref
from collections.abc import Callable

from fanhub import _core
from fanhub._errors import ClosedError, Error
from fanhub._notebook import reruns
from fanhub._runtime import shutdown, sigterm, starting
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import FOREVER, Steps, result_of
from fanhub._subscribe.declared import Declared
from fanhub._subscribe.handler import Handler, HandlerSpec


class Lifecycle:
    """Only its Hub holds this, so the two go together, and the engine is closed when they do."""

    def __init__(self, settings: _core.Settings) -> None:
        self.settings = settings
        self.closed = False
        self.engine: HubEngine | None = None
        """Set from the first attempt to start."""
        self.running: HubEngine | None = None
        """Set from the end of a successful start until the hub has closed."""
        self._finalizer: weakref.finalize[[], Lifecycle] | None = None
        self.consumers: set[object] = set()
        """The workers and pipes that are at work."""
        self._declared = Declared()
        self._handlers: set[Handler] = set()

    def start(self) -> Steps[HubEngine]:
        if self.running and not self.running.inherited:
            self.running.core.raise_if_failed()
            return self.running
        with starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            if self.engine is None:
                self.engine = HubEngine(self.settings)
                self._finalizer = weakref.finalize(self, self.engine.close_unattended)
                self._finalizer.atexit = False
                shutdown.track(shutdown.engines, self.engine)
                sigterm.protect(self.engine)
            engine = self.engine
        try:
            yield from result_of(engine.opening)
        except Error:
            if not engine.inherited and not self.closed:
                self._forget(engine)
                yield from engine.close(blocking=False)
            raise
        with starting.lock:
            if engine.starting is None:
                for declared in self._declared:
                    Handler(engine, declared, self._handlers)
                engine.starting = engine.core.start()
        yield from result_of(engine.starting)
        with starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            self.running = engine
        return engine

    def close(self, *, blocking: bool) -> Steps[None]:
        with starting.lock:
            self.closed = True
            engine = self.engine
        if engine:
            try:
                # Until this is done the hub still runs, so that handlers can publish.
                yield from engine.close(blocking=blocking)
            finally:
                if engine.closed and self.running is engine:
                    self.running = None

    def reopen(self) -> None:
        """Lets a closed hub start afresh, with its declared handlers."""
        with starting.lock:
            if self.closed:
                self._forget(self.engine)
                self._handlers = set()
                self.closed = False

    def add_handler(self, engine: HubEngine, declared: HandlerSpec) -> Steps[Handler]:
        self.withdraw_named(declared.spec.name)
        self._replace_earlier(declared)
        handler = Handler(engine, declared, self._handlers)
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
        with starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            engine = self.engine
            self._drop(self._declared.replaced_by(declared))
            self._declared.add(declared)
            if engine is None or engine.starting is None:
                return
            handler = Handler(engine, declared, self._handlers)
        yield from result_of(handler.subscribed)

    def withdraw_named(self, name: str | None) -> None:
        """A subscription of any kind that takes a declared handler's name replaces it for good."""
        if name:
            with starting.lock:
                for declared in self._declared.named(name):
                    self._declared.remove(declared)

    def unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        engine = self.running
        found = False
        if engine and isinstance(name, str):
            found = yield from result_of(engine.core.unsubscribe_name(name))
        with starting.lock:
            self._drop(specs := self._declared.answering_to(name))
        if engine:
            yield engine.core.sync(), FOREVER
        return found or bool(specs)

    def _replace_earlier(self, declared: HandlerSpec) -> None:
        """Ends the handlers that this function's cell made the last time it ran, on any hub."""
        declared.keeper = weakref.ref(self)
        for old in reruns.earlier(("handler", declared.label), declared):
            if life := old.keeper():
                with starting.lock:
                    life._drop([old])

    def _drop(self, specs: list[HandlerSpec]) -> None:
        for declared in specs:
            self._declared.remove(declared)
            if self.engine and (handler := declared.handler()):
                self.engine.abandon(handler.mailbox)

    def _forget(self, engine: HubEngine | None) -> None:
        with starting.lock:
            if self.engine is engine and self._finalizer:
                self._finalizer.detach()
                self.engine = self.running = None
