"""A request for `/current`, `/history` or `/series`, and its parameters."""

import csv
import dataclasses
import difflib

from fanhub import _core
from fanhub._errors import InvalidValueError

_SHARED = ("topic", "prefix", "match", "where", "since")
_PARAMETERS = {
    "/current": (*_SHARED, "after", "cut"),
    "/history": (*_SHARED, "until", "limit", "last", "columns"),
    "/series": (*_SHARED, "until", "names", "every", "agg"),
}
_OF_ANY_ROUTE = {name for names in _PARAMETERS.values() for name in names}


@dataclasses.dataclass(frozen=True)
class QueryRequest:
    number: int
    path: str
    spec: _core.SubscriptionSpec
    is_confined: bool
    parameters: list[tuple[str, str]]
    accept: str
    abandoned: _core.Future

    def require_known_parameters(self) -> None:
        """Refuses another route's, and misspelt ones. Any others may be meant for `authorize`."""
        own = _PARAMETERS[self.path]
        for name in dict(self.parameters).keys() - own:
            if difflib.get_close_matches(name.lower(), _OF_ANY_ROUTE, cutoff=0.8):
                raise InvalidValueError(f"{self.path} takes {', '.join(own)}, and not {name}")

    def text(self, name: str) -> str | None:
        given = set(self._all(name))
        if len(given) > 1:
            raise InvalidValueError(f"{name} may be given only once")
        return next(iter(given), None) or None

    def texts(self, name: str) -> list[str] | None:
        """Each value is a list, written as a line of CSV."""
        given = self._all(name)
        try:
            return [part for line in csv.reader(given) for part in line if part] if given else None
        except csv.Error:
            raise InvalidValueError(f"in {name}, a line break must be in double quotes") from None

    def count(self, name: str, most: int) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (text.isascii() and text.isdecimal() and len(text) < 19 and int(text) <= most):
            raise InvalidValueError(f"{name} must be a whole number, of at most {most:,}")
        return int(text)

    def _all(self, name: str) -> list[str]:
        return [value for each, value in self.parameters if each == name]
