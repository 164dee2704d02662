"""Simulated eyes for the verdict's tests."""

import datetime as dt
from dataclasses import replace

import numpy as np

from ml.exams import SECTORS, EyeRecord, RnflScan
from ml.simulation.fields import simulate_fields
from ml.verdict.analysis import analyse_eye

START = dt.date(2005, 1, 1)


def visits(count, days=183, start=START):
    return [start + dt.timedelta(days * i) for i in range(count)]


def fields(course, count=10, seed=0, dates=None, **options):
    return simulate_fields(course, eye="OD", dates=dates or visits(count), age=60, seed=seed, **options)


def scans(count=10, seed=0, rate=-0.54, sector_rate=0.0, level=90.0, dates=None, noise=1.5):
    """`sector_rate` is added to the inferotemporal sector's."""
    rng, dates = np.random.default_rng(seed), dates or visits(count)
    rates = rate + sector_rate * (np.array(SECTORS) == "ti")
    rows = [level + rates * (day - dates[0]).days / 365.25 + rng.normal(0, noise, 6) for day in dates]
    return tuple(
        RnflScan(
            eye="OD",
            date=day,
            age=60,
            device="Spectralis",
            sectors_um=dict(zip(SECTORS, row.tolist(), strict=True)),
        )
        for day, row in zip(dates, rows, strict=True)
    )


def changed(tests, loss_db):
    """`loss_db(visit, xy)` is taken from each field."""
    return tuple(
        replace(f, db=np.maximum(f.db - loss_db(i, f.xy), -2), device=None) for i, f in enumerate(tests)
    )


def analysis(tests=(), scans=(), **record):
    return analyse_eye(EyeRecord(fields=tuple(tests), scans=tuple(scans), **record))


def verdict(*args, **record):
    return analysis(*args, **record).verdict
