"""Where streams are, and how to log in there."""

import dataclasses
import inspect
from collections.abc import Callable

from fanhub import _core
from fanhub._errors import InvalidTypeError
from fanhub._options import checks
from fanhub._options.address import parse_address

type Credentials = Callable[[], tuple[str | bytes | None, str | bytes]]


@dataclasses.dataclass(frozen=True)
class Location:
    address: _core.redis.Address | None
    """None for memory://."""
    credentials: Credentials | None = None
    memory_name: str = ""

    def __post_init__(self) -> None:
        checks.function("credentials", self.credentials)
        if inspect.iscoroutinefunction(self.credentials):
            raise InvalidTypeError("credentials is called on a thread, so it cannot be `async def`")

    @property
    def name(self) -> str:
        """For messages: it has no secret."""
        return self.address.name if self.address else f"memory://{self.memory_name}"


def locate(url: str, credentials: Credentials | None) -> Location:
    address = parse_address(url)
    name = "" if address else url.strip().partition("://")[2].strip("/")
    return Location(address, credentials, name)
