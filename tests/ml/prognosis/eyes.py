"""Eyes known by their indices alone, whose MDs a test can state outright."""

import numpy as np

from ml.exams import Field, Printed, years_between
from tests.ml.verdict.eyes import START, visits


def typed(mds, *, psds=None, days=183, age=65, start=START, eye="OD"):
    """A field for each MD. `age` is at the first."""
    return tuple(
        Field(
            eye=eye,
            date=date,
            age=None if age is None else age + years_between(start, date),
            pattern="24-2",
            xy=np.empty((0, 2)),
            db=np.empty(0),
            device=Printed(md=float(md), psd=None if psds is None else float(psds[i])),
        )
        for i, (date, md) in enumerate(zip(visits(len(mds), days, start), mds, strict=True))
    )
