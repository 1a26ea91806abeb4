"""When a hub starts and stops, and which handlers it has."""

import weakref
from collections.abc import Callable

from fanhub import _core, _exit, _notebook, _sigterm, _starting
from fanhub._engine import Engine
from fanhub._errors import ClosedError, Error
from fanhub._handler import Handler, Order
from fanhub._standing import Declared
from fanhub._waiting import FOREVER, Steps, answer


class Lifecycle:
    """Only its Hub holds this, so the two go together, and the engine is closed when they do."""

    def __init__(self, settings: _core.Settings) -> None:
        self.settings = settings
        self.closed = False
        self.engine: Engine | None = None
        """Set from the first attempt to start."""
        self.running: Engine | None = None
        """Set from the end of a successful start until the hub has closed."""
        self._finalizer: weakref.finalize[[], Lifecycle] | None = None
        self.members: set[object] = set()
        """The workers and pipes that are at work."""
        self._declared = Declared()
        self._handlers: set[Handler] = set()

    def start(self) -> Steps[Engine]:
        if self.running and not self.running.inherited:
            self.running.core.raise_if_failed()
            return self.running
        with _starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            if self.engine is None:
                self.engine = Engine(self.settings)
                self._finalizer = weakref.finalize(self, self.engine.close_unattended)
                self._finalizer.atexit = False
                _exit.track(_exit.engines, self.engine)
                _sigterm.protect(self.engine)
            engine = self.engine
        try:
            yield from answer(engine.opening)
        except Error:
            if not engine.inherited and not self.closed:
                self._forget(engine)
                yield from engine.close(blocking=False)
            raise
        with _starting.lock:
            if engine.starting is None:
                for order in self._declared:
                    Handler(engine, order, self._handlers)
                engine.starting = engine.core.start()
        yield from answer(engine.starting)
        with _starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            self.running = engine
        return engine

    def close(self, *, blocking: bool) -> Steps[None]:
        with _starting.lock:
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
        with _starting.lock:
            if self.closed:
                self._forget(self.engine)
                self._handlers = set()
                self.closed = False

    def add_handler(self, engine: Engine, order: Order) -> Steps[Handler]:
        self.withdraw_named(order.request.name)
        self._replace_earlier(order)
        handler = Handler(engine, order, self._handlers)
        try:
            yield from answer(handler.subscribed)
        except BaseException:  # A caller that is interrupted gets no handle to close it with.
            engine.abandon(handler.mailbox)
            raise
        return handler

    def declare(self, order: Order) -> Steps[None]:
        if self.running:
            yield from self.running.refresh_places()
        self._replace_earlier(order)
        with _starting.lock:
            if self.closed:
                raise ClosedError("the hub is closed")
            engine = self.engine
            self._drop(self._declared.replaced_by(order))
            self._declared.add(order)
            if engine is None or engine.starting is None:
                return
            handler = Handler(engine, order, self._handlers)
        yield from answer(handler.subscribed)

    def withdraw_named(self, name: str | None) -> None:
        """A subscription of any kind that takes a declared handler's name replaces it for good."""
        if name:
            with _starting.lock:
                for order in self._declared.named(name):
                    self._declared.remove(order)

    def unsubscribe(self, name: str | Callable[..., object]) -> Steps[bool]:
        engine = self.running
        found = False
        if engine and isinstance(name, str):
            found = yield from answer(engine.core.unsubscribe_name(name))
        with _starting.lock:
            self._drop(orders := self._declared.answering_to(name))
        if engine:
            yield engine.core.sync(), FOREVER
        return found or bool(orders)

    def _replace_earlier(self, order: Order) -> None:
        """Ends the handlers that this function's cell made the last time it ran, on any hub."""
        order.keeper = weakref.ref(self)
        for old in _notebook.earlier(("handler", order.label), order):
            if life := old.keeper():
                with _starting.lock:
                    life._drop([old])

    def _drop(self, orders: list[Order]) -> None:
        for order in orders:
            self._declared.remove(order)
            if self.engine and (handler := order.handler()):
                self.engine.abandon(handler.mailbox)

    def _forget(self, engine: Engine | None) -> None:
        with _starting.lock:
            if self.engine is engine and self._finalizer:
                self._finalizer.detach()
                self.engine = self.running = None
