"""Real 24-2 series as arrays, for fitting."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ml.exams import DAYS_A_YEAR
from ml.fields.layout import NUMBERS
from ml.fields.norms import shipped_norms


@dataclass(frozen=True, eq=False)
class RealEye:
    patient: int  # counted from 0
    years: np.ndarray
    ages: np.ndarray
    db: np.ndarray  # (fields, 52), no lower than 0

    @property
    def held_out(self) -> bool:
        """From the half of the patients that the verdict's network never sees."""
        return self.patient % 2 == 0

    @property
    def normal_db(self) -> np.ndarray:
        return shipped_norms().normal_db(self.ages)

    @property
    def ageless_db(self) -> np.ndarray:
        """Each field as it would read at the newest age."""
        return np.maximum(self.db - self.normal_db + self.normal_db[-1], 0)


def read_eyes(path: Path) -> list[RealEye]:
    table = pd.read_csv(path, parse_dates=["date"]).sort_values(["patient", "eye", "date"])
    patients, ages = pd.factorize(table.patient)[0], table.age.to_numpy(float)
    db = table[[f"s{number}" for number in NUMBERS]].to_numpy(float).clip(min=0)
    years = (table.date - table.date.min()).dt.days.to_numpy() / DAYS_A_YEAR
    return [
        RealEye(int(patients[rows[0]]), years[rows] - years[rows[0]], ages[rows], db[rows])
        for rows in table.groupby(["patient", "eye"]).indices.values()
    ]
