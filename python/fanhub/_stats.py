"""What each `stats()` returns."""

from typing import TypedDict


class HubStats(TypedDict):
    """From `Hub.stats`."""

    connected: bool
    """Whether the hub can read all that it should."""
    error: str | None
    """Why it cannot. It also tells of a worker that is stuck, and of a stream whose every entry has
    been rejected."""
    outages: int
    """How often Redis could not be read."""
    streams: int
    """Streams that the hub reads."""
    entries: int
    """Entries that the live reader has read."""
    unwatched: int
    """Records that had no subscriber."""
    rejected: int
    """Entries that could not be decoded."""
    invalid: int
    """Records that did not validate against a `model`, once for each reader."""
    handler_errors: int
    """Exceptions from subscriptions' handlers."""
    lag_ms: int
    """How far the live reader is from the stream's end, by entry ids."""
    topics: int
    """Topics, prefixes and patterns that have subscribers."""
    subscribers: int
    """Subscribers of every kind. A `/ws` socket is one for each separately fed part of its
    topics."""
    sockets: int
    """Those of them that serve a connection."""
    catching_up: int
    """Those of them that are behind."""
    connections: int
    """Open WebSockets and event streams."""
    refused: int
    """Requests that a server or a mount has refused, by a guard, `authorize` or a limit."""
    gaps: int
    """Gaps reported, one for each subscriber told."""
    buffered_bytes: int
    """What counts against `max_buffered`."""
    retained: int
    """Records in the `retain` cache."""
    evicted: int
    """Records that had to leave that cache."""
    warming: bool
    """Whether that cache is still being loaded."""


class WorkerStats(TypedDict):
    """From `Worker.stats`."""

    active: int
    """Streams that it reads. It is 0 while a pipe stands by."""
    pending: int
    """Entries that it has read and not yet acknowledged."""
    acknowledged: int
    """Entries that are done."""
    claimed: int
    """Entries that it has taken over from other members."""
    dead: int
    """Entries that it has moved to the dead letters."""
    gaps: int
    """How often entries were gone before they were done."""
    leases_lost: int
    """How often a pipe has lost its lease. It is 0 for `consume`."""
    error: str | None
    """Why it is stuck."""


class QueueStats(TypedDict):
    """From `DeferredQueue.stats`."""

    count: int
    """Keys that are queued."""
    speed: int
    """Items a second, in the last batch."""
    times: int
    """Batches that have been written."""
    written: int
    """Items that have been written."""
    failures: int
    """Calls that have failed."""
    poisoned: int
    """Rows that have left the queue as poison."""


class ArchiverStats(TypedDict):
    """From `Archiver.stats`."""

    active: bool
    """It is False while the archiver stands by, and once it is closed."""
    entries: int
    """Entries that it has written."""
    gaps: int
    """Gaps that it has written."""
    unwritten: int
    """Entries that it has only read."""
    error: str | None
    """Why it is stuck."""


class BusStats(TypedDict):
    """From `Bus.stats`."""

    connected: bool
    """Whether there is a link to ZooKeeper."""
    session_id: int
    """It is 0 between sessions."""
    outages: int
    """Links that were lost."""
    sessions: int
    """Sessions that were begun."""
    flagging: bool
    """Whether there is a Redis, and it is not known to be failing."""
    listeners: int
    """Requests that wait now."""
    replies: int
    """Requests that got their reply."""
    timeouts: int
    """Requests that timed out."""
    cancelled: int
    """Requests that were cancelled."""
    failed: int
    """Requests that ended with an error."""
    published: int
    """Publishes that returned True."""
    unclaimed: int
    """Publishes that returned False."""
    unknown: int
    """Publishes that raised UnknownOutcomeError."""
    discarded: int
    """Replies whose listener had left."""
    handler_errors: int
    """Callbacks that raised."""
