"""The life cycle that everything with a `close` shares."""

import sys
from typing import Self

from fanhub._runtime.waiting import Steps, run, run_async


class Closing:
    def _close(self, *, blocking: bool) -> Steps[None]:
        raise NotImplementedError

    def _conclude(self, *, clean: bool) -> None:
        """Called before closing, with whether no exception is in flight. The first call stands."""

    def close(self) -> None:
        """Closes this. Closing again does nothing."""
        self._conclude(clean=sys.exception() is None)
        run(self._close(blocking=True))

    async def close_async(self) -> None:
        """As `close`, without blocking the event loop."""
        self._conclude(clean=sys.exception() is None)
        await run_async(self._close(blocking=False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, *_: object) -> None:
        self._conclude(clean=kind is None)
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object = None, *_: object) -> None:
        self._conclude(clean=kind is None)
        await self.close_async()
