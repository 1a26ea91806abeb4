"""`batch="table"`."""

import asyncio

import fanhub
import pytest
from support import PATIENCE, until


def test_handlers_and_iterators_get_what_history_gives(hub):
    hub.publish_many({"DeviceId": n % 3, "Value": n / 2, "Pos": {"x": n}} for n in range(20))
    expected, got = hub.history().to_pylist(), {"def": [], "async def": [], "for": []}

    async def on_table(table):
        await asyncio.sleep(0)
        got["async def"].extend(table.to_pylist())

    options = {"since": "0", "batch": "table"}
    hub.subscribe(fanhub.ALL, lambda table: got["def"].extend(table.to_pylist()), **options)
    hub.on(fanhub.ALL, **options)(on_table)
    for table in hub.subscribe(fanhub.ALL, **options):
        got["for"] += table.to_pylist()
        if len(got["for"]) == 20:
            break
    until(lambda: list(got.values()) == [expected] * 3)
    assert hub.subscribe(0, **options).get(PATIENCE)["Value"][0].as_py() == 0


@pytest.mark.needs_redis
def test_a_bad_row_becomes_a_dead_letter_and_changes_no_later_table(redis, hub):
    scores = []

    def score(table):
        assert table["x"].type == "int64"
        scores.extend(table["x"].to_pylist())

    hub.publish_many({"DeviceId": 7, "x": x} for x in (1, "oops", "worse", 2))
    worker = hub.consume(
        score, group="g", since="0", batch="table", max_attempts=2, give_up_after=0
    )
    until(lambda: hub.publish(7, {"x": 3}) and worker.stats()["dead"] == 2)
    assert set(scores) == {1, 2, 3}


def test_another_word_is_refused(memory):
    with pytest.raises(ValueError, match='or "table"'):
        memory.subscribe(7, batch="tables")
