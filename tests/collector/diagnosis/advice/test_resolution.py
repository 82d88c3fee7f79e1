"""A finding's life in the collector: open, resolved by a release, and back again."""

import re

import pytest

from cachewhy import Layout
from cachewhy_collector.store.advice import reviews
from testbed.collector import spans_of
from tests.support.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "cachewhy.db")


def test_a_finding_resolves_when_traffic_goes_on_without_it_and_reopens(shop):
    shop.run("1", clock=True)
    shop.run("2", 2)
    standing = shop.standing()
    assert (standing.state, standing.clean_calls, standing.needed_calls) == ("open", 14, 30)
    shop.run("2", 3)
    assert (shop.standing().state, shop.plan().steps) == ("resolved", [])
    shop.run("3", 1, clock=True)
    assert shop.standing().state == "regressed"


@pytest.mark.parametrize("gap", [0.25, 20], ids=["in a minute", "in half an hour"])
@pytest.mark.parametrize(
    ("releases", "credited"),
    [("1* 2", "2"), ("1* 2* 3", "3"), ("1* 2 3* 4", "4"), ("1* 2 3* 2", "2"), ("* ", None)],
)
def test_the_figures_are_those_of_the_releases_around_the_fix(shop, releases, credited, gap):
    """A star is a release with the fault."""
    shop._provider.latency_seconds = 0.1
    rates = [
        shop.run(name.rstrip("*"), 5, clock=["%F %T.%f" if "*" in name else "%F"] * 8, gap=gap)
        for name in releases.split(" ")
    ]
    result = shop.standing().result

    assert (result.release, result.before) == (credited, rates[-2])
    assert result.observed == pytest.approx(rates[-1], abs=1e-9 if credited else 0.02)
    assert result.predicted.hit_rate == pytest.approx(result.observed, abs=0.03)
    assert result.spend_predicted == pytest.approx(result.spend_after, rel=0.2)
    assert result.spend_after < result.spend_before / 3


def test_the_first_call_of_the_fixed_release_is_not_held_against_it(shop):
    """Conversations go on across the deploy, and each of them sees the clock change once more."""
    shop.run("1", 2, clock=True)
    deployed = shop.now
    for n in range(6):
        records = shop.records("2", 1, clock=["%F %T"] + ["%F"] * 7, gap=4)
        records[0] |= {"release": "1", "time": deployed + 0.5 * (n + 1)}
        shop.collector.send(spans_of(records, stack=shop.collector.calls()[0].call.stack))
    shop.collector.settle()

    assert (shop.standing().state, shop.standing().result.release) == ("resolved", "2")


def test_another_agents_calls_resolve_nothing(shop):
    shop.run("1", clock=True)
    shop.run("1", 8, agent="billing")
    assert (shop.standing().state, shop.standing().clean_calls) == ("open", 0)


def test_a_burst_within_one_minute_does_not_resolve_a_clock_that_shows_minutes(shop):
    shop._provider.latency_seconds = 0.1
    shop.run("1", 2, clock=["%F %R"] * 8, gap=60)
    shop.run("1", 6, clock=["%F %R"] * 8, gap=1)
    assert shop.standing().state == "open"


def test_a_clean_canary_resolves_nothing_while_the_old_release_still_has_the_fault(shop):
    for _ in range(3):
        shop.run("1", 1, clock=True)
        shop.run("2", 3)
    shop.run("1", 1, clock=True)
    assert shop.standing().state == "open"


def test_calls_that_continue_nothing_resolve_no_fault_of_conversations(shop):
    shop.run("1", clock=True)
    shop.run("2", 50, turns=1)
    assert (shop.standing().state, shop.standing().clean_calls) == ("open", 0)


def test_only_long_conversations_resolve_a_sliding_window(shop):
    shop.run("1", 2, turns=16, window=lambda history: history[-13:])
    finding = shop.finding("oldest turns")
    shop.run("1", 10, turns=6)
    assert (shop.standing(finding).state, shop.standing(finding).clean_calls) == ("open", 0)

    limit = int(re.search(r"limit=(\d+)", finding.advice.snippet)[1])
    shop.run("2", 4, turns=16, window=lambda history: Layout("anthropic").trim(history, limit))
    assert shop.standing(shop.finding("oldest turns")).state == "resolved"


def test_only_calls_after_a_pause_resolve_idle_gaps(shop):
    shop.run("1", 2, gap=600)
    shop.run("2", 6, gap=20, ttl="1h")
    assert shop.standing(shop.finding("idle gaps")).state == "open"
    shop.run("2", 5, gap=600, ttl="1h")
    assert shop.standing(shop.finding("idle gaps")).result.release == "2"


def test_each_of_two_fixes_has_its_own_before_and_after(shop):
    first = shop.run("1", 3, clock=True, state=True)
    second = shop.run("2", 5, state=True)
    third = shop.run("3", 5)
    clock, basket = (shop.standing(shop.finding(name)).result for name in ("Time", "Basket"))

    assert (clock.release, clock.before, clock.observed) == ("2", first, second)
    assert (basket.release, basket.before, basket.observed) == ("3", second, third)


def test_the_plan_is_for_the_traffic_since_the_fault_began(shop):
    shop.run("1", 12)
    now = shop.run("2", 2, clock=True)
    assert shop.plan().hit_rate == now == 0


def test_a_plan_is_the_same_when_it_is_made_again(shop):
    shop.run("1", 2, clock=True)
    shop.run("2", 5)
    shop.now += 4 * 86_400
    shop.run("2", 1)
    shop.run("2", 1, agent="billing", state=True)
    first = shop.plan()
    shop.choose(reviews.set_ignored, shop.finding(), False)
    shop.collector.settle()

    assert (shop.plan(), first.calls) == (first, 8)


def test_a_corrected_class_sticks_and_the_old_plan_goes_at_once(shop):
    shop.run("1", clock=True)
    shop.choose(reviews.set_class, shop.finding(), "C")
    assert shop.plan() is None

    [finding] = shop.collector.settle().findings()
    assert (finding.fix, finding.declared) == ("attach", True)
    assert [step.fix for step in shop.plan().steps] == ["attach"]


def test_an_ignored_finding_leaves_the_plan_and_is_named_where_it_blocks_a_step(shop):
    shop.run("1", clock=True, state=True)
    clock, basket = shop.finding(), shop.finding("Basket")
    shop.choose(reviews.set_ignored, clock, True)
    shop.collector.settle()
    [left_out] = shop.plan().left_out

    assert (shop.standing(clock).state, shop.plan().steps) == ("ignored", [])
    assert (left_out.finding, "which you ignore" in left_out.why) == (basket.id, True)


def test_a_loss_is_drift_even_while_its_outline_is_missing(shop):
    shop.collector.send(spans_of(shop.records("1", 1, clock=True))[1:])

    causes = [stored.verdict.cause for stored in shop.collector.settle().calls()]

    assert (causes[1:], shop.collector.findings()) == (["drift"] * 6, [])
