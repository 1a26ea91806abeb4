"""An `authorize` that checks JSON Web Tokens."""

import time
from collections.abc import Iterable
from typing import Any

from fanhub._errors import InvalidValueError
from fanhub._options import checks
from fanhub._options.extras import need
from fanhub._options.subscription import ALL, Match, Prefix
from fanhub._server.access import Grant, Request

# RFC 7518 asks for as many bytes as the hash has. With fewer, one token lets the key be guessed.
_SHORTEST_SECRET = 32
# A fresh token from a host whose clock is a little fast is no forgery.
_CLOCK_SKEW_SECONDS = 30


class Jwt:
    """For `authorize`: admits a client whose token is signed with the key, until its `exp`.

    The claims `topics`, `prefixes` and `matches` list what it may read. The prefix "" is every
    topic.

    Args:
        key: A secret of at least 32 bytes, or a public key as PEM text.
        algorithm: Such as "HS256" for a secret, or "RS256", "ES256" or "EdDSA" for a public key.
        audience: What a token's `aud` must hold. Without it, a token that has one is refused.
        issuer: What a token's `iss` must be.
    """

    def __init__(
        self,
        key: str | bytes,
        algorithm: str = "HS256",
        *,
        audience: str | None = None,
        issuer: str | None = None,
    ) -> None:
        self._jwt = need("jwt", "jwt")
        if not isinstance(key, str | bytes):
            raise checks.wrong_type("the key", "a str or bytes", key)
        if checks.text("algorithm", algorithm).lower() == "none":
            raise InvalidValueError("the algorithm none would let anyone make a token")
        try:
            prepared = self._jwt.get_algorithm_by_name(algorithm).prepare_key(key)
        except (self._jwt.PyJWTError, NotImplementedError, ValueError, TypeError) as error:
            raise InvalidValueError(f"cannot use the key with {algorithm!r}: {error}") from None
        if isinstance(prepared, bytes) and len(prepared) < _SHORTEST_SECRET:
            raise InvalidValueError(f"a secret must have at least {_SHORTEST_SECRET} bytes")
        if isinstance(prepared, bytes):
            self._key = self._jwt.Key.from_secret(prepared, algorithm)
        else:
            public = prepared.public_key() if hasattr(prepared, "private_bytes") else prepared
            self._key = self._jwt.Key.load(public, algorithm)
        self._checks = {"algorithms": [algorithm], "audience": audience, "issuer": issuer}

    def __call__(self, request: Request) -> Grant:
        if request.token is None:
            raise PermissionError("there is no token")
        try:
            claims = self._jwt.decode(
                request.token,
                self._key,
                options={"verify_iat": False},
                leeway=_CLOCK_SKEW_SECONDS,
                **self._checks,
            )
        except self._jwt.PyJWTError as error:
            raise PermissionError(f"the token is not valid: {error}") from None
        # PyJWT gives `exp` the leeway too.
        expires = float(claims["exp"]) if "exp" in claims else None
        if expires is not None and expires <= time.time():
            raise PermissionError("the token is not valid: it has expired")
        prefixes = [ALL if text == "" else Prefix(text) for text in _listed(claims, "prefixes")]
        topics = [*_listed(claims, "topics"), *prefixes, *map(Match, _listed(claims, "matches"))]
        if not topics:
            raise PermissionError("the token has no topics, prefixes or matches")
        return Grant(topics, expires)


def _listed(claims: dict[str, Any], name: str) -> Iterable[Any]:
    value = claims.get(name)
    return value if isinstance(value, list) else [] if value is None else [value]
