"""Would pressure or OCT improve the forecast?

GRAPE's Octopus fields have no norms, so mean sensitivity stands for MD. Each eye is forecast from each visit
to each later one at least a year on, by a robust linear fit, in ten folds by patient.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from ml.training import backtest, metrics
from ml.training.plain_forecasts import moving_average
from ml.training.recipes.reporting import data_folder

POINTS = [f"g{number}" for number in range(61) if number not in (21, 32)]
FIELDS = ["level", "newest", "slope", "spread", "age", "years"]
PRESSURE, OCT = ["mean_iop", "peak_iop", "newest_iop"], ["rnfl_mean", "rnfl_s", "rnfl_i"]
INPUTS = {
    "Fields alone": FIELDS,
    "With pressure": FIELDS + PRESSURE,
    "With baseline RNFL": FIELDS + OCT,
    "With both": FIELDS + PRESSURE + OCT,
}


def forecasts_to_make(folder: Path) -> pd.DataFrame:
    visits = pd.read_csv(folder / "visits.csv").drop_duplicates(POINTS).sort_values("years")
    rows = []
    for (patient, side), eye in visits.groupby(["patient", "eye"]):
        db, years, iop = eye[POINTS].to_numpy().clip(min=0), eye.years.to_numpy(), eye.iop.to_numpy()
        mean_db = db.mean(axis=1)
        for count in range(2, len(eye)):
            level, time = moving_average(mean_db[:count]), years[:count] - years[:count].mean()
            known = {
                "patient": patient,
                "eye": side,
                "level": level,
                "newest": mean_db[count - 1] - level,
                "slope": time @ mean_db[:count] / (time @ time + 4),
                "spread": db[:count].std(axis=1).mean(),
                "mean_iop": iop[:count].mean(),
                "peak_iop": iop[:count].max(),
                "newest_iop": iop[count - 1],
            }
            for later_db, ahead in zip(mean_db[count:], years[count:] - years[count - 1], strict=True):
                fell = later_db <= mean_db[count - 2 : count].mean() - 3
                rows.append(known | {"years": ahead, "change": later_db - level, "fell": fell})
    eyes = pd.read_csv(folder / "eyes.csv")[["patient", "eye", "age", *OCT]]
    return pd.DataFrame(rows).query("years >= 1").merge(eyes).dropna()


def main() -> None:
    table = forecasts_to_make(data_folder(__doc__, "GRAPE's visits.csv and eyes.csv"))
    fell, patients = table.fell.to_numpy(), table.patient.to_numpy()
    print(f"{len(table)} forecasts for {table.patient.nunique()} patients, with {fell.sum()} falls of 3 dB")
    errors, scores, folds = {}, {}, {"groups": patients, "cv": GroupKFold(10)}
    for name, columns in INPUTS.items():
        terms = StandardScaler().fit_transform(table[columns])
        said = cross_val_predict(HuberRegressor(alpha=10), terms, table.change, **folds)
        errors[name] = np.abs(said - table.change.to_numpy())
        scores[name] = cross_val_predict(
            LogisticRegression(C=0.1), terms, fell, method="decision_function", **folds
        )
        ratio = {(name, ""): backtest.ratio(errors[name], errors["Fields alone"])}
        [error] = backtest.with_intervals(ratio, fell, patients)
        auc = metrics.delong(fell, scores[name], scores["Fields alone"], patients)
        print(f"{name}: error {errors[name].mean():.2f} dB, over fields alone {error}; ", end="")
        print(f"AUC {auc.first_auc:.3f}, gain {auc.difference}")


if __name__ == "__main__":
    main()
