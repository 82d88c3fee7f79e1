"""The fix strings that the services list, and what became of them."""

from msgspec import Struct

from cachewhy_collector.store.advice import reviews
from cachewhy_dashboard.views.selection import Selection


class ListedString(Struct, kw_only=True):
    service: str
    string: str
    # Why it does nothing, if that is so.
    trouble: str | None
    # By id, the sources of the findings that it keeps away.
    mends: dict[str, str]


def listed_strings(selection: Selection) -> list[ListedString]:
    """As of each service's latest calls, whatever the range."""
    return [
        ListedString(service=service, string=each.string, trouble=each.trouble, mends=each.mends)
        for service in sorted({origin.service for origin in selection.origins})
        for each in reviews.stored(selection.connection, service).listed.values()
    ]
