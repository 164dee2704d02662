"""The ten points that a 24-2C adds within 10 degrees. They all lie on the 10-2 grid, and take its norms."""

from dataclasses import dataclass

import numpy as np

from ml.exams import Field
from ml.fields.grids import EXTRA_24_2C, GRIDS
from ml.fields.norms import probability_level, shipped_norms
from ml.fields.series import MAX_DB, positions

_ON_10_2 = positions(GRIDS["10-2"], EXTRA_24_2C)


@dataclass(frozen=True, kw_only=True, eq=False)
class CentralPoints:
    """Arrays follow `xy`, in right-eye layout."""

    xy: np.ndarray
    sensitivity_db: np.ndarray
    total_deviation_db: np.ndarray
    total_deviation_p: np.ndarray  # 0.005, 0.01, 0.02, 0.05 or 1

    @property
    def depressed(self) -> int:
        """How many are below normal at p < 1%."""
        return int(np.count_nonzero(self.total_deviation_p <= 0.01))


def central_points(field: Field) -> CentralPoints | None:
    """A size III 24-2C's extra points against the norms. None for any other field, or if one is missing."""
    if field.pattern != "24-2C" or field.stimulus != "III" or field.age is None:
        return None
    where = positions(field.xy, EXTRA_24_2C)
    if where is None or not (field.db[where] <= MAX_DB).all():
        return None
    norms = shipped_norms("10-2")
    deviation = field.db[where] - norms.normal_db(np.array([field.age]))[0, _ON_10_2]
    return CentralPoints(
        xy=EXTRA_24_2C,
        sensitivity_db=field.db[where],
        total_deviation_db=deviation,
        total_deviation_p=probability_level(deviation[None], norms.total_limits_db[:, _ON_10_2])[0],
    )
