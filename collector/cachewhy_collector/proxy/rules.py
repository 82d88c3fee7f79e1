"""What the proxy lets through, and where to."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes, urlsplit

import httpx2

Headers = list[tuple[bytes, bytes]]

OWN_PREFIX = b"x-cachewhy-"
# These describe one connection and not the message (RFC 9110, section 7.6.1).
_HOP_BY_HOP = {
    b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization",
    b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade",
}  # fmt: skip
# Some servers take a backslash for a slash, or ignore what follows a semicolon.
_CLIMBS = re.compile(rb"[/\\]\.\.(?:[/\\;]|$)")
_DECODINGS = 3


def upstream_url(text: str) -> httpx2.URL:
    """Raises ValueError, without quoting the text, which may hold a secret."""
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.userinfo or url.query or url.fragment:
            raise ValueError("--upstream cannot hold a password or a query: clients send those.")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16:
            return url
    raise ValueError("--upstream must be a URL such as https://api.openai.com.")


def is_own_host(header: str, names: Collection[str]) -> bool:
    """A web page can point its own name at this machine, but cannot send an address as Host."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
        if host != "localhost" and host not in names:
            ip_address(host)
    except ValueError:
        return False
    return True


def stays_inside(path: bytes) -> bool:
    """Whether the path leads below the upstream's own, even behind servers that decode it."""
    decoded = path
    for _ in range(_DECODINGS):
        decoded = unquote_to_bytes(decoded)
    return path.startswith(b"/") and not _CLIMBS.search(decoded)


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers that belong to the message, in their order."""
    named = [(name.lower(), name, value) for name, value in headers]
    dropped = set(_HOP_BY_HOP)
    for lower, _, value in named:
        if lower == b"connection":
            dropped.update(option.strip() for option in value.lower().split(b","))
        elif lower == b"transfer-encoding":
            dropped.add(b"content-length")
    return [(name, value) for lower, name, value in named if lower not in dropped]


def for_upstream(headers: Headers) -> Headers:
    return [
        (name, value)
        for name, value in end_to_end(headers)
        if name not in (b"host", b"expect") and not name.startswith(OWN_PREFIX)
    ]
