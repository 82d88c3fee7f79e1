"""Notices misspelt `CACHEWHY_*` variables, which would otherwise leave a default in force."""

import os
import re
from typing import NamedTuple

from cachewhy.host.notices import log

PREFIX = "CACHEWHY_"
# The server's are here too, since an application often shares its environment.
KNOWN = (
    "ADMIN_TOKEN", "ALERT_CHANNELS", "ALERT_MAX_LOSS_PER_HOUR", "ALERT_MIN_HIT_RATE",
    "ALLOWED_HOSTS", "CAPTURE", "DATABASE", "DISABLED", "ENDPOINT", "ENVIRONMENT", "FIXES",
    "GRPC_PORT", "GRPC_PUBLISH", "HASH_KEY", "HOST", "INGEST_TOKEN", "KEEP_CALLS_DAYS",
    "KEEP_ROLLUPS_DAYS", "NO_GRPC", "PORT", "PROXY_HOST", "PROXY_PORT", "PUBLIC_URL", "PUBLISH",
    "RELEASE", "RULES", "SERVICE", "SPOOL", "STORE_HEADINGS", "TOKEN", "UPSTREAM",
)  # fmt: skip
_OTHER_WORDS = {"API_KEY": "TOKEN", "DB": "DATABASE", "ENV": "ENVIRONMENT", "URL": "ENDPOINT"}
_OURS = re.compile(r"cache?_?why_(.*)", re.IGNORECASE)
# Kubernetes sets these in every pod, for each Service whose name begins with "cachewhy".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_")


class Unknown(NamedTuple):
    name: str
    meant: str | None

    def __str__(self) -> str:
        advice = f"did you mean {self.meant}?" if self.meant else "unset it."
        return f"{self.name} is not a setting of cachewhy: {advice}"


def unknown() -> list[Unknown]:
    """The variables that look like settings and are not."""
    known = {PREFIX + word for word in KNOWN}
    return [
        Unknown(name, _meant(ours[1].upper()))
        for name in sorted(os.environ)
        if (ours := _OURS.match(name)) and name not in known and not is_service_link(name)
    ]


def warn_of_unknown() -> None:
    for variable in unknown():
        log.warning("%s", variable)


def is_service_link(name: str) -> bool:
    address = name.endswith("_PORT") and os.environ[name].startswith("tcp://")
    return address or bool(_SERVICE_LINK.search(name))


def _meant(word: str) -> str | None:
    from difflib import get_close_matches  # Only a mistake pays for the import.

    close = get_close_matches(_OTHER_WORDS.get(word, word), KNOWN, n=1, cutoff=0.7)
    return PREFIX + close[0] if close else None
