"""What changes a call's price, apart from its host and model."""

import re

_TIER = re.compile(r"flex|priority|batch|(?:ultra)?fast")
_REGION = re.compile(r"[a-z]{2}")


def tier(spelt: object) -> str:
    """Providers spell it as "flex", "ON_DEMAND_FLEX" or {"type": "flex"}. The usual one is ""."""
    found = _TIER.search(str(spelt).lower()) if spelt else None
    return found[0] if found else ""


def region(spelt: object) -> str:
    return spelt if isinstance(spelt, str) and _REGION.fullmatch(spelt) else ""
