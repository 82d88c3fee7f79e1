"""When conversations begin."""

import math
from collections.abc import Iterator
from random import Random

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
# The week begins as on a Wednesday evening whatever the clock says, so that it has one story.
_SINCE_MONDAY = 2 * DAY + 18 * HOUR


def arrivals(start: float, end: float, per_hour: float, steady: float = 0) -> Iterator[float]:
    """Uneven times between the two. `per_hour` varies with the day, and so many more are steady."""
    random, owed = Random(0), 0.0
    for passed in range(0, round(end - start), MINUTE):
        owed += (steady + per_hour * _busyness(_SINCE_MONDAY + passed)) / 60
        while owed > 0:
            yield start + passed + random.uniform(0, MINUTE)
            owed -= random.uniform(0.6, 1.4)


def _busyness(since_monday: float) -> float:
    """About 1 on average: most in the afternoon, least at night, and less at weekends."""
    daily = 1 + 0.8 * math.cos((since_monday - 14 * HOUR) * math.tau / DAY)
    return daily * (0.7 if since_monday % WEEK >= 5 * DAY else 1.1)
