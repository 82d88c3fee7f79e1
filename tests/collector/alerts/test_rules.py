import pytest

from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from tests.collector.alerts.support import (
    COLD,
    COMPACTION,
    EXPIRED,
    HEALTHY,
    HIT,
    PROVIDER,
    RELEASE,
    UNKNOWN,
    Made,
    at,
    by,
    drift,
    finding,
    states,
)

DAY = 1440


def test_an_alert_says_what_fell_since_which_release_why_and_at_what_cost(site):
    site.play(120, HEALTHY)
    site.release = "1.1"
    [alert] = site.play(6, drift())

    assert alert.title == "shop (gpt-4o) is losing its prompt cache: drift in “Task list”"
    # 2 calls a minute lose 9,000 tokens each, at $1.25 a million above the price of a read.
    assert alert.message.splitlines() == [
        "The hit rate fell from 90% to 72%. Avoidable losses rose from 0% to 18% of prompt tokens.",
        "It began at 2027-01-16 02:00 UTC with the new release 1.1. "
        "To blame: drift in “Task list”.",
        "At the rate when it fired, a full day loses about $32.40.",
    ]
    assert alert.finding == finding()


def test_a_release_that_ran_well_for_hours_is_not_called_new(site):
    site.play(10, HEALTHY)
    site.release = "1.1"
    site.play(120, HEALTHY)
    assert "UTC under release 1.1." in site.play(10, drift())[0].message


def test_an_unpriced_loss_is_given_in_tokens(site):
    site.model = "house-model"
    [alert] = site.regress()
    assert "a full day loses about 25,920,000 tokens with no known price" in alert.message
    assert "$" not in alert.message + alert.state


@pytest.mark.parametrize(
    ("minutes", "calls"),
    [
        pytest.param(90, [COLD] * 30 + HEALTHY, id="new conversations"),
        pytest.param(90, [COMPACTION] * 5 + HEALTHY, id="compaction"),
        pytest.param(90, [RELEASE] * 5 + HEALTHY, id="a slow roll-out"),
        pytest.param(5, [PROVIDER] * 10, id="a provider's hiccup"),
    ],
)
def test_expected_and_passing_losses_do_not_fire(site, minutes, calls):
    site.play(120, HEALTHY)
    site.play(minutes, calls)
    assert site.play(60, HEALTHY) == []


def test_an_edit_to_the_prompt_whose_misses_die_away_does_not_fire(site):
    site.play(120, HEALTHY)
    for calls in (9, 6, 2, 1, 1):
        site.play(1, drift(calls=calls))
    assert site.play(60, HEALTHY) == []


def test_conversations_that_come_back_after_an_edit_do_not_make_it_last(site):
    site.play(120, HEALTHY)
    assert site.play(30, [EXPIRED._replace(behind="Guidelines")] * 2 + [HIT] * 8) == []


def test_an_edit_that_dies_away_is_not_blamed_along_with_a_fault(site):
    site.play(120, HEALTHY * 2)
    for calls in (10, 2, 1, 0, 0, 0, 0):
        site.play(1, drift() + drift("Guidelines", calls))
    assert [alert.finding for alert in site.alerts()] == [finding()]


def test_entries_that_expire_on_a_quiet_night_do_not_fire_but_by_day_they_do(site):
    site.play(240, HEALTHY * 2 + [EXPIRED] * 2)
    assert site.play(120, [HIT, EXPIRED] * 2) == []
    assert states(site.play(60, HEALTHY + [EXPIRED] * 10)) == [("hit_rate", "firing")]


def test_a_provider_fires_the_slow_rule_only_by_missing_more_than_usual(site):
    assert site.play(180, [HIT] * 7 + [PROVIDER] * 3) == []
    [alert] = site.play(60, [HIT] * 4 + [PROVIDER] * 6)
    assert "from 63% to 36%" in alert.message
    assert "misses at the provider" in alert.message


def test_the_source_that_grew_is_blamed_and_not_the_largest(site):
    assert site.play(60, drift("Memory", 5) + HEALTHY) == []
    [alert] = site.play(10, drift("Memory", 5) + drift("Clock", 3))
    assert "“Clock”" in alert.message


def test_a_second_fault_fires_while_the_first_still_does(site):
    site.regress()
    site.play(30, drift())
    first, second = site.play(10, drift() + drift("Clock", 6))
    assert (first.ending, second.ending, "“Clock”" in second.message) == (None, None, True)


def test_a_quiet_service_is_judged_over_a_longer_window(site):
    site.play(DAY, [HIT], every=10)
    assert states(site.play(180, drift()[:1], every=10)) == [("avoidable_loss", "firing")]


def test_each_model_has_its_own_baseline(site):
    site.play(60, HEALTHY)
    site.model = "gpt-4.1"
    assert site.play(60, drift()) == []


def test_a_lasting_regression_does_not_become_the_baseline(site):
    site.regress()
    assert states(site.play(9 * DAY, drift(), every=60)) == [("avoidable_loss", "firing")]


def test_a_relapse_fires_again_however_long_the_first_fault_lasted(site):
    site.regress()
    site.play(600, drift())
    assert states(site.play(40, HEALTHY)) == [("avoidable_loss", "mended")]
    assert [alert.ending for alert in site.play(10, drift())] == ["mended", None]


def test_silence_is_no_recovery_until_it_has_lasted_a_week(site):
    site.regress()
    assert site.wait(6 * DAY * 60)[0].ending is None
    assert "A week had no calls, which is no sign of a fix." in site.wait(2 * DAY * 60)[0].state


def test_a_range_holds_the_alerts_that_were_firing_in_it(site):
    site.regress()
    [alert] = site.play(60, HEALTHY)
    assert site.alerts(first=80, last=81, service="shop") == [alert]
    assert site.alerts(last=59) == site.alerts(first=120) == []
    assert site.alerts(model="other") == site.alerts(agent="00000002") == []


def test_markers_that_begin_to_be_ignored_fire_though_no_prompt_can_fix_them(site):
    site.play(60, HEALTHY)
    [alert] = site.play(10, [Made(Cause.MARKER, "ignored markers", Fix.NONE)] * 10)
    assert "“ignored markers”" in alert.message


def test_of_two_faults_the_one_that_is_fixed_recovers_while_the_other_goes_on(hooked, webhook):
    hooked.play(60, HEALTHY)
    both = Made(Cause.MARKER, "cache marker", Fix.PLACE_MARKER, "Task list")
    hooked.play(10, [both] * 2 + [HIT] * 8)
    assert [alert.ending for alert in hooked.play(120, drift())] == [None, "mended"]
    assert webhook.kinds == ["failure", "failure", "success"]
    assert webhook.titles[-1] == "shop (gpt-4o) has recovered from the “cache marker”"
    assert "that still fire: 1." in webhook.requests[-1]["message"]


def test_small_faults_that_matter_only_together_get_one_alert(site):
    site.play(60, HEALTHY * 6)
    assert len(site.play(30, drift("A") + drift("B") + drift("C") + drift("D") + HEALTHY * 2)) == 1


def test_a_providers_misses_fire_while_a_drift_does(site):
    site.play(180, HEALTHY * 2)
    site.play(10, drift() + HEALTHY)
    alerts = site.play(90, drift() + [PROVIDER] * 5 + [HIT] * 5)
    assert states(alerts) == [("avoidable_loss", "firing"), ("hit_rate", "firing")]


def test_writes_that_nothing_reads_are_no_misses_of_reusable_tokens(site):
    unread = [Made(Cause.MARKER, UNREAD_WRITES, Fix.PLACE_MARKER)] * 5
    site.play(180, HEALTHY + unread)
    [alert] = site.play(60, [HIT] * 5 + [PROVIDER] * 5 + unread)
    assert "Misses rose from 0% to 50% of reusable tokens." in alert.message


def test_a_small_agents_collapse_is_not_lost_in_a_large_ones_traffic(site):
    site.play(60, HEALTHY * 6 + by([HIT] * 2, agent="refunds"))
    [alert] = site.play(8, HEALTHY * 6 + by(drift()[:2], agent="refunds"))
    assert alert.title.startswith("shop (gpt-4o, app.py:refunds) is losing")
    assert "The hit rate fell from 90% to 0%." in alert.message
    assert alert.finding == finding(agent="refunds")


def test_another_agents_calls_are_no_recovery(site):
    site.play(60, HEALTHY + by(HEALTHY, agent="refunds"))
    site.play(10, HEALTHY + by(drift(calls=8), agent="refunds"))
    assert [alert.ending for alert in site.play(120, HEALTHY)] == [None]
    assert [alert.ending for alert in site.play(40, by(HEALTHY, agent="refunds"))] == ["mended"]


def test_a_new_agent_is_held_against_its_models_baseline(site):
    site.play(60, HEALTHY)
    [alert] = site.play(10, HEALTHY + by(drift(calls=5), agent="refunds"))
    assert (alert.since, "“Task list”, in app.py:refunds." in alert.message) == (at(60), True)


def test_a_batch_of_an_agent_that_always_had_a_fault_does_not_fire(site):
    batch = by(drift(calls=9), agent="reports")
    site.play(10, batch)
    site.play(180, HEALTHY)
    assert site.play(30, HEALTHY + batch * 2) == []


def test_a_loss_that_can_no_longer_be_seen_is_no_recovery(site):
    site.regress()
    assert states(site.play(120, [UNKNOWN] * 9 + [HIT])) == [("avoidable_loss", "firing")]
    assert states(site.play(60, HEALTHY)) == [("avoidable_loss", "mended")]
