"""The core's routes, with what answers for them in Python."""

import contextlib

from fanhub import _core
from fanhub._errors import ClosedError
from fanhub._runtime.hub_engine import HubEngine
from fanhub._runtime.waiting import Steps, result_of
from fanhub._server.authorizer import Authorizer
from fanhub._server.config import ServerConfig, static_files
from fanhub._server.queries import Queries


class Routes:
    """Requests reach them from a listening socket, or from an ASGI app."""

    def __init__(
        self,
        engine: HubEngine,
        kept: set[object],
        config: ServerConfig,
        *,
        on_loopback: bool = False,
        shared_metrics: _core.SharedMetrics | None = None,
        worker: int = 0,
    ) -> None:
        """The hub's `kept` holds them, so they work on if their handle is dropped."""
        self.engine = engine
        self.core = _core.Server(engine.core)
        self.authorizer = (
            None if config.authorize is None else Authorizer(engine, self.core, config.authorize)
        )
        self._queries = Queries(engine, self.core)
        self._kept = kept
        kept.add(self)
        self.core.configure(
            files=static_files(),
            is_public=config.guarded,
            on_loopback=on_loopback,
            auth_requests=self.authorizer.auth_requests if self.authorizer else None,
            query_requests=self._queries.requests,
            certificate=config.certificate,
            compress=config.compress,
            max_connections=config.max_connections,
            limits=config.limits,
            shared_metrics=shared_metrics,
            worker=worker,
        )

    def close(self) -> Steps[None]:
        self._kept.discard(self)
        if not self.engine.inherited:
            self._queries.close()
            with contextlib.suppress(ClosedError):
                yield from result_of(self.core.close())
