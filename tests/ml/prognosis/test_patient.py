import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from ml import codec
from ml.exams import EyeRecord
from ml.prognosis import courses
from ml.prognosis.life import years_left
from ml.prognosis.patient import WIDEST_FAN_DB, EyeFacts, on_day, prognose
from ml.prognosis.results import Outlook, Prognosis
from ml.simulation.fields import Course
from ml.verdict.analysis import analyse_eye
from tests.ml.prognosis.eyes import typed
from tests.ml.verdict.eyes import fields, scans

YEAR = dt.timedelta(365)
WOBBLE = np.array([0.2, -0.2] * 5)


def eye(tests=(), **record):
    record = EyeRecord(fields=tuple(tests), **record)
    return EyeFacts(record=record, verdict=analyse_eye(record).verdict)


def steady(md_db, **options):
    return eye(typed(md_db + WOBBLE, **options))


def losing(rate_db, md_db=-6, **options):
    return eye(typed(md_db - rate_db * np.arange(10) / 2 + WOBBLE, **options))


def test_life_expectancy_follows_the_table():
    assert (years_left(65, "M"), years_left(65, "F")) == (17.89, 20.45)
    assert years_left(67.5) == pytest.approx((17.89 + 20.45 + 14.39 + 16.54) / 4)
    assert years_left(10, "M") == pytest.approx(66.85) and years_left(110, "F") == 2.42


def test_a_prognosis_is_stored_whole():
    found = prognose(eye(fields("fast")), steady(-2), "F")
    again = codec.decode(codec.encode(found), Prognosis)
    assert codec.encode(again) == codec.encode(found) and again.right.in_five_years.db.shape == (52,)
    assert found.left.in_five_years is None and found.life_expectancy == found.age + years_left(
        found.age, "F"
    )


def test_a_progressing_eye_shows_where_its_own_rate_leads_and_is_never_calmed():
    facts = eye(fields(Course(diffuse_db=6, diffuse_rate_db=1.5)))
    found = prognose(facts, steady(-1)).right
    assert found.own_rate_db <= facts.verdict.rate.per_year + 1e-9
    assert found.own.md_db[-1] < -30 and (found.own.md_db[: len(found.usual.ages)] <= found.usual.md_db).all()
    assert found.outlook.chance > 0.95 > found.outlook.usual_chance and found.outlook.lifetime
    assert (
        "over 95% if nothing is changed" in found.outlook.text and "beyond the 10 years" in found.outlook.text
    )


def test_an_eye_that_progresses_with_a_flat_md_is_still_ranked_higher():
    quiet, judged = steady(-3), replace(steady(-3), state="progressing")
    before, after = prognose(quiet, quiet), prognose(judged, quiet)
    assert before.right.own is None and after.right.own_rate_db <= -0.3
    assert after.sight_at_stake_db > before.sight_at_stake_db


def test_a_probably_worsening_eye_is_projected_at_its_recent_rate_where_that_is_steeper():
    facts = eye(fields("stable"))
    recent = replace(facts.verdict.rate, per_year=-2, low=-3, high=-1)
    probably = replace(facts.verdict, state="suspect", reading="probably_worsening")
    rates = [
        prognose(replace(facts, verdict=verdict), steady(-2)).right.own_rate_db
        for verdict in (probably, replace(probably, recent_rate=recent))
    ]
    assert rates[0] <= -0.3 and rates[1] == pytest.approx(-2)


def test_the_order_follows_what_both_eyes_stand_to_lose():
    def stake(right, left):
        return prognose(right, left).sight_at_stake_db

    blind = replace(steady(-30), blind=True)
    in_order = [
        stake(blind, blind),
        stake(steady(0, age=25), steady(0, age=25)),
        stake(losing(1, age=88), steady(0, age=88)),
        stake(losing(1), steady(0)),
        stake(losing(1), blind),
        stake(losing(1), losing(1)),
    ]
    assert in_order == sorted(in_order) and in_order[0] == 0
    assert stake(steady(0), losing(1)) == pytest.approx(in_order[3])


def test_both_eyes_are_safer_than_either_unless_one_is_lost():
    found = prognose(losing(0.6), steady(-12))
    right, left = (each.outlook.chance for each in found.eyes)
    assert right * left < found.both.chance < min(right, left)
    for lost, reason in ((steady(-26), "already_severe"), (EyeFacts(blind=True), "blind")):
        found = prognose(losing(0.6), lost)
        assert found.left.outlook.withheld == reason and found.both.text == found.right.outlook.text
        assert prognose(lost, lost).both.withheld == reason


def test_two_even_chances_combine_as_correlated_normals_do():
    ends = -22 + courses.DEVIATES
    exact = 1 / 4 + np.arcsin(courses.FELLOW_CORRELATION) / (2 * np.pi)
    assert courses.chance_of_severe_loss(ends, ends) == pytest.approx(exact, abs=0.002)


WITHHELD = {
    "no_fields": lambda: eye([replace(f, false_positives=0.5) for f in fields("stable")], scans=scans()),
    "other_scale": lambda: eye(fields("stable", pattern="10-2")),
    "too_few_fields": lambda: eye(fields("stable"), baselines=(dt.date(2009, 6, 1),)),
    "no_age": lambda: steady(-4, age=None),
    "stale": lambda: steady(-4, start=dt.date(1999, 1, 1)),
}


@pytest.mark.parametrize("reason", WITHHELD)
def test_an_outlook_is_withheld_rather_than_guessed_and_the_eye_is_still_ranked(reason):
    found = prognose(WITHHELD[reason](), steady(-2))
    assert found.right.outlook == Outlook(withheld=reason) and found.right.usual is None
    assert found.right.outlook.text.startswith("No outlook") and found.both.withheld == "fellow_unknown"
    assert found.left.outlook.chance is not None and found.sight_at_stake_db > 0


def test_other_disease_withholds_everything_but_the_rank():
    stroke = eye(fields("fast"), other_disease="Stroke")
    for found in (prognose(stroke, steady(-2)), prognose(losing(1), steady(-2), neurological=True)):
        assert {o.withheld for o in (found.both, found.right.outlook, found.left.outlook)} == {
            "other_disease"
        }
        assert found.left.usual is None and found.sight_at_stake_db > 0


def test_an_empty_record_has_nothing_at_stake():
    found = prognose(EyeFacts(), EyeFacts())
    assert (found.both.withheld, found.age, found.sight_at_stake_db) == ("no_fields", None, 0)


def test_loss_on_another_scale_or_before_a_new_baseline_still_ranks():
    def stake(course, **record):
        pattern = record.pop("pattern", "24-2")
        return prognose(eye(fields(course, pattern=pattern), **record), steady(-2)).sight_at_stake_db

    falling, still = Course(diffuse_db=3, diffuse_rate_db=1.5), Course(diffuse_db=9)
    for record in ({"pattern": "10-2"}, {"baselines": (dt.date(2009, 6, 1),)}):
        assert stake(falling, **record) > 1.5 * stake(still, **record)


def test_an_outlook_lapses_with_its_fields():
    found = prognose(steady(-4), steady(-2))
    assert on_day(found, found.since + 2 * YEAR).both == found.both
    late = on_day(found, found.since + 6 * YEAR)
    assert late.both.withheld == late.right.outlook.withheld == "stale" and late.right.usual is None
    assert late.sight_at_stake_db == found.sight_at_stake_db


def test_no_range_is_too_wide_to_mean_anything():
    young, old = (prognose(steady(-14, age=age), steady(-14, age=age)).right for age in (25, 85))
    assert not young.outlook.lifetime and young.outlook.years == 10 and "too uncertain" in young.outlook.text
    assert (young.usual.high_db - young.usual.low_db).max() <= WIDEST_FAN_DB
    assert old.outlook.lifetime and not old.outlook.beyond_checked
