"""Services that keep incidents. Apprise would match a recovery to its alert by their text."""

from types import MethodType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apprise import NotifyBase


def keeps_incidents(plugin: "NotifyBase") -> bool:
    return _goes_by_alias(plugin) or _goes_by_key(plugin)


def address(plugin: Any, incident: str, *, closes: bool) -> None:
    """Makes the plugin's next message open or close this incident."""
    key, plugin.overflow_mode = f"cachewhy-{incident}", "truncate"
    if _goes_by_key(plugin):
        plugin.action, plugin.dedup = "map", key
    else:
        plugin.action, plugin.alias = "new", key
        if closes:
            plugin.send = MethodType(_close_by_alias, plugin)


def _goes_by_key(plugin: Any) -> bool:
    """PagerDuty, and others like it."""
    actions = plugin.template_args.get("action", {}).get("values", ())
    return hasattr(plugin, "dedup") and "map" in actions


def _goes_by_alias(plugin: "NotifyBase") -> bool:
    return plugin.secure_protocol in ("opsgenie", "jira")


def _close_by_alias(plugin: Any, body: str, **_: object) -> bool:
    """Apprise would close by the id of its request, which is not the alert's and dies with it."""
    import requests
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    regions = JIRA_API_LOOKUP if plugin.secure_protocol == "jira" else OPSGENIE_API_LOOKUP
    url, note = f"{regions[plugin.region_name]}/{plugin.alias}/close", {"note": body}
    accepted: bool = plugin._fetch(requests.post, url, note, {"identifierType": "alias"})[0]
    return accepted
