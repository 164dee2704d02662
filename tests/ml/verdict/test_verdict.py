import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from ml import codec
from ml.exams import SECTORS, Printed
from ml.fields.layout import GARWAY_HEATH, XY
from ml.simulation.fields import COURSES, Course
from ml.verdict.analysis import EyeAnalysis
from ml.verdict.anatomy import sector_of
from tests.ml.verdict.eyes import START, analysis, changed, fields, scans, verdict, visits


def states(make, seeds=8):
    return [make(seed).state for seed in range(seeds)]


def typed(field):
    return replace(
        field, xy=np.empty((0, 2)), db=np.empty(0), transcribed=True, device=Printed(md=field.device.md)
    )


def octopus(tests):
    return [replace(f, scale="octopus", pattern="G", strategy="Dynamic", device=None) for f in tests]


def test_sectors_are_garway_heaths():
    assert all(((sector_of(XY) == i) == GARWAY_HEATH[name]).all() for i, name in enumerate(SECTORS))


@pytest.mark.parametrize(("sector", "words"), [("ti", "upper arcuate"), ("ts", "lower arcuate")])
def test_local_loss_is_called_placed_and_measured(sector, words):
    result = analysis(fields(replace(COURSES["fast"], sector=sector)))
    found = result.verdict
    assert (found.state, found.where_sectors[0], found.diffuse) == ("progressing", sector, False)
    assert words in found.why and found.newest == visits(10)[-1]
    assert found.rate.low < found.rate.per_year < found.rate.high < -0.5
    assert min(result.sectors, key=lambda row: row.field.per_year).sector == sector
    assert result.events.alert == "likely"


def test_cataract_is_called_diffuse():
    found = [verdict(fields("cataract", seed=seed)) for seed in range(8)]
    assert all(v.state == "progressing" for v in found)
    assert sum(v.diffuse and "cataract" in v.qualifiers[0] for v in found) >= 6


def test_stable_eyes_settle_but_not_before_five_fields():
    assert states(lambda seed: verdict(fields("stable", seed=seed)), 20).count("no_change") >= 15
    assert verdict(fields("healthy", dates=visits(4, days=1000))).basis == "few_tests"
    assert verdict(fields("healthy", dates=visits(10, days=7))).state == "too_early"


def test_fast_loss_is_called_by_the_sixth_field():
    assert states(lambda seed: verdict(fields(Course(diffuse_rate_db=3), 6, seed))).count("progressing") >= 7


def test_recent_loss_after_a_long_quiet_spell_is_not_no_change():
    for seed in range(4):
        tests = changed(fields("healthy", 30, seed), lambda i, xy: max(i - 24, 0) * (sector_of(xy) == 5))
        assert verdict(tests).state in ("progressing", "suspect")


def test_never_no_change_at_the_floor():
    blind = changed(fields("healthy"), lambda i, xy: 50)
    island = changed(fields("healthy"), lambda i, xy: 50 * (np.hypot(*xy.T) > 5))
    for found in (verdict(blind), verdict(island), verdict(blind, scans())):
        assert (found.state, found.basis) == ("too_early", "floor")
    assert verdict(scans=scans(level=45)).basis == "floor"


def test_never_no_change_when_plr_is_positive(monkeypatch):
    monkeypatch.setattr("ml.verdict.decision.combine", lambda tests: 0.5)
    tests = changed(fields("healthy"), lambda i, xy: 2 * i * np.isin(np.arange(54), (6, 30, 48)))
    assert verdict(tests).state == "suspect" and "3 points" in verdict(tests).why


def test_never_no_change_across_an_unreviewed_operation():
    tests, day = fields("healthy"), visits(10)[4]
    assert verdict(tests).state == "no_change"
    assert verdict(tests, unreviewed_operations=(START - dt.timedelta(30),)).state == "no_change"
    assert verdict(tests, unreviewed_operations=(day,)).basis == "operation"
    assert verdict(fields("fast"), unreviewed_operations=(day,)).state == "progressing"


def test_one_losing_sector_is_never_no_change():
    for sector in range(6):
        for seed in range(3):
            tests = changed(
                fields("stable", seed=seed), lambda i, xy, s=sector: 0.75 * i * (sector_of(xy) == s)
            )
            assert verdict(tests).state != "no_change"


def test_a_poor_first_attempt_does_not_hide_loss():
    def learner(seed):
        return verdict(changed(fields("healthy", 6, seed), lambda i, xy: 4 if i == 0 else 0.6 * i))

    assert "no_change" not in states(learner)


def test_a_change_of_strategy_neither_makes_nor_hides_loss():
    slower, faster = ["SITA Faster"] * 5 + ["SITA Standard"] * 5, ["SITA Standard"] * 5 + ["SITA Faster"] * 5

    def with_step(strategies, seed, loss_db):
        plain = changed(fields("healthy", seed=seed), loss_db)
        return verdict([replace(f, strategy=s) for f, s in zip(plain, strategies, strict=True)])

    assert "progressing" not in states(lambda seed: with_step(slower, seed, lambda i, xy: 1.2 * (i >= 5)))
    hidden = states(lambda seed: with_step(faster, seed, lambda i, xy: 0.55 * i - 1.5 * (i >= 5)))
    assert "no_change" not in hidden
    assert "strategy changed" in with_step(faster, 0, lambda i, xy: 0).qualifiers[0]


def test_oct_alone_says_so():
    found = verdict(scans=scans())
    assert (found.state, found.oct_only, found.rate.unit) == ("no_change", True, "µm")
    assert "OCT alone" in found.why and "OCT only" in found.label


def test_oct_finds_what_the_fields_miss():
    found = verdict(fields("healthy"), scans(sector_rate=-4))
    assert (found.state, found.where_sectors[0]) == ("progressing", "ti")
    assert "inferotemporal nerve fibre layer" in found.why


def test_a_thickening_sector_is_not_loss():
    assert "progressing" not in states(lambda seed: verdict(scans=scans(seed=seed, sector_rate=5)))


@pytest.mark.parametrize(
    "other",
    [
        lambda: fields("cataract", pattern="10-2"),
        lambda: [replace(f, stimulus="V") for f in fields("fast")],
        lambda: octopus(fields("fast")),
    ],
)
def test_every_current_series_counts(other):
    found = verdict([*fields("healthy", seed=1), *other()])
    assert found.state == "progressing" and len(found.evidence) == 2
    assert found.rate.series != "24-2 SITA"


def test_ageing_is_taken_out_of_raw_series():
    aged = [replace(f, stimulus="V") for f in fields("healthy", dates=visits(20, days=365))]
    found = verdict(aged)
    assert found.state == "no_change" and abs(found.rate.per_year) < 0.04


def test_typed_in_md_can_show_loss_but_not_rule_it_out():
    assert verdict(map(typed, fields("fast"))).state == "progressing"
    assert verdict(map(typed, fields("healthy"))).state == "too_early"


def test_old_fields_do_not_vouch_for_today():
    found = verdict(fields("healthy"), scans(dates=visits(6, start=dt.date(2015, 1, 1))))
    assert found.state == "too_early" and "too old" in found.why


def test_a_replaced_series_stops_counting():
    old = fields("fast", strategy="Full Threshold")
    new = fields("healthy", dates=visits(10, start=dt.date(2012, 1, 1)))
    assert verdict([*old, *new[:4]]).state == "progressing"
    assert [e.series for e in verdict([*old, *new]).evidence] == ["24-2 SITA"]


def test_a_new_baseline_keeps_the_earlier_rate():
    dates = visits(12)
    result = analysis(fields("fast", 12), baselines=(dates[10],))
    assert (result.verdict.state, result.verdict.rate) == ("too_early", None)
    assert result.verdict.earlier_rate.tests == 10 and result.verdict.earlier_rate.high < 0


def test_rates_before_and_after_treatment():
    day = visits(16)[8]
    tests = fields(Course(diffuse_rate_db=2, slows_on=day, slows_to=0), 16)
    changes = (START - dt.timedelta(1), "timolol"), (day, "SLT"), (day + dt.timedelta(20), "stopping timolol")
    pressures = (START, 26), (day, 24), (visits(16)[-1], 14)
    before, after = analysis(tests, scans(16), treatment_changes=changes, pressures=pressures).periods
    assert (before.label, after.label) == ("Before SLT", "After SLT, stopping timolol")
    assert before.rates["field"].low < -2 < before.rates["field"].high
    assert after.rates["field"].low < 0 < after.rates["field"].high
    assert (before.rates["rnfl"].tests, before.mean_pressure, after.mean_pressure) == (9, 25, 14)


def test_a_newer_field_that_was_left_out_is_mentioned():
    *earlier, last = fields("healthy", 11)
    found = verdict([*earlier, replace(last, false_positives=0.4)])
    assert found.newest == earlier[-1].date and "left out" in found.qualifiers[0]


def test_other_disease_qualifies():
    assert "Macular hole" in verdict(fields("fast"), other_disease="Macular hole").qualifiers[0]


ODD_EYES = {
    "nothing": dict,
    "one field": lambda: {"tests": fields("stable", 1)},
    "all excluded": lambda: {"tests": [replace(f, excluded="lens rim") for f in fields("stable")]},
    "identical fields": lambda: {"tests": [replace(fields("stable", 1)[0], date=day) for day in visits(8)]},
    "one day": lambda: {"tests": [replace(f, date=START) for f in fields("stable")]},
    "no ages": lambda: {"tests": [replace(f, age=None) for f in fields("stable")]},
    "typed and tested": lambda: {"tests": [typed(f) if i % 2 else f for i, f in enumerate(fields("fast"))]},
    "only VFI typed": lambda: {"tests": [replace(typed(f), device=Printed(vfi=90)) for f in fields("fast")]},
    "one Octopus point": lambda: {
        "tests": [replace(f, xy=f.xy[:1], db=f.db[:1]) for f in octopus(fields("fast"))]
    },
    "100 fields": lambda: {"tests": fields("slow", dates=visits(100, days=60))},
    "200 scans": lambda: {"scans": scans(dates=visits(200, days=30))},
    "identical scans": lambda: {"scans": scans(rate=0, noise=0)},
    "global mean only": lambda: {
        "scans": [replace(s, sectors_um={"g": 90 - 2 * i}) for i, s in enumerate(scans())]
    },
    "one sector only": lambda: {
        "scans": [replace(s, sectors_um={"ti": 90 - 2 * i}) for i, s in enumerate(scans())]
    },
    "scans with gaps": lambda: {
        "scans": [
            replace(s, sectors_um={k: v for k, v in s.sectors_um.items() if k != SECTORS[i % 6]})
            for i, s in enumerate(scans())
        ]
    },
    "empty new period": lambda: {
        "tests": fields("fast"),
        "scans": scans(),
        "baselines": (dt.date(2020, 1, 1),),
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_EYES)
def test_odd_eyes_get_an_answer_that_can_be_stored(name):
    result = analysis(**ODD_EYES[name]())
    found = result.verdict
    assert found.why.endswith(".") and "nan" not in found.why and len(result.sectors) == 6
    assert found.change_p is None or 0 < found.change_p <= 1
    assert codec.decode(codec.encode(result), EyeAnalysis).verdict == found


def test_the_order_of_arrival_does_not_matter():
    tests, oct = fields("slow"), scans()
    assert verdict(tests, oct) == verdict(tests[::-1], oct[::-1])
