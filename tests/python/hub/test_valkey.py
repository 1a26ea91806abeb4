"""Valkey 9.1 never runs a command that arrives in two pieces behind a blocking read."""

import os

import fanhub
import pytest
from support import ids, take, until

pytestmark = pytest.mark.valkey


@pytest.fixture
def redis(start_redis):
    return start_redis(program=os.environ["FANHUB_TEST_VALKEY"])


@pytest.mark.parametrize(("streams", "key_size"), [(200, 10), (30, 500), (1, 9000)])
def test_long_requests_behind_a_watch_are_answered(redis, connect, streams, key_size):
    keys = [str(number).rjust(key_size, "s") for number in range(streams)]
    hub = connect(stream=keys)
    events, consumed = hub.subscribe(fanhub.ALL), []
    hub.consume(consumed.append, group="g")
    for number in range(3):
        for key in keys:
            redis.add({"DeviceId": 1, "Id": number}, key)
        assert ids(take(events, streams)) == [number] * streams
    until(lambda: len(consumed) == 3 * streams)
    assert hub.stats()["outages"] == 0
