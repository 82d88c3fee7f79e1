"""The floor and the limit on money, and the figures that an alert gives."""

import pytest

from cachewhy_collector.alerts.amounts import dollars, rates
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.alerts.wording import money, percent
from tests.collector.alerts.support import (
    COLD,
    HEALTHY,
    HIT,
    PROVIDER,
    RELEASE,
    START,
    at,
    by,
    drift,
    finding,
    states,
)

DAY = 1440


@pytest.mark.parametrize(
    ("read", "text", "meant"),
    [
        (rates, "0.6 low=0.8", {"": 0.6, "low": 0.8}),
        (rates, "0.6,shop=0.8,", {"": 0.6, "shop": 0.8}),
        (rates, "shop=0.8,0.6", {"": 0.6, "shop": 0.8}),
        (rates, '"60%; Shop 10 = .8 batch=0"', {"": 0.6, "Shop 10": 0.8, "batch": 0}),
        (dollars, "$5, 2fa=$2.50", {"": 5, "2fa": 2.5}),
        (dollars, "5,2fa=1e3 '10 things'=3", {"": 5, "2fa": 1000, "10 things": 3}),
        (dollars, "shop=20, 5\r\n", {"": 5, "shop": 20}),
    ],
)
def test_limits_are_read_as_meant(read, text, meant):
    assert read(text) == meant


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (dollars, "1,000", "“1,000” could be one number or two"),
        (dollars, "2,50", "“2,50” could be one number or two"),
        (dollars, "shop=1,500.50", "“1,500.50” could be one number or two"),
        (dollars, "shop=1 000", "“1 000” could be one number or two"),
        (dollars, "5, 6", "two limits for every service"),
        (dollars, "a=5,a=6", "two limits for “a”"),
        (dollars, "5 USD", "“USD” is no limit"),
        (dollars, "shop:5", "“shop:5” is no limit"),
        (dollars, "shop= a=5", "“shop= a=5” is no limit"),
        (dollars, "-5", "“-5” is no amount"),
        (rates, "0,6", "“0,6” could be one number or two"),
        (rates, "80", "“80” is no hit rate"),
    ],
)
def test_a_limit_that_is_not_clear_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize("address", ["0.0.0.0", "[::]"])
def test_links_never_lead_to_the_address_that_a_container_listens_on(address):
    url = f"http://{address}:4318"
    links = AlertSettings().served_at(url).public_url, AlertSettings(public_url=url).public_url
    assert links == ("http://localhost:4318",) * 2


def test_a_floor_fires_without_a_baseline_and_recovers_only_well_above_it(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.1,shop=0.8")
    [alert] = hooked.play(10, [COLD] * 5 + HEALTHY)
    assert "was 60% in the hour to 2027-01-16 00:02 UTC, under the floor of 80%." in alert.message
    assert alert.since == at(0)
    assert states(hooked.play(70, [COLD] + [HIT] * 9)) == [("floor", "firing")]
    assert states(hooked.play(70, HEALTHY)) == [("floor", "within_limit")]
    assert webhook.titles[1] == "shop (gpt-4o) is back within its hit rate floor"


def test_a_floor_recovers_on_traffic_that_has_become_thin(site):
    site.restart(alert_min_hit_rate="0.8")
    site.play(10, [COLD] * 5)
    assert states(site.play(400, [HIT], every=5)) == [("floor", "within_limit")]


def test_a_floor_holds_for_each_agent_that_could_reach_it(site):
    site.restart(alert_min_hit_rate="0.6")
    [alert] = site.play(
        40, HEALTHY * 3 + by([COLD], agent="reports") + by(drift()[:1], agent="refunds")
    )
    assert alert.title.startswith("shop (gpt-4o, app.py:refunds) is under its hit rate floor")


def test_a_services_first_minutes_are_not_scaled_to_a_day(site):
    site.restart(alert_min_hit_rate="0.8")
    [alert] = site.play(5, drift(calls=8))
    assert "full day" not in alert.message + alert.state


def test_a_limit_on_money_covers_all_the_services_models_as_the_overview_does(site):
    site.restart(alert_max_loss_per_hour="1")
    calls = drift(calls=1) + by(drift(calls=1), model="gpt-4o-2024-08-06")
    assert site.play(44, calls) == []
    [alert] = site.play(1, [*calls, RELEASE])
    lost = money(site.get("/api/overview", last=44).json()["totals"]["cost"])
    assert alert.message.startswith(
        f"The hour to 2027-01-16 00:45 UTC lost {lost}, or $1.01 without expected and ignored "
        "losses, over the limit of $1.00."
    )
    assert states(site.play(30, HEALTHY)) == [("cost", "within_limit")]


def test_one_fault_is_one_message_however_many_rules_agents_and_models_it_trips(hooked, webhook):
    def everywhere(calls):
        return calls + by(calls, agent="refunds") + by(calls, model="gpt-4.1")

    hooked.restart(alert_min_hit_rate="0.6", alert_max_loss_per_hour="3")
    hooked.play(120, everywhere([PROVIDER] + [HIT] * 9))
    hooked.release = "1.1"
    [alert] = hooked.play(90, everywhere([PROVIDER, *drift(calls=5)[:9]]))
    assert {each.rule for each in alert.evidence} == {"avoidable_loss", "floor", "cost"}
    assert alert.blame == (
        "It began at 2027-01-16 02:00 UTC with the new release 1.1. "
        "To blame: drift in “Task list”, in app.py:chat and app.py:refunds."
    )
    hooked.play(180, everywhere([PROVIDER] + [HIT] * 9))
    assert webhook.kinds == ["failure", "success"]
    assert all(each.name.lower() in webhook.requests[1]["message"] for each in alert.evidence)


@pytest.mark.parametrize(
    "setting", [{}, {"alert_min_hit_rate": "0.89"}, {"alert_max_loss_per_hour": "0.05"}]
)
def test_every_rule_gives_a_fault_the_same_start_and_the_same_cost(site, setting):
    site.restart(**setting)
    site.play(120, HEALTHY)
    [alert] = site.play(10, drift())
    assert alert.since == at(120)
    assert alert.message.endswith("At the rate when it fired, a full day loses about $32.40.")


def test_a_card_gives_the_figures_of_the_overview_as_they_are_now(site):
    site.play(DAY, HEALTHY, every=5)
    site.play(60, drift(calls=8), every=5)
    [alert] = site.play(2 * DAY, drift(), every=5)
    now = site.now // 60 - START

    def overview(minutes):
        return site.get("/api/overview", first=now + 1 - minutes, last=now).json()["totals"]

    hour, day, ever = overview(60), overview(DAY), overview(9 * DAY)
    assert alert.state == (
        f"In the last hour the hit rate was {percent(hour['hit_rate'])}, and this fault lost "
        f"{money(hour['cost'])}. It has lost {money(ever['cost'])} since it began, "
        f"{money(day['cost'])} of it in the last 24 hours."
    )
    assert "fell from 90% to 18%" in alert.evidence[0].text


def test_a_limit_on_money_ends_when_the_calls_do(hooked, webhook):
    hooked.restart(alert_max_loss_per_hour="1")
    hooked.play(45, drift())
    [alert] = hooked.wait(2 * DAY * 60)
    assert (alert.ending, alert.recovered) == ("quiet", at(105))
    assert "An hour had no calls, which is no sign of a fix." in webhook.requests[1]["message"]


def test_a_card_says_when_the_calls_stopped(site):
    site.regress()
    assert site.wait(2 * DAY * 60)[0].state == (
        "Its last call was at 2027-01-16 01:09 UTC, and nothing since shows a fix. "
        "It has lost $0.22 since it began."
    )


def test_the_floor_of_a_fixed_fault_passes_to_the_one_that_goes_on(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.8")
    hooked.play(30, drift(calls=8) + drift("Clock", 4))
    first, second = hooked.play(90, HEALTHY + drift("Clock", 4))
    assert (first.finding, first.ending) == (finding(), "mended")
    assert (second.finding, second.ending) == (finding("Clock"), None)


@pytest.mark.parametrize("floor", ["", "0.5,shop=0"])
def test_removing_a_floor_closes_its_alert_and_claims_no_recovery(hooked, webhook, floor):
    hooked.restart(alert_min_hit_rate="0.8")
    hooked.play(10, [COLD] * 10)
    hooked.restart(alert_min_hit_rate=floor)
    assert states(hooked.wait()) == [("floor", "limit_changed")]
    assert "The hit rate floor was changed or removed" in webhook.requests[1]["message"]
    assert "recover" not in str(webhook.requests)


def test_a_lower_floor_that_is_still_not_reached_changes_nothing(hooked, webhook):
    hooked.restart(alert_min_hit_rate="0.8")
    hooked.play(10, [COLD] * 10)
    hooked.restart(alert_min_hit_rate="0.5")
    assert states(hooked.play(10, [COLD] * 10)) == [("floor", "firing")]
    assert webhook.kinds == ["failure"]
    assert states(hooked.play(60, HEALTHY)) == [("floor", "within_limit")]


def test_the_headline_tells_what_fires_now_whatever_the_range_and_the_filters(site):
    site.regress()
    assert "1 alert is firing</h1>" in site.get("/alerts", first=-500, last=-400).text
    assert "1 alert is firing outside these filters</h1>" in site.get("/alerts", model="o").text
