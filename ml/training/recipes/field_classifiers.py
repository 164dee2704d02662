"""Trains the six field classifiers on the vote of the six methods, as the study does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ml.exams import EyeRecord
from ml.fields.analysis import analyse_series
from ml.fields.change import NORMALISATIONS, pointwise_change
from ml.fields.maps import mean_deviation
from ml.fields.method import MIN_FIELDS
from ml.fields.norms import shipped_norms
from ml.fields.series import STUDY_KIND, split_series
from ml.models.cards import Card, Figure, Tensors
from ml.models.field_classifiers import BASELINE, THRESHOLD, TITLES, FieldClassifiers, six_scores
from ml.training import metrics
from ml.training.examples import Examples, FitTask, Progress, no_progress
from ml.training.recipes.fits.field_classifiers import fit
from ml.training.splits import patient_folds, patient_splits

MODEL = FieldClassifiers()


@dataclass(frozen=True)
class VotedEyes:
    """Eyes that the vote calls progressing (1) or stable (0). Boundary eyes have no label."""

    patients: np.ndarray
    targets: np.ndarray
    changes: dict[str, np.ndarray]  # (eyes, 52) for each normalisation
    boundary: int

    def examples(self, how: str) -> Examples:
        return Examples((self.changes[how],), self.targets)


def label_by_vote(eyes: Iterable[tuple[str, EyeRecord]]) -> VotedEyes:
    """Label each (patient id, record) by the vote. Raises ValueError if either class is too small."""
    patients, votes, kept = [], [], []
    for patient, record in eyes:
        for series in split_series(record).series:
            if series.kind == STUDY_KIND and len(series.fields) >= MIN_FIELDS:
                votes.append(analyse_series(series).vote)
                if votes[-1] != "boundary":
                    patients.append(patient)
                    kept.append(series)
    targets = np.array([vote == "progressing" for vote in votes if vote != "boundary"], int)
    if min(targets.sum(), (1 - targets).sum()) < MODEL.min_eyes:
        raise ValueError(
            f"Training needs {MODEL.min_eyes} eyes of each class with {MIN_FIELDS} or more fields; the vote "
            f"gave {targets.sum()} progressing and {(1 - targets).sum()} stable."
        )
    changes = {
        how: np.array([pointwise_change(s.years, s.total_deviation_db, how) for s in kept], np.float32)
        for how in NORMALISATIONS
    }
    return VotedEyes(np.array(patients), targets, changes, votes.count("boundary"))


def _held_out(voted: VotedEyes, how: str, progress: Progress) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each method's score and yes-or-no answer for every eye, from fits that never saw its patient."""
    examples = voted.examples(how)
    six, by_md = np.empty((len(voted.targets), len(TITLES))), np.empty(len(voted.targets), bool)
    md_loss = -mean_deviation(voted.changes[how], shipped_norms().sd_db)
    for fold, split in enumerate(patient_splits(voted.patients, voted.targets, MODEL.folds)):
        progress(fold / MODEL.folds, f"{how}: fold {fold + 1} of {MODEL.folds}")
        tensors = fit(FitTask(train=examples[split.train], stop=examples[split.stop], seed=fold))
        six[split.test] = six_scores(tensors, voted.changes[how][split.test])
        seen = np.r_[split.train, split.stop]
        by_md[split.test] = (
            md_loss[split.test] >= metrics.curve(voted.targets[seen], md_loss[seen]).youden()[0]
        )
    scores = {"This model": six.mean(axis=1)} | dict(zip(TITLES.values(), six.T, strict=True))
    return {name: (score, score >= THRESHOLD) for name, score in scores.items()} | {
        BASELINE: (md_loss, by_md)
    }


def _figures(
    voted: VotedEyes, name: str, scores: np.ndarray, called: np.ndarray, suffix: str
) -> Iterator[Figure]:
    curve = metrics.curve_of(voted.targets, scores)
    estimates = metrics.bootstrap(
        lambda weights: [curve(weights).auc(), metrics.balanced_accuracy(voted.targets, called, weights)],
        voted.targets,
        voted.patients,
    )
    for measure, estimate in zip(("AUC", "Balanced accuracy"), estimates, strict=True):
        yield Figure(name, measure + suffix, estimate.value, estimate.low, estimate.high)


def train_on_vote(
    voted: VotedEyes, how: str, source: str, command: str, progress: Progress = no_progress
) -> tuple[Card, Tensors]:
    """Weights for one normalisation, and a card that also compares the other two."""
    figures: list[Figure] = []
    for each in sorted(NORMALISATIONS, key=lambda each: each != how):
        for name, answers in _held_out(voted, each, progress).items():
            if each == how or name in ("This model", BASELINE):
                figures += _figures(voted, name, *answers, "" if each == how else f", trained on `{each}`")

    examples, stop = voted.examples(how), patient_folds(voted.patients, voted.targets, MODEL.folds) == 0
    tensors = fit(FitTask(train=examples[~stop], stop=examples[stop], progress=progress))
    positives = int(voted.targets.sum())
    auc = {figure.method: figure.value for figure in figures if figure.measure == "AUC"}
    card = Card(
        name=MODEL.name,
        title=MODEL.title,
        task=(
            "Six classifiers say whether an eye's point-wise change looks like that of eyes that the six "
            "methods vote progressing. The model's score is the mean of the six; 0.5 or more is a yes."
        ),
        inputs="The change in total deviation at each of the 52 points, scaled as the `normalisation` "
        "option says.",
        valid_range=f"{MIN_FIELDS} or more reliable 24-2 SITA fields, size III, in one baseline period.",
        training_data=(
            f"{source} {len(voted.targets)} eyes of {len(set(voted.patients))} patients, {positives} of them "
            f"progressing; {voted.boundary} boundary eyes were left out. Results are from {MODEL.folds} "
            "folds by patient, with intervals that resample patients."
        ),
        evidence="real",
        results=tuple(figures),
        limits=(
            "The label is the vote of the six methods, not a clinician's judgement. The figures measure "
            "agreement with that vote, which misses many eyes that are getting worse.",
            f"Only {positives} eyes were progressing, so the intervals are wide.",
            f"By AUC the six together {'beat' if auc['This model'] > auc[BASELINE] else 'do not beat'} "
            f"{BASELINE}.",
            "Both classes weighed the same in training, so a score is not this eye's probability.",
            "They see how much changed, not how noisy the tests were, and never feed the verdict.",
        ),
        command=command,
        options={"normalisation": how},
    )
    return card, tensors
