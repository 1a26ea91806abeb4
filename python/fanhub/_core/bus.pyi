from typing import Any

from fanhub._core import Log, Outcome
from fanhub._core.redis import Address

class Settings:
    name: str
    root: str
    def __init__(
        self,
        *,
        hosts: list[str],
        name: str,
        root: str,
        digest: bytes | None,
        acl: list[tuple[str, str, int]],
        session_timeout: float,
        max_listeners: int,
        flag_prefix: str,
        flag_suffix: str,
        trust_flag: bool,
    ) -> None: ...

class Order:
    armed: Outcome
    ending: Outcome
    def result(self) -> bytes | bool | None: ...

class Bus:
    def __init__(self, settings: Settings, redis: Address | None, log: Log, /) -> None: ...
    def open(self) -> Outcome: ...
    def listen(self, id: str, timeout: float, /) -> Order: ...
    def cancel(self, order: Order, /) -> None: ...
    def publish(self, id: str, reply: bytes, /) -> Outcome: ...
    def stats(self) -> dict[str, Any]: ...
    def close(self) -> Outcome: ...
