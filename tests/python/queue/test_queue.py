import asyncio
import collections
import contextlib
import decimal
import gc
import logging
import threading
import weakref

import fanhub
import numpy as np
import pytest
from fanhub import DeferredQueue, FlushError
from fanhub._runtime import lifecycle
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import PATIENCE, run_script, until


class Sink:
    """Fails while it is down, and for any batch with the value "bad"."""

    def __init__(self):
        self.batches = []
        self.down = False
        self.calls = 0

    def __call__(self, batch):
        self.calls += 1
        if self.down or "bad" in batch.values():
            raise OSError("refused")
        self.batches.append(batch)

    def rows(self):
        return [row for batch in self.batches for row in batch.items()]


@pytest.fixture
def sink():
    return Sink()


def test_merging(sink):
    with DeferredQueue(sink, batch_size=2) as queue:
        queue.put("a", 1)
        queue.put(key="a", value=2)
        assert (queue.try_add("b", 1), queue.try_add("b", 2)) == (True, False)
        queue.increment("c")
        queue.increment("c", by=2.5)
        queue.put("d", None)
        assert (len(queue), queue.try_remove("d"), queue.try_remove("d")) == (4, True, False)
        queue.flush()
        assert sink.batches == [{"a": 2, "b": 1}, {"c": 3.5}]
        assert queue.try_add("b", 3)
        stats = queue.stats()
        assert (stats["count"], stats["times"], stats["written"]) == (1, 2, 3)
        assert stats["speed"] > 0
    assert sink.batches[2:] == [{"b": 3}]


def test_keys_come_back_as_they_went(sink):
    keys = [
        "",
        "é" * 200,
        b"",
        b"\xff",
        0,
        126,
        127,
        -1,
        2**63,
        -(2**70),
        (),
        (1,),
        ("a", (1, b"b")),
    ]
    keys += ["1", b"1", 1, ("ab", "c"), ("a", "bc")]
    with DeferredQueue(sink) as queue:
        for key in [*keys, np.int64(1)]:
            queue.increment(key)
    assert sink.rows() == [(key, 2 if key == 1 else 1) for key in keys]


def test_sums_stay_exact(sink):
    with DeferredQueue(sink) as queue:
        for by in (2**62, 2**62, 2**70, 1):
            queue.increment("big", by)
        for _ in range(3):
            queue.increment("money", decimal.Decimal("0.1"))
        queue.put("set", 10)
        queue.increment("set")
    assert dict(sink.rows()) == {
        "big": 2**63 + 2**70 + 1,
        "money": decimal.Decimal("0.3"),
        "set": 11,
    }


@pytest.mark.parametrize("key", [1.0, None, True, [1], (1, None), "\ud800"], ids=repr)
def test_a_bad_key_changes_nothing(sink, key):
    with DeferredQueue(sink) as queue:
        for call in (queue.put, queue.try_add, queue.increment, queue.get_or_add):
            with pytest.raises(fanhub.Error):
                call(key, 1)
        assert len(queue) == 0


def test_a_bad_increment_or_use_after_close_changes_nothing(sink):
    with DeferredQueue(sink) as queue:
        queue.put("text", "a")
        for key, by in (("text", 1), ("new", "1")):
            with pytest.raises(TypeError):
                queue.increment(key, by)
    for call in (queue.put, queue.try_add, queue.increment, queue.get_or_add):
        with pytest.raises(fanhub.ClosedError):
            call("text", 1)
    for call in (queue.flush, queue.trigger, lambda: queue.try_remove(1)):
        with pytest.raises(fanhub.ClosedError):
            call()
    queue.close()
    assert sink.rows() == [("text", "a")]


def test_values_are_released(sink):
    class Value:
        pass

    values = [Value() for _ in range(4)]
    weak = [weakref.ref(value) for value in values]
    with DeferredQueue(len) as queue:
        queue.put(1, values.pop())
        queue.put(1, values.pop())
        queue.try_add(1, values.pop())
        queue.put(2, values.pop())
        queue.try_remove(2)
        queue.flush()
        until(lambda: not any(ref() for ref in weak))


@pytest.mark.parametrize("down", [False, True], ids=["poison", "outage"])
def test_values_are_released_after_a_close_that_fails(down):
    class Value:
        pass

    def finish(batch):
        if down or 0 in batch:
            raise OSError("refused")

    queue, weak = DeferredQueue(finish), []
    for key in range(10):
        queue.put(key, value := Value())
        weak.append(weakref.ref(value))
    del value
    # The log's records would hold the batch too, through their tracebacks.
    logging.disable()
    try:
        with contextlib.suppress(FlushError):
            queue.close(timeout=0.3)
            pytest.fail("it wrote everything")
        until(lambda: gc.collect() >= 0 and not any(ref() for ref in weak))
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("hook", ["finish", "async finish", "error", "on_retry"])
@pytest.mark.parametrize(
    "error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, BaseException]
)
def test_whatever_a_hook_raises_loses_no_row(sink, hook, error):
    raised = []

    def raise_once(*_):
        if not raised:
            raised.append(1)
            raise error

    def finish(batch):
        if hook.endswith("finish"):
            raise_once()
        elif 0 in batch and not raised:
            raise OSError("refused")
        sink(batch)

    async def coroutine(batch):
        finish(batch)

    options = {} if hook.endswith("finish") else {hook: raise_once}
    with DeferredQueue(coroutine if hook == "async finish" else finish, **options) as queue:
        for key in range(10):
            queue.put(key, key)
        with contextlib.suppress(FlushError):
            queue.flush()
    assert (sorted(sink.rows()), raised) == ([(key, key) for key in range(10)], [1])


@pytest.mark.parametrize("options", [{}, {"give_up_after": 0.2}], ids=["default", "short"])
def test_a_row_is_poison_only_after_give_up_after(sink, options):
    errors, retries = [], []
    hooks = {"error": lambda batch, _: errors.append(batch), "on_retry": retries.append}
    with DeferredQueue(sink, period=0.01, **hooks, **options) as queue:
        for key in range(4):
            queue.put(key, key or "bad")
        until(lambda: errors or (not options and len(retries) > 5))
        queue.put(0, "mended")
        until(lambda: (0, "mended") in sink.rows())
    assert errors == ([{0: "bad"}] if options else [])


def test_8_threads_increment_and_borrow_while_flushes_race_them():
    totals = collections.Counter()

    def finish(batch):
        totals.update(
            {key: len(value) if key[0] == "list" else value for key, value in batch.items()}
        )

    def work(queue):
        for number in range(3000):
            queue.increment(("sum", number % 5))
            with queue.borrow(("list", number % 3), lambda _: []) as marks:
                marks.append(1)
            queue.get_or_add(("list", 9), lambda _: []).append(1)
            queue.commit(("list", 9))

    with DeferredQueue(finish, period=0.001) as queue:
        threads = [threading.Thread(target=work, args=[queue]) for _ in range(8)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            queue.flush()
    expected = {("sum", n): 4800 for n in range(5)} | {("list", n): 8000 for n in range(3)}
    assert totals == expected | {("list", 9): 24_000}


def test_a_key_that_is_always_borrowed_is_still_written():
    counts = []
    with DeferredQueue(lambda batch: counts.append(len(batch["k"])), period=0.01) as queue:
        held, turns = queue.borrow("k", lambda _: []), 0
        marks = held.__enter__()
        while len(counts) < 5:
            following = queue.borrow("k", lambda _: [])
            next_marks = following.__enter__()
            marks.append(1)
            turns += 1
            held.__exit__(None, None, None)
            held, marks = following, next_marks
        held.__exit__(None, None, None)
    assert sum(counts) == turns


def test_a_forgotten_borrow_holds_only_its_key_and_close_writes_it(sink, caplog):
    with DeferredQueue(sink, wait_for_busy=0.1) as queue:
        queue.get_or_add("held", lambda key: [key]).append(1)
        queue.put("other", 1)
        with pytest.raises(FlushError) as raised:
            queue.flush()
        assert (raised.value.items, sink.rows()) == ({"held": ["held", 1]}, [("other", 1)])
        assert "'held' is still borrowed" in caplog.text
        queue.put("held", "newer")
        with pytest.raises(ValueError, match="not borrowed"):
            queue.commit("other")
    assert sink.rows()[1:] == [("held", ["held", 1]), ("held", "newer")]


def test_borrowing_again_after_a_removal_gets_a_queued_value(sink):
    with DeferredQueue(sink) as queue:
        queue.get_or_add("k", lambda _: [])
        queue.try_remove("k")
        queue.get_or_add("k", lambda _: []).append(1)
        queue.commit("k")
        queue.commit("k")
    assert sink.rows() == [("k", [1])]


def test_newer_values_arrive_while_the_sink_fails_twice(sink):
    def on_retry(_):
        queue.put("state", sink.calls)
        queue.increment("sum", 10)
        sink.down = sink.calls < 2

    sink.down = True
    with DeferredQueue(sink, on_retry=on_retry) as queue:
        queue.put("state", 0)
        queue.increment("sum")
        queue.flush()
    assert [value for key, value in sink.rows() if key == "state"] == [2]
    assert [value for key, value in sink.rows() if key == "sum"] == [1, 20]


def test_an_outage_of_many_periods_poisons_nothing(sink):
    errors = []
    sink.down = True
    with DeferredQueue(sink, period=0.01, error=lambda *report: errors.append(report)) as queue:
        count = 0
        while sink.calls < 60:
            queue.increment(count := count + 1)
            queue.increment(0)
            until(lambda calls=sink.calls: sink.calls > calls)
        sink.down = False
    totals = collections.Counter()
    for batch in sink.batches:
        totals.update(batch)
    assert (errors, totals) == ([], dict.fromkeys(range(count + 1), 1) | {0: count})


def test_a_row_that_is_rejected_for_good_goes_to_error(sink):
    errors = []
    with DeferredQueue(sink, error=lambda *report: errors.append(report)) as queue:
        for key in range(100):
            queue.put(key, "bad" if key in (0, 41) else key)
    assert sorted(sink.rows()) == [(key, key) for key in range(100) if key not in (0, 41)]
    assert sorted((*batch.items(), str(error)) for batch, error in errors) == [
        ((key, "bad"), "refused") for key in (0, 41)
    ]


@pytest.mark.parametrize("error", [None, lambda *_: 1 / 0], ids=["no error", "error raises"])
def test_unreported_poison_stays_queued_until_it_is_replaced(sink, caplog, error):
    with DeferredQueue(sink, error=error) as queue:
        for key in range(10):
            queue.put(key, "bad" if key == 3 else key)
        with pytest.raises(FlushError, match="refused") as raised:
            queue.flush(timeout=1000)
        assert (raised.value.items, len(queue), len(sink.rows())) == ({3: "bad"}, 1, 9)
        until(lambda: "the key 3 fails while others succeed" in caplog.text)
        queue.put(3, "mended")
    assert sink.rows()[-1] == (3, "mended")


def test_keys_that_change_all_the_time_get_past_a_bad_one(sink):
    queue = DeferredQueue(sink, period=0.005)

    def all_written():
        for key in range(50):
            queue.put(key, "bad" if key == 7 else key)
        return len(dict(sink.rows())) == 49

    until(all_written)
    until(lambda: queue.try_remove(7))
    queue.close()


def test_close_ends_on_time_when_finish_hangs_and_hands_back_everything():
    started, release = threading.Event(), threading.Event()
    queue = DeferredQueue(lambda _: started.set() or release.wait())
    queue.increment("sum", 5)
    queue.put("state", "old")
    queue.trigger()
    assert started.wait(PATIENCE)
    queue.increment("sum", 3)
    queue.put("state", "new")
    with pytest.raises(FlushError) as raised:
        queue.close(timeout=0.1)
    release.set()
    assert raised.value.items == {"sum": 8, "state": "new"}
    assert raised.value.rows == [("sum", 5), ("sum", 3), ("state", "old"), ("state", "new")]


def test_finish_may_call_the_queue(sink):
    def finish(batch):
        sink(batch)
        if "first" in batch:
            queue.put("second", len(queue))
            queue.flush()
            queue.close()

    queue = DeferredQueue(finish, max_entities=1)
    queue.put("first", 0)
    queue.close()
    assert sink.rows() == [("first", 0), ("second", 1)]


def test_a_full_queue_flushes_and_at_last_refuses(sink, monkeypatch):
    overflows = []
    with DeferredQueue(sink, max_entities=10, overflow=overflows.append) as queue:
        for key in range(30):
            queue.put(key, key)
        assert overflows == [10, 10]
        monkeypatch.setattr("fanhub._queue.deferred._FULL_SECONDS", 0.1)
        sink.down = True
        with pytest.raises(fanhub.QueueFull):
            queue.put("new", 1)
        queue.put(29, "known keys do not wait")
        sink.down = False
    assert dict(sink.rows()) == {key: key for key in range(29)} | {29: "known keys do not wait"}


def test_what_overflow_raises_refuses_that_value_alone(sink):
    with DeferredQueue(sink, max_entities=1, overflow=lambda count: 1 / 0) as queue:
        queue.put(1, "kept")
        with pytest.raises(ZeroDivisionError):
            queue.put(2, "refused")
    assert sink.rows() == [(1, "kept")]


def test_a_coroutine_runs_on_its_loop_and_blocking_there_raises():
    written = []

    async def finish(batch):
        await asyncio.sleep(0)
        written.append((batch, asyncio.get_running_loop()))

    async def main():
        async with DeferredQueue(finish, max_entities=1) as queue:
            queue.put(1, "a")
            for call in (queue.flush, queue.close, lambda: queue.put(2, "b")):
                with pytest.raises(fanhub.DeadlockError):
                    call()
            await queue.put_async(2, "b")
            assert await queue.try_add_async(3, "c")
            await queue.increment_async(4)
            async with queue.borrow_async(5, lambda _: []) as marks:
                marks.append(1)
            await queue.get_or_add_async(6, str)
            queue.commit(6)
            await queue.flush_async()
            rows = {1: "a", 2: "b", 3: "c", 4: 1, 5: [1], 6: "6"}.items()
            assert written == [({key: value}, asyncio.get_running_loop()) for key, value in rows]

    asyncio.run(main())


def test_a_function_that_returns_a_coroutine_and_leaves_a_task_behind(sink):
    async def main():
        go, tasks = asyncio.Event(), []

        async def later():
            await go.wait()
            queue.put(2, "b")
            await queue.flush_async()
            assert sink.rows() == [(1, "a"), (2, "b")]

        async def save(batch):
            sink(batch)
            if not tasks:
                tasks.append(asyncio.create_task(later()))

        async with DeferredQueue(lambda batch: save(batch)) as queue:
            queue.put(1, "a")
            with pytest.raises(fanhub.DeadlockError):
                queue.flush()
            await queue.flush_async()
            go.set()
            await tasks[0]

    asyncio.run(main())


def test_a_span_for_each_batch_and_a_line_for_a_large_cycle(sink, caplog):
    caplog.set_level(logging.INFO, "fanhub")
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    options = {"name": "orders", "batch_size": 2, "trace_count": 3}
    with DeferredQueue(sink, tracer=provider.get_tracer("test"), **options) as queue:
        for key in range(3):
            queue.put(key, key)
        queue.flush()
        until(lambda: "orders wrote 3 items" in caplog.text)
    found = [
        (span.name, span.attributes["fanhub.batch.size"]) for span in spans.get_finished_spans()
    ]
    assert found == [("orders", 2), ("orders", 1)]


def test_an_unreferenced_subclass_writes_what_is_left(sink):
    class Orders(DeferredQueue):
        def process(self, batch):
            sink(batch)

    Orders().put(1, "a")
    until(lambda: sink.rows() == [(1, "a")])


@pytest.mark.unsanitized
def test_exit_writes_every_row_and_a_fork_writes_none_twice():
    script = """
        import asyncio, os, sys, threading, warnings, fanhub
        warnings.simplefilter("ignore", DeprecationWarning)
        async def finish(batch):
            print(sum(batch.values()), flush=True)
        last = fanhub.DeferredQueue(finish, period=60)
        assert threading.active_count() == 1
        middle = fanhub.DeferredQueue(lambda batch: last.increment(0, batch[0]), period=60)
        first = fanhub.DeferredQueue(lambda batch: middle.increment(0, len(batch)), period=60)
        for key in range(12_000):
            first.put(key, 1)
        if os.fork() == 0:
            try:
                first.put(1, 1)
            except fanhub.ForkError:
                last.put(1, 7)
            sys.exit()
        os.wait()
    """
    assert run_script(script).split() == ["7", "12000"]


def test_a_queue_is_collected_while_another_thread_starts_something():
    written = []
    queue = fanhub.DeferredQueue(written.append)
    queue.put("key", 1)
    held = [queue]
    del queue
    # A start holds this lock while a new thread, which may run the collector, reports in.
    with lifecycle.lock:
        collector = threading.Thread(target=held.clear)
        collector.start()
        collector.join(PATIENCE)
        assert written == [{"key": 1}]
