"""When conversations begin."""

import math
import time
from collections.abc import Callable, Iterator
from random import Random

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800


def busyness(at: float) -> float:
    """About 1 on average: most in the local afternoon, least at night, and less at weekends."""
    local = time.localtime(at)
    daily = 1 + 0.8 * math.cos((local.tm_hour + local.tm_min / 60 - 14) * math.tau / 24)
    return daily * (0.7 if local.tm_wday >= 5 else 1.1)


def arrivals(start: float, end: float, per_hour: Callable[[float], float]) -> Iterator[float]:
    """Times between the two, unevenly spaced, at a rate that may change from minute to minute."""
    random, owed = Random(0), 0.0
    for minute in range(int(start), int(end), MINUTE):
        owed += per_hour(minute) / 60
        while owed > 0:
            yield minute + random.uniform(0, MINUTE)
            owed -= random.uniform(0.6, 1.4)
