"""What is particular to `memory://`. The tests of subscriptions and tables run on it too."""

import fanhub
import pytest
from support import PATIENCE, ids, run_script, take, until


def test_a_handler_does_not_get_what_it_publishes_to_another_stream(connect):
    hub, alerts = connect("memory://plant"), connect("memory://plant", stream="Alerts")
    raised, calls = alerts.subscribe(7), []
    hub.subscribe(7, lambda event: calls.append(hub.publish(7, {"Id": 2}, stream="Alerts")))
    hub.publish(7, {"Id": 1})
    alert = raised.get(PATIENCE)
    hub.close()
    assert (alert["Id"], alert.stream, [alert.id]) == (2, "Alerts", calls)
    assert [report.stream for report in fanhub.inspect("memory://plant")] == [
        "Alerts",
        "DeviceData",
    ]


def test_without_a_name_the_streams_are_a_hubs_own(memory, connect):
    memory.publish(7, {"Id": 1})
    with pytest.warns(fanhub.TableWarning, match="does not exist in memory://"):
        assert len(connect("memory://").history()) == 0


def test_named_streams_end_with_their_last_open_hub(connect):
    first, second = connect("memory://plant"), connect("memory://plant")
    first.publish(7, {"Id": 1})
    first.close()
    assert len(second.history()) == 1
    second.close()
    assert len(fanhub.inspect("memory://plant")) == 0


def test_a_publish_has_arrived_when_it_returns(memory):
    events = memory.subscribe(7)
    for number in range(200):
        entry = memory.publish(7, {"Id": number})
        assert events.get(0).id == entry
        with memory.subscribe(7) as later, pytest.raises(TimeoutError):
            later.get(0)


def test_maxlen_trims_nothing_that_a_live_subscriber_has_yet_to_get(connect):
    hub = connect("memory://", maxlen=5)
    events = hub.subscribe(7)
    position = events.position
    hub.publish_many({"DeviceId": 7, "Id": number} for number in range(1000))
    assert ids(take(events, 1000)) == list(range(1000))
    until(lambda: len(hub.history()) == 5)
    late = hub.subscribe(7, since=position)
    with pytest.raises(fanhub.Gap, match="trimmed"):
        late.get(PATIENCE)
    assert ids(take(late, 5)) == list(range(995, 1000))


@pytest.mark.unsanitized
def test_the_oldest_entries_of_any_stream_go_at_256_mib():
    source = """
        import re, fanhub
        hub = fanhub.connect("memory://", stream=["old", "new"])
        hub.publish(7, {"Id": -1}, "old")
        for number in range(1000):
            hub.publish(7, {"Id": number, "Value": "v" * 2**20}, "new")
        with hub.subscribe(7, since="0") as events:
            peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
            print(events.get(20)["Id"], int(peak) >> 10)
    """
    first, peak_mib = map(int, run_script(source).split())
    assert first == 1000 - 255
    assert peak_mib < 400


def test_groups_say_that_they_need_redis(connect, caplog):
    hub = connect("memory://", group="g")
    until(lambda: "a group needs Redis" in caplog.text)
    with pytest.raises(fanhub.InvalidValueError, match="need Redis"):
        hub.consume(print, group="other")
