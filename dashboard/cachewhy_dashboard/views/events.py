"""What is marked on a chart over time."""

from datetime import datetime

from msgspec import Struct

from cachewhy_dashboard.views.selection import Selection, moment

_MOST_RELEASES = 30


class Release(Struct):
    time: datetime
    service: str
    name: str


def releases(selection: Selection) -> list[Release]:
    """The last releases that began in the range. One that a service began it with is no news."""
    began: dict[str, int] = {}
    found: dict[tuple[str, str], int] = {}
    for origin in sorted(selection.origins, key=lambda origin: origin.first_minute):
        began.setdefault(origin.service, origin.first_minute)
        found.setdefault((origin.service, origin.release), origin.first_minute)
    return [
        Release(moment(minute * 60), service, name)
        for (service, name), minute in found.items()
        if name and minute > began[service]
    ][-_MOST_RELEASES:]
