"""`topics` on long streams and with misspelt fields. test_history.py has its table's shape."""

import asyncio

import fanhub
import pytest


@pytest.mark.needs_redis
def test_a_device_that_went_silent_long_ago_is_there(redis, hub):
    redis.write(1, device="silent")
    fill = "for i = 1, 120000 do redis.call('XADD', KEYS[1], '*', 'DeviceId', 7, 'Id', i) end"
    redis.client.eval(fill, 1, "DeviceData")
    for table in (hub.topics(), asyncio.run(hub.topics_async())):
        assert table.select(["topic", "count", "Id"]).to_pydict() == {
            "topic": ["7", "silent"],
            "count": [120_000, 1],
            "Id": [120_000, 0],
        }
    assert hub.topics(entries=1000)["count"].to_pylist() == [1000]


def test_a_misspelt_by_lists_the_fields(hub, recwarn):
    assert len(hub.topics(by="Snesor")) == 0
    assert "Snesor" not in str(recwarn.pop(fanhub.TableWarning).message)
    hub.publish_many([{"DeviceId": 7, "Sensor": "t"}, {"DeviceId": 7, "Value": 1}])
    assert [len(hub.topics(**by)) for by in ({}, {"by": None}, {"by": "sensor"})] == [1, 1, 2]
    assert recwarn.list == []
    with pytest.warns(fanhub.TableWarning, match='"Snesor" .* are "DeviceId", "Sensor", "Value"$'):
        hub.topics(by="Snesor")


def test_the_list_of_fields_is_bounded(hub):
    hub.publish_many({"DeviceId": 7, f"field{number}": 1} for number in range(1000))
    with pytest.warns(fanhub.TableWarning, match="fields include") as caught:
        hub.topics(by="other")
    assert len(str(caught[0].message)) < 1000


def test_progress_can_be_asked_for(redis, hub, capsys):
    redis.write(5)
    hub.topics()
    assert capsys.readouterr().err == ""
    hub.topics(progress=True)
    assert "topics:" in capsys.readouterr().err
