"""What a chart is given to draw. test_jupyterlab.py has it drawn."""

import asyncio
import math
import time

import fanhub
import pandas as pd
import pytest
from support import PATIENCE, until

START = 1_700_000_000_000


def lines(chart):
    """None stands for a break."""
    return {
        trace.name: [None if math.isnan(value) else value for value in trace.y]
        for trace in chart.figure().data
    }


def reading(ms, value, device=7, name="t"):
    return {"DeviceId": device, "Name": name, "Value": value, "Timestamp": START + ms}


def test_a_line_for_each_device_and_name_from_history_on(hub):
    pairs = [(10, "t"), (2, "t"), (2, "<b>h</b>"), (3, "t")]
    hub.publish_many(reading(0, n, *pair) for n, pair in enumerate(pairs))
    chart = hub.live([2, 10], fps=50)
    hub.publish_many(reading(1000, 10 + n, *pair) for n, pair in enumerate(pairs))
    expected = {"2 &lt;b&gt;h&lt;/b&gt;": [2, 12], "2 t": [1, 11], "10 t": [0, 10]}
    until(lambda: lines(chart) == expected)
    assert list(lines(chart)) == list(expected)
    assert chart.figure().data[0].x[1] == pd.Timestamp(START + 1000, unit="ms")
    chart.close()
    assert (chart.closed, hub.has_subscribers(2), chart.widget.note) == (True, False, "Stopped.")
    assert lines(chart) == expected


def test_which_values_are_drawn(memory):
    charts = [memory.live(7, fps=50, values=values) for values in (None, "b", ["a", "on"])]
    for n in (1, 2):
        record = {
            "Id": n,
            "a": n,
            "b": -n,
            "on": n == 1,
            "text": "x",
            "Timestamp": START + 1000 * n,
        }
        memory.publish(7, record)
    until(lambda: lines(charts[0]) == {"7 a": [1, 2], "7 b": [-1, -2], "7 on": [1, 0]})
    until(lambda: lines(charts[1]) == {"7": [-1, -2]})
    until(lambda: lines(charts[2]) == {"7 a": [1, 2], "7 on": [1, 0]})


def test_dense_data_is_thinned_and_keeps_its_spikes(hub):
    values = [math.sin(n / 500) for n in range(40_000)]
    values[12_345], values[12_346], values[-1] = 99, -77, 5
    frame = pd.DataFrame({"Value": values, "Timestamp": range(START, START + 40_000)})
    hub.replay(frame, speed=None, topic=7).wait(PATIENCE)
    chart = hub.live(7, "40s", fps=50)
    drawn = until(lambda: 5 in (line := lines(chart).get("7", [])) and line)
    assert (max(drawn), min(drawn), None in drawn) == (99, -77, False)
    assert 500 < len(drawn) <= 2100
    chart.widget.zooms = {"view": [START + 12_000.0, START + 13_000.0]}
    points = memoryview(until(lambda: chart.widget.frame["zoomed"])["view"]["points"]).cast("d")
    assert len(points) < 2 * 200
    assert {99, -77} <= set(points)
    assert len(lines(chart)["7"]) > 500


def test_pauses_and_values_that_are_no_numbers_break_a_line(memory):
    chart = memory.live(7, fps=50)
    seconds = [*range(6), 60, *range(120, 128)]
    memory.publish_many(reading(1000 * s, "nan" if s == 124 else s) for s in seconds)
    # A value that stands alone is drawn as a dot.
    expected = [*range(6), None, 60, None, 120, 121, 122, 123, None, 125, 126, 127]
    until(lambda: lines(chart) == {"7 t": expected})


@pytest.mark.needs_redis
def test_a_gap_is_shown(redis, hub):
    chart = hub.live(7, fps=50)
    hub.publish_many([reading(0, 0), reading(1000, 1)])
    until(lambda: lines(chart) == {"7 t": [0, 1]})
    with redis.client.pipeline() as pipe:
        for n in (2, 3, 4):
            pipe.xadd("DeviceData", reading(1000 * n, n))
        pipe.xtrim("DeviceData", 2, approximate=False).execute()
    until(lambda: lines(chart) == {"7 t": [0, 1, None, 3, 4]})
    until(lambda: "trimmed before they were read" in chart.widget.note)
    assert chart.widget.frame["gaps"] == [START + 3000]


def test_it_keeps_only_its_span(memory):
    chart = memory.live(7, "10s", fps=50)
    memory.publish_many(reading(1000 * s, s) for s in range(0, 30, 3))
    until(lambda: lines(chart) == {"7 t": [18, 21, 24, 27]})
    brief = memory.live(7, 0.5, time=None, fps=50)
    until(lambda: memory.publish(7, {"Value": 1}) or lines(brief))
    until(lambda: not lines(brief))


@pytest.mark.needs_redis
def test_silence_a_trim_and_an_outage_are_each_said(redis, connect):
    redis.add({"DeviceId": 7, "Value": 1}, id=f"{int(time.time() - 250)}000-0")
    chart = connect().live(7, fps=50)
    assert chart.widget.note == "No record for 4 minutes."
    assert (lines(chart), chart.figure().data[0].marker.size) == ({"7": [1]}, (5,))
    redis.write(5, device=8, then=("XTRIM", "DeviceData", "MAXLEN", 1))
    until(lambda: "may be missing since the last one" in chart.widget.note)
    redis.stop()
    until(lambda: "Redis cannot be read" in chart.widget.note)


def test_it_says_why_it_shows_nothing_or_not_all(memory):
    chart = memory.live(fps=50)
    named = memory.live(values="Value", fps=50)
    assert chart.widget.note == "No record in the last 5 minutes."
    memory.publish(7, {"Value": "off"})
    until(lambda: "no numbers" in chart.widget.note and "draw in 'Value'" in named.widget.note)
    memory.publish_many(reading(0, 1, device) for device in range(150))
    until(lambda: "Only 100 lines" in chart.widget.note)
    assert len(chart.widget.frame["lines"]) == 100


def test_it_redraws_at_a_capped_rate(memory):
    chart, frames = memory.live(7, fps=10), []
    start = time.monotonic()
    chart.widget.observe(frames.append, "frame")
    count = iter(range(10**9))
    until(lambda: memory.publish(7, reading(next(count), next(count))) or len(frames) >= 4)
    assert len(frames) <= 2 + 10 * (time.monotonic() - start)


@pytest.mark.parametrize(
    "options", [{"span": "soon"}, {"fps": 0}, {"values": [1]}, {"by": 1}, {"layout": {"nope": 1}}]
)
def test_bad_options(memory, options):
    with pytest.raises(fanhub.Error, match=min(options)):
        memory.live(7, **options)
    assert not memory.has_subscribers(7)


def test_it_stops_with_its_hub(memory):
    chart = asyncio.run(memory.live_async(7, layout={"height": 200, "title": "Plant"}))
    assert chart.widget.plot_layout["title"] == {"text": "Plant"}
    memory.close()
    until(lambda: chart.closed)


@pytest.mark.parametrize(
    "option", [{"by": "Nmae"}, {"values": ["Value", "Nmae"]}, {"time": "Nmae"}]
)
def test_a_misspelt_field_warns_the_caller(hub, option):
    hub.publish_many(reading(0, n) for n in range(3))
    expected = f'{min(option)}="Nmae" .* are "DeviceId", "Name", "Timestamp", "Value"$'
    with pytest.warns(fanhub.TableWarning, match=expected) as caught:
        chart = hub.live(7, fps=50, **option)
    assert [warning.filename for warning in caught] == [__file__]
    until(lambda: "Nmae" in chart.widget.note and lines(chart))


def test_a_misspelt_field_warns_when_records_come_later(memory, recwarn):
    chart = memory.live(7, by="Nmae", fps=50)
    memory.publish(7, reading(0, 1))
    until(lambda: recwarn.list)
    assert 'by="Nmae"' in str(recwarn.pop(fanhub.TableWarning).message)
    memory.publish(7, {"nmae": "x", "Value": 1})
    until(lambda: "Nmae" not in chart.widget.note)


def test_defaults_and_fields_that_only_some_records_have_do_not_warn(hub, recwarn):
    hub.publish_many([{"DeviceId": 7, "a": 1}, {"DeviceId": 7, "b": 2}, {"DeviceId": 7, "a": 1}])
    for values in (None, "B"):
        chart = hub.live(7, values=values, fps=50)
        until(lambda chart=chart: lines(chart))
        assert "no field" not in chart.widget.note
    assert recwarn.list == []
