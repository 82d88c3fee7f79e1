"""Sends through Apprise. A channel's URL is a secret, so no part of it leaves this module."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cachewhy_collector.alerts.wording import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT_SECONDS = 30
# Apprise's own messages quote URLs and servers' answers, so they only select one of ours.
_REASONS = {
    r"Connection refused": "The connection was refused.",
    r"timed out|[Tt]imeout": "The server did not answer in time.",
    r"resolve|not known|name resolution": "The host name was not found.",
    r"CERTIFICATE|SSL|STARTTLS": "The secure connection failed.",
    r"error=(\d{3})\b": "The server answered with HTTP status {}.",
    r"\((\d{3}), b['\"]": "The mail server answered with code {}.",
    r"[Cc]onnection": "The connection failed.",
}


class Channel:
    def __init__(self, name: str, plugin: "NotifyBase") -> None:
        self.name, self._plugin = name, plugin

    def send(self, message: Message, kind: str = "info", incident: str = "test") -> str | None:
        """Returns what went wrong, if anything. `kind` is info, failure or success."""
        from apprise import Apprise
        from apprise.plugins.pagerduty import NotifyPagerDuty

        if isinstance(self._plugin, NotifyPagerDuty):  # So that a recovery resolves its incident.
            self._plugin.action, self._plugin.dedup = "map", f"cachewhy-{incident}"
        with Apprise(self._plugin).notify(
            message.body,
            message.title,
            notify_type=kind,
            body_format="text",
            timeout=_TIMEOUT_SECONDS,
            log_level=logging.DEBUG,
        ) as result:
            said = [e.message for e in result.logs() if e.level != "DEBUG" or _is_fault(e.message)]
            return None if result else _reason("\n".join(said))


def open_channels(urls: Iterable[str]) -> list[Channel]:
    """Raises ValueError, which names a bad URL only by its position."""
    channels: list[Channel] = []
    kinds: Counter[str] = Counter()
    for position, url in enumerate(urls, 1):
        if (plugin := _plugin(url)) is None:
            raise ValueError(
                f"entry {position} is not an Apprise URL, such as slack://A/B/C or, for a webhook, "
                "json://host/path (jsons:// for HTTPS)"
            )
        kinds[kind := str(plugin.service_name)] += 1
        channels.append(Channel(kind if kinds[kind] == 1 else f"{kind} {kinds[kind]}", plugin))
    return channels


def _plugin(url: str) -> "NotifyBase | None":
    from apprise import Apprise  # Slow to import, and most servers have no channel.

    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)  # Only at this level does it say why a connection failed.
    return Apprise.instantiate(url)


def _is_fault(line: str) -> bool:
    return bool(re.match(r"[\w ]*Exception", line))


def _reason(said: str) -> str:
    for pattern, reason in _REASONS.items():
        if found := re.search(pattern, said):
            return reason.format(*found.groups())
    return "The service did not accept the message."
