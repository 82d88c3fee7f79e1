"""Sends through Apprise. A channel's URL is a secret, so it never leaves this module."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import scrypt
from threading import BoundedSemaphore, Thread
from typing import TYPE_CHECKING

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.delivery import incidents
from cachewhy_collector.alerts.wording import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_SECONDS = 20.0
# How many answers that never end a channel may be waiting for.
_MOST_UNANSWERED = 4
_TOO_SLOW = "The server did not answer in time."
_REFUSED = "The service did not accept the message."
# Apprise's own messages quote URLs and servers' answers, so they only select one of ours.
_REASONS = {
    r"Connection refused": "The connection was refused.",
    r"timed out|[Tt]imeout": _TOO_SLOW,
    r"error=(3\d\d)\b": "The server redirected it (HTTP status {}), as to a login page.",
    r"error=(\d{3})\b": "The server answered with HTTP status {}.",
    r"resolve|not known|name resolution": "The host name was not found.",
    r"CERTIFICATE|SSL|STARTTLS": "The secure connection failed.",
    r"\((\d{3}), b['\"]": "The mail server answered with code {}.",
    r"[Cc]onnection": "The connection failed.",
}
_ENTRY = r"(?:([\w.-]+)=)?(?=\w+://)"
# A URL may hold commas, so one separates only where another URL begins.
_SEPARATOR = re.compile(r"[,;]*\s+[,;]*|[,;]+(?=(?:[\w.-]+=)?\w+://|$)")
# Some hosted webhooks have their secret in the host name.
_RANDOM_LABEL = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{6,}|[\w-]{20,}", re.IGNORECASE)


class Sending:
    """On a thread of its own, which a server that trickles its answer cannot keep from exiting."""

    def __init__(self, send: Callable[[], str | None], places: BoundedSemaphore) -> None:
        self._error: str | None = _TOO_SLOW
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._thread = Thread(target=self._run, args=[send, places], daemon=True)
        self._thread.start()

    def result(self) -> str | None:
        """What went wrong, if anything."""
        self._thread.join(max(self._deadline - time.monotonic(), 0))
        return self._error

    def _run(self, send: Callable[[], str | None], places: BoundedSemaphore) -> None:
        if places.acquire(blocking=False):
            try:
                self._error = send()
            finally:
                places.release()


class Channel:
    """Known by its URL, wherever that stands in the setting."""

    def __init__(self, url: str, plugin: "NotifyBase", label: str | None, ordinal: str) -> None:
        self._url, self._places = url, BoundedSemaphore(_MOST_UNANSWERED)
        self.id = _digest(url)
        self.name = " ".join(filter(None, [str(plugin.service_name), label or _host(plugin)]))
        self.name += f" ({self.id})"
        # Such as "JSON 2", which is what a database of 0.1.0 knows it by.
        self.ordinal = ordinal
        self.keeps_incidents = incidents.keeps_incidents(plugin)

    def send(self, message: Message, incident: str, *, closes: bool) -> Sending:
        kind = "success" if closes else "failure"
        return Sending(lambda: self._notify(message, kind, incident), self._places)

    def test(self) -> Sending:
        def send() -> str | None:
            error = self._notify(wording.TEST, "info", "test")
            if error or not self.keeps_incidents:
                return error
            return self._notify(wording.TEST, "success", "test")

        return Sending(send, self._places)

    def _notify(self, message: Message, kind: str, incident: str) -> str | None:
        from apprise import Apprise

        plugin = _plugin(self._url)
        if self.keeps_incidents:
            incidents.address(plugin, incident, closes=kind == "success")
        with Apprise(plugin).notify(
            message.body,
            message.title,
            notify_type=kind,
            body_format="text",
            log_level=logging.DEBUG,
        ) as result:
            said = [e.message for e in result.logs() if e.level != "DEBUG" or _is_fault(e.message)]
            return None if result else _reason("\n".join(said))


def open_channels(setting: str) -> list[Channel]:
    """Raises ValueError, which names a bad URL only by its position."""
    channels: dict[str, Channel] = {}
    kinds: Counter[str] = Counter()
    for position, entry in enumerate(filter(None, _SEPARATOR.split(setting)), 1):
        start = re.match(_ENTRY, entry)
        if not start or (plugin := _plugin(url := entry[start.end() :])) is None:
            raise ValueError(
                f"entry {position} is not an Apprise URL, such as slack://A/B/C or, for a webhook, "
                "json://host/path (jsons:// for HTTPS)"
            )
        kinds[kind := str(plugin.service_name)] += 1
        ordinal = kind if kinds[kind] == 1 else f"{kind} {kinds[kind]}"
        channels.setdefault(url, Channel(url, plugin, start[1], ordinal))
    return list(channels.values())


def send_test(channels: Sequence[Channel]) -> dict[str, str | None]:
    """To all at once. Returns what went wrong, if anything, by the channel's name."""
    sendings = {channel.name: channel.test() for channel in channels}
    return {name: sending.result() for name, sending in sendings.items()}


def _plugin(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset  # Slow to import, and most servers have no channel.

    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)  # Only at this level does it say why a connection failed.
    # A redirect drops the message. With a timeout, Apprise sends on a thread that outlives it.
    asset = AppriseAsset(http_redirects=False, service_timeout=0)
    return Apprise.instantiate(url, asset=asset)


@cache
def _digest(url: str) -> str:
    """Slow and short, so that it is no help in guessing a password."""
    return scrypt(url.encode(errors="replace"), salt=b"cachewhy", n=2**12, r=8, p=1)[:3].hex()


def _host(plugin: "NotifyBase") -> str:
    """Where the URL names a server. In others, such as Slack's, a token stands in its place."""
    templates: Sequence[str] = plugin.templates
    hosted = ["{host}" in template for template in templates]
    if not (plugin.host and any(hosted) and (all(hosted) or "." in plugin.host)):
        return ""
    return _RANDOM_LABEL.sub("…", plugin.host) + (f":{plugin.port}" if plugin.port else "")


def _is_fault(line: str) -> bool:
    return bool(re.match(r"[\w ]*Exception", line))


def _reason(said: str) -> str:
    for pattern, reason in _REASONS.items():
        if found := re.search(pattern, said):
            return reason.format(*found.groups())
    return _REFUSED
