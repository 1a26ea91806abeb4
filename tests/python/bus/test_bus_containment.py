"""Nothing that a listener's callback does ends the bus's threads or its event loop."""

import queue

import pytest
from support import PATIENCE, until
from support.mishaps import MISHAPS, RAISING, cancel_itself


@pytest.mark.parametrize("callback", ["on_message", "on_timeout", "on_error", "done"])
def test_other_callbacks_go_on(bus, callback):
    heard = queue.SimpleQueue()

    async def on_the_loop(reply):
        heard.put(reply)

    for number, mishap in enumerate(MISHAPS):
        if callback == "on_message":
            bus.add_listener(number, mishap)
            bus.publish(number, "x")
        elif callback == "done":
            reply = bus.expect(number)
            reply.add_done_callback(mishap)
            reply.add_done_callback(lambda done: heard.put(done.result()))
            bus.publish(number, "x")
            assert heard.get(timeout=PATIENCE) == "x"
        else:
            bus.add_listener(number, print, 0, **{callback: mishap})
    until(lambda: bus.stats()["handler_errors"] >= len(RAISING))
    until(lambda: not bus._life.engine.work)
    for listener in (heard.put, on_the_loop):
        bus.add_listener("after", listener).add_done_callback(lambda _: heard.put("done"))
        bus.publish("after", "x")
        assert {heard.get(timeout=PATIENCE) for _ in range(2)} == {"x", "done"}


def test_a_callback_that_is_cancelled_is_logged(bus, caplog):
    bus.add_listener("a", cancel_itself)
    bus.publish("a", "x")
    until(lambda: "callback was cancelled" in caplog.text)
    assert bus.stats()["handler_errors"] == 1
