"""Plays the past week. The collector's address and the hash key come from the environment."""

import time

from cachewhy_cli.demo.rhythm import HOUR, WEEK
from cachewhy_cli.demo.stage import Stage

from . import back_office, coding_agent, help_desk, shop_assistant

now = time.time()
# A little less than a week, so that the last seven days hold all of it while someone looks.
start = now - WEEK + 4 * HOUR
for module in (coding_agent, shop_assistant, back_office, help_desk):
    Stage(module.service(start, now)).play(until=now)
