"""The life cycle that everything with a `close` shares."""

from typing import Self

from fanhub._waiting import Steps, run, run_async


class Closing:
    def _close(self, *, blocking: bool) -> Steps[None]:
        raise NotImplementedError

    def close(self) -> None:
        """Closes this. Closing again does nothing."""
        run(self._close(blocking=True))

    async def close_async(self) -> None:
        """As `close`, without blocking the event loop."""
        await run_async(self._close(blocking=False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()
