"""Rebuild `oct-sectors` from the labelled Spectralis table of Parra-Blesa et al."""

import argparse
import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from ml.exams import RnflScan
from ml.models.cards import Card, Figure, Weights
from ml.models.contract import Case, stack
from ml.models.oct_sectors import CIRCLE_MM, HEAD_NAMES, HEADS, OctSectors
from ml.oct import norms
from ml.oct.sectors import REGIONS
from ml.training import metrics
from ml.training.examples import Examples, FitTask
from ml.training.recipes.fits.oct_sectors import age_matching, fit
from ml.training.recipes.reporting import figure, ship
from ml.training.splits import patient_folds

COLUMNS = [[f"{layer}.{region.upper()}" for region in REGIONS] for layer in ("BMO", "Rim3.5")]
MODEL = OctSectors()
CARD = Card(
    name=MODEL.name,
    title=MODEL.title,
    task="Tells eyes under care for glaucoma or ocular hypertension from healthy eyes of the same age.",
    inputs="The global and six sector means of Spectralis minimum rim width, of the RNFL on the 3.5 mm "
    "circle, or of both; age; and the area of Bruch's membrane opening if it is known.",
    valid_range="Spectralis only. Ages 20 to 87, up to −6 D and 26 mm.",
    training_data="",
    evidence="real",
    positives="Glaucoma or ocular hypertension",
    results=(),
    limits=(
        "The positive label is the authors' own and includes ocular hypertension, so a high score is not a "
        "diagnosis of glaucoma and some positive eyes have no damage to find.",
        "Healthy eyes were defined partly by a normal OCT, which flatters every method here.",
        "Healthy people in the table are 19 years younger. Training and every figure weight the classes to "
        "the same ages in five-year bands, so the score assumes even odds before the scan, whatever the "
        "age.",
        "One study's eyes. The design was chosen on two thirds of the patients; the figures for the other "
        "third come from a fit to those two thirds.",
    ),
    command="python -m ml.training.recipes.oct_sectors spectralis_sectors_labelled.csv",
)


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).dropna(subset=[*COLUMNS[0], *COLUMNS[1]])
    return table[table["Age"] >= norms.AGES[0]]


def scan_of(row: pd.Series) -> RnflScan:
    rim, rnfl = (dict(zip(REGIONS, row[columns], strict=True)) for columns in COLUMNS)
    return RnflScan(
        eye="OD" if row["Eye"] == "R" else "OS",
        date=dt.date(2000, 1, 1),
        age=row["Age"],
        device="Spectralis",
        circle_mm=CIRCLE_MM,
        sectors_um=rnfl,
        rim_width_um=rim,
        disc={"bmo_area_mm2": row["BMO.Area"]},
    )


def held_out_scores(
    examples: Examples, um: np.ndarray, test: np.ndarray
) -> dict[tuple[str, str], np.ndarray]:
    """Each row's score by inputs and method, with every choice made on the other rows."""
    train, (z, ages) = examples[~test], examples[test].inputs
    weights = Weights(CARD, fit(FitTask(train=train, stop=train[np.arange(0)])))
    matching = age_matching(train.inputs[1], train.targets)
    scores = {}
    for head, layers in HEADS.items():
        hidden = np.where(np.array(layers)[:, None], z, np.nan)
        scores[head, "This model"] = MODEL.probabilities(weights, (hidden, ages))
        raw = um[:, list(layers)].reshape(len(um), -1)
        scaled = StandardScaler().fit(raw[~test]).transform(raw)
        plain = LogisticRegression(max_iter=1000).fit(scaled[~test], train.targets, matching)
        scores[head, "Plain logistic regression"] = plain.predict_proba(scaled[test])[:, 1]
        best = np.argmax(
            [metrics.curve_of(train.targets, -column)(matching).auc() for column in raw[~test].T]
        )
        scores[head, "Best single sector"] = -scaled[test, best]
    return scores


def matched_figures(
    scores: dict[str, np.ndarray], examples: Examples, patients: np.ndarray, inputs: str
) -> list[Figure]:
    matching = age_matching(examples.inputs[1], examples.targets)
    curves = {method: metrics.curve_of(examples.targets, values) for method, values in scores.items()}

    def statistics(drawn: np.ndarray) -> list[float]:
        aucs = [curve(drawn * matching).auc() for curve in curves.values()]
        return [*aucs, aucs[0] - aucs[1], curves["This model"](drawn * matching).sensitivity_at(0.9)]

    *aucs, gain, sensitivity = metrics.bootstrap(statistics, examples.targets, patients)
    return [
        *(
            figure(method, f"Age-matched AUC, {inputs}", auc)
            for method, auc in zip(curves, aucs, strict=True)
        ),
        figure("This model minus plain logistic regression", f"Age-matched AUC, {inputs}", gain),
        figure("This model", f"Sensitivity at 90% specificity, {inputs}", sensitivity),
    ]


def study(table: pd.DataFrame) -> tuple[Examples, Card]:
    inputs = stack([MODEL.prepare(Case(exam=scan_of(row)), {}) for _, row in table.iterrows()])
    examples = Examples(inputs, (table["Glaucoma"] == "Y").to_numpy(int))
    patients, um = table["Patient.Id"].to_numpy(), np.stack([table[columns] for columns in COLUMNS], axis=1)
    fold = patient_folds(patients, examples.targets)
    scores: dict[tuple[str, str], np.ndarray] = {}
    for k in range(MODEL.folds):
        for key, values in held_out_scores(examples, um, fold == k).items():
            scores.setdefault(key, np.empty(len(table)))[fold == k] = values
    figures = []
    for head, name in HEAD_NAMES.items():
        rivals = {method: values for (of, method), values in scores.items() if of == head}
        figures += matched_figures(
            rivals | ({"Age alone": inputs[1]} if head == "both" else {}), examples, patients, name
        )
    apart = patient_folds(patients, examples.targets, 3, seed=7) == 0
    rivals = {method: s for (of, method), s in held_out_scores(examples, um, apart).items() if of == "both"}
    figures += matched_figures(rivals, examples[apart], patients[apart], "both, in the third kept apart")
    ratios = metrics.likelihood_ratios(examples.targets, scores["both", "This model"], patients)
    return examples, replace(CARD, results=tuple(figures), likelihood_ratios=tuple(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = read_table(parser.parse_args().table)
    examples, card = study(table)
    data = (
        f"{len(table):,} real exams ({examples.targets.sum()} positive) of {table['Patient.Id'].nunique()} "
        "adults, labelled and published by Parra-Blesa, Sanchez-Alberca and Garcia-Medina (J Clin Med). "
        "Figures are from five folds by patient."
    )
    tensors = fit(FitTask(train=examples, stop=examples[np.arange(0)]))
    ship(replace(card, training_data=data), tensors)


if __name__ == "__main__":
    main()
