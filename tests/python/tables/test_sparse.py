"""Records with ever new field names."""

import json

import fanhub
import pytest

ROWS = 30_000
FILL = """for i = 1, ARGV[1] do
  redis.call('XADD', KEYS[1], '*', 'DeviceId', i, 'Name', 'n', 'sensor_' .. (i % 1900), i)
end"""


@pytest.fixture(autouse=True)
def sparse(redis):
    redis.client.eval(FILL, 1, "DeviceData", ROWS)


@pytest.mark.needs_redis
def test_a_window_keeps_the_newest_rows_that_fit(hub):
    with pytest.warns(fanhub.TableWarning, match="1902 different fields"):
        table = hub.subscribe(fanhub.ALL, since="0").window("1h")
    assert table.nbytes < 256 << 20
    assert table["DeviceId"].to_pylist()[-10_000:] == list(range(ROWS - 9999, ROWS + 1))


@pytest.mark.needs_redis
def test_topics_keeps_every_row_and_every_value(hub):
    with pytest.warns(fanhub.TableWarning, match="more_fields"):
        table = hub.topics()
    assert (len(table), table.nbytes < 256 << 20) == (ROWS, True)
    for row in table.slice(0, 1900).to_pylist():
        fields = row | json.loads(row["more_fields"] or "{}")
        assert str(fields[f"sensor_{row['DeviceId'] % 1900}"]) == row["topic"]


WIDE = {f"f{number}": number for number in range(1900)} | {"DeviceId": "wide"}


@pytest.mark.needs_redis
def test_one_wide_record_does_not_give_every_row_of_topics_its_columns(redis, connect):
    redis.add(WIDE, "Other")
    redis.client.eval(FILL.replace("% 1900", "% 1"), 1, "Other", ROWS)
    with pytest.warns(fanhub.TableWarning, match="more_fields"):
        table = connect(stream="Other").topics(by="f1899")
    assert table.nbytes < 100 << 20
    assert {"Name", "sensor_0", "f1899"} <= set(table.column_names)


@pytest.mark.needs_redis
def test_a_wide_record_that_has_left_a_window_costs_it_no_rows(memory):
    events = memory.subscribe(fanhub.ALL)
    memory.publish_many([WIDE])
    assert events.window("1h").num_columns > 1900
    memory.publish_many({"DeviceId": 7, "Value": number} for number in range(ROWS))
    with pytest.warns(fanhub.TableWarning, match="max_rows"):
        assert events.window("1h", max_rows=ROWS)["Value"].to_pylist() == list(range(ROWS))
