"""`Hub.subscribe`."""

from collections.abc import Callable
from typing import Any

from fanhub import _core
from fanhub._options import checks
from fanhub._options.item_form import item_form
from fanhub._options.subscription import SubscribeOptions, Topics, make_spec
from fanhub._runtime import places
from fanhub._runtime.waiting import Steps, result_of
from fanhub._subscribe.handler import HandlerSpec
from fanhub._subscribe.lifecycle import HubLifecycle
from fanhub._subscribe.subscription import Subscription


def subscribe(
    hub: object,
    life: HubLifecycle,
    topics: Topics,
    function: Callable[[Any], object] | None,
    batch: object,
    model: object,
    options: SubscribeOptions,
) -> Steps[Subscription[Any]]:
    checks.function("handler", function)
    form = item_form(life.settings, batch, model, options.get("throttle"))
    spec, on_gap = make_spec(life.settings, topics, **options), options.get("on_gap")
    engine = yield from life.start()
    if function is not None or spec.name:
        yield from engine.refresh_places()
    if function is not None:
        declared = HandlerSpec(spec, function, form, on_gap)
        handler = yield from life.add_handler(engine, declared)
        return Subscription(hub, engine, handler.mailbox, spec.name, topics)
    mailbox = _core.Mailbox()
    subscription: Subscription[Any] = Subscription(hub, engine, mailbox, spec.name, topics)
    if engine.has_bookmark:
        mailbox.identify(places.identity(spec, None))
    subscription._make_readable(form, on_gap)
    life.withdraw_named(spec.name)
    yield from result_of(engine.core.subscribe(mailbox, spec))
    if spec.snapshot:
        yield from result_of(engine.core.await_snapshot(mailbox))
    return subscription
