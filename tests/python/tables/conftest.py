import fanhub
import pytest
from support import PATIENCE
from support.tables import ABSENT


@pytest.fixture(params=["history", "subscription"])
def tabulate(request, redis, connect):
    """Makes a table of entries, by each of the ways that records reach one."""

    def tabulate(entries, **options):
        with redis.client.pipeline() as pipe:
            pipe.delete("DeviceData")
            for entry in entries:
                present = {name: value for name, value in entry.items() if value is not ABSENT}
                as_it_is = "body" in entry or "topic_field" in options
                pipe.xadd("DeviceData", present if as_it_is else {"DeviceId": 7} | present)
            pipe.execute()
        hub = connect(**options)
        if request.param == "history":
            return hub.history()
        return hub.subscribe(fanhub.ALL, since="0").table(PATIENCE)

    return tabulate
