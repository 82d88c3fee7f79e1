"""The labels that an application gives its calls, such as a customer or a feature."""

import re
from collections.abc import Mapping
from itertools import islice
from urllib.parse import unquote

HEADER = "x-cachewhy-tags"
MAX_TAGS = 8
MAX_NAME_CHARACTERS, MAX_VALUE_CHARACTERS = 40, 120
# Control characters and halves of characters, which no span or database takes.
_UNFIT = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def bounded(tags: Mapping[str, object]) -> dict[str, str]:
    """The first few that have a name and a value, each cut to its length."""
    pairs = (
        (_fitted(name, MAX_NAME_CHARACTERS), _fitted(value, MAX_VALUE_CHARACTERS))
        for name, value in tags.items()
        if value is not None
    )
    return dict(islice(filter(all, pairs), MAX_TAGS))


def of_header(text: str) -> dict[str, str]:
    """From `customer=acme, feature=search`. Percent escapes stand for other characters."""
    pairs = (pair.partition("=") for pair in text.split(","))
    return bounded({unquote(name): unquote(value) for name, _, value in pairs})


def _fitted(value: object, characters: int) -> str:
    return _UNFIT.sub("\ufffd", str(value).strip()[:characters])
