"""Reads a limit for every service and limits for single ones, such as `5, shop=20`."""

import re
from collections.abc import Callable
from math import inf

EVERY_SERVICE = ""

_NUMBER = r"\$?[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?%?"
_ENTRY = re.compile(
    rf"(?P<gap>[\s,;]*)(?:(?P<service>[^,;=]+?)\s*=\s*)??(?P<number>{_NUMBER})(?=[\s,;]|$)"
)


def rates(text: str) -> dict[str, float]:
    return _by_service(text, _rate, "0.6, shop=0.8")


def dollars(text: str) -> dict[str, float]:
    return _by_service(text, _dollars, "5, shop=20")


def _by_service(text: str, read: Callable[[str], float], example: str) -> dict[str, float]:
    """Raises ValueError, which says what is wrong."""
    rest, before, limits = _unquoted(text.strip()).rstrip(",; "), "", {}
    while rest:
        if not (entry := _ENTRY.match(rest)):
            raise ValueError(f"“{rest.lstrip(',; ')}” is no limit: write them as in {example}")
        service, number = _unquoted(entry["service"] or EVERY_SERVICE), entry["number"]
        complete = "." in before and "." in number
        if before and not service and entry["gap"] in (",", " ") and not complete:
            raise ValueError(
                f"“{before}{entry['gap']}{number}” could be one number or two: write one as in "
                f"1000 or 2.50, and several as in {example}"
            )
        if service in limits:
            whom = f"“{service}”" if service else "every service"
            raise ValueError(f"it gives two limits for {whom}")
        limits[service], before, rest = read(number), number, rest[entry.end() :]
    return limits


def _rate(number: str) -> float:
    rate = float(number.strip("$%")) / (100 if number.endswith("%") else 1)
    if number.startswith("$") or not 0 <= rate < 1:
        raise ValueError(f"“{number}” is no hit rate: give one below 1, such as 0.6 or 60%")
    return rate


def _dollars(number: str) -> float:
    amount = float(number.strip("$%"))
    if number.endswith("%") or not 0 <= amount < inf:
        raise ValueError(f"“{number}” is no amount: give dollars, such as 5 or 2.50")
    return amount


def _unquoted(text: str) -> str:
    """Docker's --env-file keeps the quotes that a shell would take off."""
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text)
    return quoted[2] if quoted else text
