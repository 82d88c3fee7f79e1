"""Muting an alert, and ignoring a finding."""

from cachewhy_collector.diagnosis.verdict import Cause, Fix
from tests.collector.alerts.support import COLD, HEALTHY, HIT, Made, by, drift, finding, states


def why_not(alert):
    return [each.why_not for each in alert.deliveries]


def test_a_mute_holds_across_a_restart_and_covers_the_recovery_but_no_relapse(hooked, webhook):
    hooked.mute(hooked.regress()[0], "recovery")
    hooked.restart()
    assert "1 alert is firing, 1 muted" in hooked.get("/alerts").text
    assert "Muted alert" in hooked.get("/").text
    assert why_not(hooked.play(60, HEALTHY)[0]) == [None, "The alert was muted."]
    assert webhook.kinds == ["failure"]
    assert not hooked.play(10, drift())[1].muted
    assert webhook.kinds == ["failure", "failure"]


def test_a_mute_holds_back_a_queued_message_until_its_time_is_up(hooked, webhook):
    webhook.status = 503
    hooked.mute(hooked.regress()[0], "1h")
    webhook.status = 200
    [alert] = hooked.play(59, drift())
    assert (why_not(alert), webhook.requests) == (["The alert is muted."], [])
    assert alert.muted_until.timestamp() == hooked.now + 60
    assert (hooked.play(1, drift())[0].muted, webhook.kinds) == (False, ["failure"])


def test_an_alert_that_recovers_while_muted_is_never_sent(hooked, webhook):
    webhook.status = 503
    hooked.mute(hooked.regress()[0], "4h")
    webhook.status = 200
    hooked.play(60, HEALTHY)
    assert why_not(hooked.wait(86_400)[0]) == ["The alert was muted."] * 2
    assert webhook.requests == []


def test_a_timed_mute_covers_the_faults_next_alert_and_no_other_fault(hooked, webhook):
    hooked.mute(hooked.regress()[0], "24h")
    hooked.play(60, HEALTHY)
    _, clock, relapse = hooked.play(10, drift() + drift("Clock"))
    assert (clock.muted, relapse.muted, webhook.titles[1:]) == (False, True, [clock.title])
    hooked.client.post(f"/alerts/{relapse.id}/unmute")
    hooked.wait()
    assert webhook.titles[2:] == [relapse.title]


def test_a_muted_fault_under_the_floor_does_not_hide_a_second_fall(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.8")
    hooked.play(120, HEALTHY)
    hooked.mute(hooked.play(70, drift())[0], "recovery")
    hooked.play(30, drift() + [COLD] * 20)
    assert webhook.titles[1:] == ["shop (gpt-4o) is under its hit rate floor"]


def test_a_mute_of_no_alert_or_for_no_known_time_is_refused(site):
    [alert] = site.regress()
    asked = (("0" * 16, "1h"), (alert.id, "for ever"))
    answers = [site.client.post(f"/alerts/{id}/mute", data={"duration": d}) for id, d in asked]
    assert [answer.status_code for answer in answers] == [404, 422]


def test_an_ignored_finding_trips_no_rule(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.8", alert_max_loss_per_hour="0.1")
    hooked.ignore(finding())
    hooked.play(60, HEALTHY)
    assert hooked.play(70, drift(calls=8)) == []


def test_a_fall_under_the_floor_is_not_blamed_on_an_ignored_finding(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.6")
    hooked.play(60, HEALTHY * 4 + drift(calls=1))
    hooked.ignore(finding())
    [alert] = hooked.play(40, drift(calls=1) + [COLD] * 40)
    assert (alert.finding, webhook.kinds) == (None, ["failure"])


def test_a_source_that_drifts_beside_an_ignored_one_is_sent(hooked, webhook):
    hooked.ignore(finding())
    hooked.play(60, HEALTHY)
    both = Made(Cause.DRIFT, "Task list", Fix.APPEND, behind="Clock")
    [alert] = hooked.play(10, [both] * 5 + [HIT] * 5)
    assert (alert.finding, webhook.titles) == (finding("Clock"), [alert.title])


def test_the_same_fault_in_another_agent_is_not_ignored(site):
    site.ignore(finding())
    site.play(60, HEALTHY + by(HEALTHY, agent="refunds"))
    [alert] = site.play(10, drift(calls=9) + by(drift(), agent="refunds"))
    assert alert.findings == [finding(agent="refunds")]
    assert "a full day loses about $32.40" in alert.message


def test_ignoring_closes_a_firing_alert_and_heeding_it_again_brings_it_back(hooked, webhook):
    hooked.regress()
    hooked.ignore(finding())
    assert states(hooked.wait()) == [("avoidable_loss", "ignored")]
    assert webhook.titles[1] == "An alert of shop (gpt-4o) is closed"
    assert len(hooked.play(5, drift())) == 1
    assert "no longer ignored" not in hooked.get("/alerts").text
    hooked.ignore(finding(), False)
    assert "no longer ignored, so new calls can fire" in hooked.get("/alerts").text
    hooked.play(5, drift())
    assert webhook.kinds == ["failure", "success", "failure"]
