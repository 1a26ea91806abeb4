"""A hub's workers and pipes."""

from collections.abc import Callable, Iterable
from typing import Any

from fanhub._groups import workers
from fanhub._groups.workers import GroupOptions, Worker
from fanhub._hub.base import HubBase
from fanhub._options.subscription import Since
from fanhub._queue.deferred import DeferredQueue
from fanhub._runtime.waiting import run, run_async


class Groups(HubBase):
    def consume(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        give_up_after: float = 300.0,
        batch: bool | int = False,
    ) -> Worker:
        """Shares the whole stream among the group's members. Each entry is handled at least once.

        An entry is acknowledged after the handler returns, and retried if it raises.

        Args:
            handler: Called with each event, `def` or `async def`; with `batch`, with lists.
            since: Where a new group starts, as for `subscribe`. The default is the end.
            claim_after: Seconds after which others take over what a dead member held.
            max_attempts: An entry that fails this often while others succeed, or ends its process
                this often, is moved to the stream `<stream>:dead:<group>`.
            give_up_after: Seconds for which it must also have failed while others succeed.
        """
        options = GroupOptions(group, since, claim_after, max_attempts)
        return run(workers.consume(self, self._life, options, handler, give_up_after, batch))

    async def consume_async(
        self,
        handler: Callable[[Any], object],
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
        max_attempts: int = 10,
        give_up_after: float = 300.0,
        batch: bool | int = False,
    ) -> Worker:
        """As `consume`, without blocking the event loop."""
        options = GroupOptions(group, since, claim_after, max_attempts)
        return await run_async(
            workers.consume(self, self._life, options, handler, give_up_after, batch)
        )

    def pipe(
        self,
        queue: DeferredQueue,
        key: str | Iterable[str] | None = None,
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """Puts each entry into the queue, natively, and acknowledges it once it is written.

        Batches are `{tuple of the key's fields: Event}`; for a single str, the field's value is
        the key. The default is the hub's `topic_field` and "Name". So that an old value never
        follows a newer one, one of the group's members works at a time. Another takes over
        `claim_after` seconds after it dies.
        """
        return run(
            workers.pipe(self, self._life, GroupOptions(group, since, claim_after), queue, key)
        )

    async def pipe_async(
        self,
        queue: DeferredQueue,
        key: str | Iterable[str] | None = None,
        *,
        group: str,
        since: Since = None,
        claim_after: float = 60.0,
    ) -> Worker:
        """As `pipe`, without blocking the event loop."""
        options = GroupOptions(group, since, claim_after)
        return await run_async(workers.pipe(self, self._life, options, queue, key))
