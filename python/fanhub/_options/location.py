"""Where streams are, and how to log in there."""

import dataclasses
import inspect
import os
from collections.abc import Callable
from pathlib import Path

from fanhub import _core
from fanhub._errors import InvalidTypeError, InvalidValueError
from fanhub._options import checks
from fanhub._options.address import parse_address

type Credentials = Callable[[], tuple[str | bytes | None, str | bytes]]
"""A function that gives the user and the password."""


@dataclasses.dataclass(frozen=True, repr=False)
class Location:
    address: _core.redis.Address | None
    """None for memory://."""
    credentials: Credentials | None = None
    memory_name: str = ""
    archive: str | None = None

    def __post_init__(self) -> None:
        checks.function("credentials", self.credentials)
        if inspect.iscoroutinefunction(self.credentials):
            raise InvalidTypeError("credentials is called on a thread, so it cannot be `async def`")

    @property
    def name(self) -> str:
        """For messages: it has no secret."""
        return self.address.name if self.address else f"memory://{self.memory_name}"


def locate(url: str, credentials: Credentials | None, archive: object = None) -> Location:
    address = parse_address(url)
    name = "" if address else url.strip().partition("://")[2].strip("/")
    return Location(address, credentials, name, _locate_archive(archive))


def _locate_archive(archive: object) -> str | None:
    """A URL, or an absolute path. Nothing is opened."""
    if archive is None:
        return None
    if not isinstance(archive, str | os.PathLike):
        raise checks.wrong_type("archive", "a path or a URL", archive)
    text = os.fsdecode(archive)
    if not text.strip():
        raise InvalidValueError("archive cannot be empty")
    return text if "://" in text else str(Path(text).expanduser().absolute())
