import fanhub
import pytest
from support import PATIENCE
from support.tables import ABSENT


@pytest.fixture(params=["history", "subscription"])
def tabulate(request, redis, connect):
    """Makes a table of entries, by each of the ways that records reach one."""

    def tabulate(entries, **options):
        def fields_of(entry):
            present = {name: value for name, value in entry.items() if value is not ABSENT}
            as_it_is = "body" in entry or "topic_field" in options
            return present if as_it_is else {"DeviceId": 7} | present

        redis.replace(map(fields_of, entries))
        hub = connect(**options)
        if request.param == "history":
            return hub.history()
        return hub.subscribe(fanhub.ALL, since="0").table(PATIENCE)

    return tabulate
