"""Measures false alerts and time to detection on simulated traffic.

docs/performance.md has the method.

python -m benchmarks.alerts [--seeds NAME] [--only drift|healthy] [--keep FOLDER]
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, product
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.detection.history import RunningTotals, Volume
from cachewhy_collector.alerts.detection.rollups import GRACE_SECONDS
from testbed.alert_traffic import DAY, FAULT, START, Profile, Traffic, through_collector

# A third of the services have three agents.
PROFILES = [
    Profile(*traits, agents=(0.7, 0.25, 0.05) if number % 3 == 2 else (1,))
    for number, traits in enumerate(product((0.3, 2, 20, 60), (0.3, 0.3, 0), (0, 0.03)))
]
HEALTHY_DAYS = 9
# The fixed thresholds stand this far under the service's own average hit rate.
MARGINS = (0.05, 0.10, 0.20)
DROP = 0.10
DEADLINE_SECONDS = 600
BASELINE_SECONDS = 3 * 3600
# How long after its onset a fault is followed.
FOLLOWED_SECONDS = 1200


def fixed_threshold(traffic: Traffic, floors: list[float]) -> Iterator[tuple[int, float]]:
    """Which floor fires when: ten minutes with 20 calls fall under it. It then rests an hour."""
    ledger, rested = RunningTotals(), [0] * len(floors)
    for minute, own in groupby(traffic.steps, lambda step: int(step.time // 60)):
        steps = list(own)
        prompt, read = sum(traffic.head + s.tokens for s in steps), sum(s.read for s in steps)
        ledger.add(minute, Volume(calls=len(steps), prompt=prompt, read=read))
        sums = ledger.within((minute - 9, minute))
        for number, floor in enumerate(floors):
            if sums.calls >= 20 and sums.hit_rate < floor and minute >= rested[number]:
                rested[number] = minute + 60
                yield number, (minute + 1) * 60


def healthy(name: str, folder: Path) -> None:
    false_alerts, calls, fixed = 0, 0, Counter[int]()
    for number, profile in enumerate(PROFILES):
        traffic = Traffic(profile, f"{name} healthy {number}", HEALTHY_DAYS * DAY)
        traffic.serve()
        for alert in through_collector(traffic, folder):
            false_alerts += 1
            print(f"False alert for {profile}:\n{wording.firing(alert).body}", flush=True)
        usual = traffic.hit_rate(0)
        fixed.update(n for n, _ in fixed_threshold(traffic, [usual - m for m in MARGINS]))
        calls += len(traffic.steps)
    print(f"Healthy: {len(PROFILES) * HEALTHY_DAYS} service-days, {calls:,} calls")
    print(f"  cachewhy: {false_alerts} false alerts")
    for number, margin in enumerate(MARGINS):
        print(f"  fixed threshold {margin * 100:.0f} points under: {fixed[number]} false alerts")


def break_traffic(traffic: Traffic, onset: float, clustered: bool) -> float:
    """Widens the fault until it takes ten points off the hit rate. Returns the drop."""
    until = onset + (DEADLINE_SECONDS if clustered else 3600)
    traffic.serve()
    unharmed, low, high = traffic.hit_rate(onset, until), 0.0, 1.0
    # A small agent collapses: all its calls drift.
    for _ in range(10 if len(traffic.profile.agents) == 1 else 0):
        traffic.serve(onset, middle := (low + high) / 2, clustered)
        too_mild = unharmed - traffic.hit_rate(onset, until) < DROP
        low, high = (middle, high) if too_mild else (low, middle)
    traffic.serve(onset, high, clustered)
    return unharmed - traffic.hit_rate(onset, until)


def regressions(
    name: str, folder: Path, runs: int, *, clustered: bool, agents: tuple[float, ...] = (1,)
) -> None:
    delays, drops, several, fixed = [], [], 0, Counter[int]()
    for run in range(runs):
        seed = f"{name} {clustered} {run}"
        profile = Profile(20, (0.3, 0)[run % 2], (0, 0.03)[run // 2 % 2], False, agents)
        onset = BASELINE_SECONDS + random.Random(seed).uniform(0, 60)
        traffic = Traffic(profile, seed, int(onset) + 3600)
        drops.append(break_traffic(traffic, onset, clustered))
        began = onset - GRACE_SECONDS  # A minute is judged that long after its end.
        alerts = through_collector(traffic, folder, onset + FOLLOWED_SECONDS)
        right = (a for a in alerts if a.culprit and a.culprit.source == FAULT)
        delays.append(next(((a.fired + 1) * 60 - START - began for a in right), math.inf))
        several += len(alerts) > 1
        floors = [traffic.hit_rate(0, onset) - margin for margin in MARGINS]
        traffic.steps = [step for step in traffic.steps if step.time > began - 600]
        fired = fixed_threshold(traffic, floors)
        fixed.update({number for number, time in fired if time - began <= DEADLINE_SECONDS})
    where = "every call of some conversations" if clustered else "calls at random"
    where = f"an agent with {agents[-1]:.0%} of the calls" if agents[1:] else where
    print(f"Drift on {where}: {runs} runs, mean drop {mean(drops) * 100:.1f} points")
    print(
        f"  cachewhy: {sum(delay <= DEADLINE_SECONDS for delay in delays)} named in 10 minutes, "
        f"{sum(delay <= FOLLOWED_SECONDS for delay in delays)} in 20, "
        f"median {median(delays) / 60:.1f} min, {several} with a second alert"
    )
    for number, margin in enumerate(MARGINS):
        print(f"  fixed threshold {margin * 100:.0f} points under: {fixed[number]} in 10 minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="report", help="the rules were tuned on 'tune'")
    parser.add_argument("--only", choices=["drift", "healthy"], help="run one half")
    parser.add_argument("--keep", type=Path, help="a folder for the rollups, to try other rules on")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        name, folder = options.seeds, options.keep or Path(scratch)
        if options.only != "healthy":
            regressions(name, folder, runs=200, clustered=False)
            regressions(name, folder, runs=30, clustered=True)
            regressions(f"{name} small", folder, runs=20, clustered=False, agents=(0.95, 0.05))
        if options.only != "drift":
            healthy(name, folder)


if __name__ == "__main__":
    main()
