"""When the rules run, and on which minutes."""

import gc

from msgspec.structs import replace
from sqlalchemy import delete

from cachewhy.model.call import Call
from cachewhy_collector.alerts.detection.history import MinuteHistory
from cachewhy_collector.store.ids import first_id
from cachewhy_collector.store.records import pending
from cachewhy_collector.store.tables import PENDING
from testbed.alert_traffic import DAY, FAULT, Profile, Traffic, through_collector
from tests.collector.alerts.support import HEALTHY, HIT, START, Site, at, drift

WEEK_SECONDS = 7 * DAY


def test_a_minute_waits_for_calls_that_are_still_in_flight(site):
    fired = site.regress()[0].fired.timestamp()
    early = Site(site.path.with_name("early.db"))
    early.store(60, HEALTHY)
    early.store(10, drift())
    assert early.wait(fired + 59 - early.now) == []
    assert len(early.wait(1)) == 1


def test_minutes_behind_an_undiagnosed_one_wait_for_the_diagnosis(site):
    with site.database.write() as connection:
        pending.mark_arrived(connection, [Call(service="shop", id=first_id((START + 30) * 60))])
    assert site.regress() == []
    with site.database.write() as connection:
        connection.execute(delete(PENDING))
    assert len(site.wait()) == 1


def test_live_traffic_and_a_backlog_give_the_same_alerts(site):
    backlog = Site(site.path.with_name("backlog.db"))
    for calls in [HEALTHY] * 8 + [drift()] * 4 + [HEALTHY] * 6:
        site.play(7, calls)
        backlog.store(7, calls)
    assert [replace(alert, deliveries=[]) for alert in backlog.wait(WEEK_SECONDS)] == [
        replace(alert, deliveries=[]) for alert in site.alerts()
    ]
    assert [alert.ending for alert in site.alerts()] == ["mended"]


def test_a_baseline_that_arrives_after_the_fault_still_gives_the_alert(site):
    site.now += WEEK_SECONDS
    site.minute = START + 120
    assert site.play(30, drift()) == []
    site.restart()
    site.minute = START
    assert [alert.since for alert in site.play(120, HEALTHY)] == [at(120)]


def test_late_calls_are_judged_though_their_hour_has_also_grown(site):
    site.play(70, HEALTHY)
    site.minute -= 10
    site.store(8, drift())
    site.minute += 2
    assert [alert.since for alert in site.play(10, HEALTHY)] == [at(60)]


def test_an_alert_on_old_data_is_recorded_but_not_sent(hooked, webhook):
    hooked.now += DAY
    [alert] = hooked.regress()
    assert (alert.ending, "over an hour old" in alert.deliveries[0].why_not) == (None, True)
    [alert] = hooked.play(60, HEALTHY)
    assert (alert.ending, "calls that were old" in alert.deliveries[0].why_not) == ("mended", True)
    assert webhook.requests == []


def test_an_old_alert_is_sent_once_live_calls_show_the_same_fault(hooked, webhook):
    hooked.now += DAY
    hooked.regress()
    hooked.minute += 1440
    hooked.play(1, drift())
    assert webhook.kinds == ["failure"]


def test_a_new_diagnosis_takes_back_an_alert_that_nobody_was_told_of(site):
    site.now += DAY
    assert site.regress()
    site.minute -= 10
    assert site.play(10, HEALTHY) == []


def test_an_announced_alert_stands_though_its_minutes_are_diagnosed_anew(hooked, webhook):
    [before] = hooked.regress()
    hooked.minute -= 10
    assert [(a.id, a.message) for a in hooked.play(10, drift(calls=5))] == [
        (before.id, before.message)
    ]
    assert len(webhook.requests) == 1


def test_real_verdicts_on_noisy_traffic_fire_once_and_name_the_drifting_source(tmp_path):
    traffic = Traffic(Profile(20, 0.3, 0.03, nights=False), "test", 2 * 3600)
    traffic.serve(onset=6000, reach=0.2)
    [alert] = through_collector(traffic, tmp_path)
    assert alert.culprit.source == FAULT
    assert 0 < (alert.fired + 1 - START) * 60 - 6000 < 540


def minutes_held():
    gc.collect()
    return sum(len(each.minutes) for each in gc.get_objects() if type(each) is MinuteHistory)


def test_only_the_last_two_days_are_held_by_the_minute(site):
    before = minutes_held()
    site.play(7 * 1440, [HIT], every=5)
    assert 1440 / 5 < minutes_held() - before < 2 * 1440 / 5 + 7 * 24


def test_the_hours_before_a_long_weekend_are_the_baseline_after_it(site):
    site.play(120, HEALTHY)
    site.minute += 3 * 1440
    site.restart()
    [alert] = site.play(10, drift())
    assert (alert.since, alert.ending) == (at(120 + 3 * 1440), None)


def test_calls_that_are_days_late_are_judged_by_the_minute(site):
    site.play(60, HEALTHY)
    site.minute += 3 * 1440
    site.play(5, HEALTHY)
    site.minute = START + 60
    assert [alert.since for alert in site.play(10, drift())] == [at(60)]
