"""The two tokens, and the names that this server answers to."""

import hmac
import os
from collections.abc import Mapping
from enum import StrEnum
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

INGEST_TOKEN, ADMIN_TOKEN = "CACHEWHY_INGEST_TOKEN", "CACHEWHY_ADMIN_TOKEN"
ALLOWED_HOSTS = "CACHEWHY_ALLOWED_HOSTS"
BEHIND_PROXY = f"Behind a proxy this server needs tokens: set {INGEST_TOKEN} and {ADMIN_TOKEN}."
# Long enough that guessing is hopeless, so logins need no rate limit.
_MIN_TOKEN_CHARACTERS = 16
_ADDED_BY_PROXIES = ("forwarded", "x-forwarded-for", "x-real-ip")


class Unprotected(Exception):
    """Its message says which setting to change, and holds no secret."""


class Role(StrEnum):
    INGEST = "ingest"
    ADMIN = "admin"

    @property
    def needed(self) -> str:
        return f"This needs the {self} token, as Authorization: Bearer."


class Policy(Struct, frozen=True):
    """Without tokens everybody is let in, which is allowed only on loopback."""

    tokens: dict[Role, str] = {}
    hosts: frozenset[str] = frozenset()
    # A reverse proxy would open a loopback port that has no tokens to a whole network.
    refuses_proxies: bool = False

    def __repr__(self) -> str:
        return f"Policy(hosts={set(self.hosts)})"

    @classmethod
    def from_environment(cls, listening_on: str, public_url: str) -> Self:
        names = {Role.INGEST: INGEST_TOKEN, Role.ADMIN: ADMIN_TOKEN}
        tokens = {role: os.environ.get(name, "").strip() for role, name in names.items()}
        listed = os.environ.get(ALLOWED_HOSTS, "").replace(",", " ").split()
        hosts = frozenset(filter(None, map(_hostname, [public_url, *listed])))
        if not any(tokens.values()):
            if ip_address(listening_on).is_loopback:
                return cls(hosts=hosts, refuses_proxies=True)
            raise Unprotected(
                f"Listening on {listening_on} needs {INGEST_TOKEN} and {ADMIN_TOKEN}: "
                "set them to two long random secrets."
            )
        for role, token in tokens.items():
            if len(token) < _MIN_TOKEN_CHARACTERS or not (token.isascii() and token.isprintable()):
                raise Unprotected(
                    f"Set {names[role]} to at least {_MIN_TOKEN_CHARACTERS} ASCII characters."
                )
        if tokens[Role.INGEST] == tokens[Role.ADMIN]:
            raise Unprotected(f"{INGEST_TOKEN} and {ADMIN_TOKEN} must differ.")
        return cls(tokens, hosts)

    def role_of(self, token: str) -> Role | None:
        return next((role for role, own in self.tokens.items() if is_equal(token, own)), None)

    def bearer(self, headers: Mapping[str, str]) -> Role | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return self.role_of(token.strip()) if scheme.lower() == "bearer" else None

    def refuses_proxy(self, headers: Mapping[str, str]) -> bool:
        return self.refuses_proxies and any(name in headers for name in _ADDED_BY_PROXIES)

    def answers_to(self, host_header: str) -> bool:
        """A page elsewhere can point its own name at this server, but not an address."""
        name = _hostname(host_header)
        try:
            ip_address(name)
        except ValueError:
            return name in self.hosts or name == "localhost" or name.endswith(".localhost")
        return True


def _hostname(address: str) -> str:
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def is_equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
