"""The Hub: fanhub's front door. Each module here holds one side of it."""

from typing import Any

from fanhub._hub.groups import Groups
from fanhub._hub.publishing import Publishing
from fanhub._hub.serving import Serving
from fanhub._hub.tables import Tables


class Hub(Serving, Publishing, Groups, Tables):
    """Reads Redis streams once, and delivers each record by topic.

    Making a hub opens nothing, so a module may do it before a server forks. `start`, `with`,
    `async with`, `lifespan` or any other use starts it. It closes when it is no longer referenced.

    Args:
        url: redis://[user:password@]host:port/db, unix:///path, a NewLife connection string, or
            memory:// for no Redis.
        stream: The stream's key, or a list of keys.
        topic_field: The field that holds the topic, or a dotted path into JSON. With None the
            topic is the stream's key.
        payload_field: The field that holds the record as JSON, if entries have other fields too.
        types: The types of fields: int, float, bool or str.
        group: A consumer group in which to keep each reader's place across restarts.
        abandon_after: A place in `group` expires when it has had no reader for this many seconds.
        retain: Keeps the last record of each topic (True), or of each value of the named field
            within a topic, for `snapshot=True`.
        maxlen: Publishing trims the hub's own streams to about this many entries.
        origins: Origins of other sites whose pages may connect.
        hosts: Host names, other than loopback, by which a loopback server may be reached.
        max_replay: A socket that is more entries behind than this gets a gap.
        max_buffer: Bytes that may wait for one subscriber before it is fed from Redis instead.
        max_buffered: Bytes that may wait for all subscribers together.
        max_retained: Bytes that `retain` may keep.
        ping_interval: Seconds between pings. A socket that is silent for two of them is closed.
    """


def connect(url: str, **options: Any) -> Hub:
    """Makes a Hub with these options, and starts it."""
    return Hub(url, **options).start()


async def connect_async(url: str, **options: Any) -> Hub:
    """As `connect`, without blocking the event loop."""
    return await Hub(url, **options).start_async()
