"""Rebuilds the shipped RNFL progression network: `python -m ml.training.recipes.rnfl_progression`."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from torch import nn

from ml.models.cards import Card, Tensors, Weights, save_version
from ml.models.device import load_into
from ml.models.rnfl_network import MAX_YEARS, RnflNetwork
from ml.models.rnfl_progression import RnflProgression, plain_scores
from ml.oct.sectors import PROFILE_POINTS, sector_weights
from ml.simulation.rnfl import smooth_noise, wedge_shape
from ml.simulation.rnfl_cohort import SimulatedEye, simulate_cohort, simulate_eye
from ml.training.dataset import Dataset, Row, predict
from ml.training.examples import Examples, FitTask
from ml.training.loop import Schedule, train
from ml.training.recipes.fits.rnfl_progression import turn_and_mirror
from ml.training.validation import Validation, validate

TRAINING_EYES, STOPPING_EYES, TEST_PATIENTS = 40_000, 2_500, 2_000
TRAINING_SEED, STOPPING_SEED, TEST_SEED = 100, 200, 300
CUT_WEDGES = 0.2  # of stable pairs
SCHEDULE = Schedule(epochs=6, batch_size=128, learning_rate=4e-3, weight_decay=0.01, augment=turn_and_mirror)

CARD = Card(
    name=RnflProgression.name,
    title=RnflProgression.title,
    task="Scores how much a follow-up circle scan looks thinner than its baseline, beyond ageing and noise.",
    inputs="Two RNFL thickness profiles of one eye, resampled to 768 points, and the years between them.",
    valid_range=(
        "One device and circle (3.3 to 3.7 mm); at least 256 points, 98% of them segmented, of 0 to 400 µm. "
        f"Intervals over {MAX_YEARS:.0f} years count as {MAX_YEARS:.0f}."
    ),
    training_data=(
        f"{2 * TRAINING_EYES:,} simulated eyes, and no real ones. The results are for both eyes of "
        f"{TEST_PATIENTS:,} further simulated patients, each follow-up scan against its baseline."
    ),
    evidence="simulated change",
    results=(),
    limits=(
        "The results are for simulated eyes, labelled by the simulator. Expect lower ones in a clinic.",
        "The score is not a probability until it has been validated on the clinic's own graded eyes.",
        "It reads two scans, so a segmentation error in either can look like change. Look at the B-scans.",
        "Thinning from any cause scores high, such as resolving oedema or a released vitreous traction.",
        "A narrow, shallow wedge on a steep flank of the profile can pass for a turn of the circle.",
        "An eye at the measurement floor can get worse without a high score.",
    ),
    command="python -m ml.training.recipes.rnfl_progression",
)


def training_eyes(count: int, seed: int) -> Iterator[SimulatedEye]:
    """Simulate eyes to learn from: many progress, and intervals run from days to the longest allowed."""
    for patient in range(count):
        random = np.random.default_rng([seed, patient])
        span = np.clip(random.lognormal(np.log(4), 0.7), 0.05, MAX_YEARS)
        years = np.r_[0, np.sort(random.uniform(0, span, 3)), span]
        yield simulate_eye(random, patient, random.uniform(25, 90), random.random() < 0.45, years)


def pairs(eyes: Iterable[SimulatedEye]) -> Examples:
    """Each scan after the first visit, with its baseline."""
    found = [
        (eye.profiles_um[[0, int(i)]].astype(np.float32), np.float32(eye.years[i]), int(eye.progressed[i]))
        for eye in eyes
        for i in np.flatnonzero(eye.years > 0)
    ]
    profiles, years, targets = map(np.array, zip(*found, strict=True))
    return Examples((profiles, years), targets)


def harden(examples: Examples, seed: int) -> Examples:
    """Augment in place, so that the network leans on neither the simulator's anatomy nor its habits of loss.

    Both scans of most pairs get the same further texture and scale. Some stable pairs get a longer interval,
    and some a wedge, anywhere, that is large enough to count.
    """
    random, (profiles, years) = np.random.default_rng(seed), examples.inputs
    for i, pair in enumerate(profiles):
        if random.random() < 0.7:
            texture = random.uniform(0, 0.09) * smooth_noise(random, 1, random.uniform(0.8, 4))[0]
            pair += pair.mean(axis=0) * (texture + random.uniform(-0.1, 0.3))
        if not examples.targets[i] and random.random() < 0.2:
            years[i] = random.uniform(years[i], MAX_YEARS)
        if not examples.targets[i] and random.random() < CUT_WEDGES:
            shape = wedge_shape(random.uniform(0, 360), random.uniform(14, 45), random.uniform(0.1, 4))
            pair[1] -= shape * (13 + random.exponential(9))
            examples.targets[i] = 1
    return examples


def steepen(examples: Examples, seed: int) -> Examples:
    """Augment in place with taller, sharper bundles, and small local disagreements between the two scans.

    On a steep flank a wedge looks much like a turn of the circle, and the network must tell them apart.
    """
    random = np.random.default_rng([seed, 1])
    for pair in examples.inputs[0]:
        if random.random() < 0.6:
            height = np.clip(pair.mean(axis=0) - 50, 0, 130)
            pair += random.uniform(0, 70) * (height / max(height.max(), 60)) ** random.uniform(1, 5)
        for _ in range(random.poisson(1.0)):
            shape = wedge_shape(random.uniform(0, 360), random.uniform(2, 7), 1.2)
            pair[random.integers(2)] += random.normal(0, 12) * shape
    return examples


def cohort_dataset(patients: int, seed: int) -> Dataset:
    """The test cohort's pairs. As in the study, the trend criteria read every scan up to the follow-up."""
    eyes, rows = list(simulate_cohort(patients, seed)), []
    for number, eye in enumerate(eyes):
        means = eye.profiles_um @ sector_weights(PROFILE_POINTS).T
        for i in np.flatnonzero(eye.years > 0):
            seen = [*(k for k in np.flatnonzero(eye.years <= eye.years[i]) if k != i), i]
            plain = plain_scores(eye.years[seen], means[seen])
            rows.append(Row(patient=eye.patient, eye=number, target=bool(eye.progressed[i]), baselines=plain))
    return Dataset(pairs(eyes), rows)


def evaluate(weights: Weights, patients: int, seed: int, resamples: int = 1000) -> Validation:
    dataset = cohort_dataset(patients, seed)
    return validate(dataset.rows, predict(RnflProgression(), weights, dataset.examples), resamples=resamples)


# Each stage goes on from the last: its epochs, the offset of its eyes' seeds, and its augmentations.
STAGES = ((6, 0, ()), (4, 0, (harden,)), (3, 10, (steepen, harden)))


def train_stage(stage: int, tensors: Tensors | None) -> Tensors:
    epochs, offset, augmentations = STAGES[stage]

    def examples(eyes: int, seed: int) -> Examples:
        found = pairs(training_eyes(eyes, seed + offset))
        for augment in augmentations:
            found = augment(found, seed + offset)
        return found

    def progress(fraction: float, message: str) -> None:
        print(f"\rStage {stage + 1} of {len(STAGES)}: {fraction:.0%} {message}", end="", file=sys.stderr)

    def build() -> nn.Module:
        return RnflNetwork() if tensors is None else load_into(RnflNetwork(), tensors)

    task = FitTask(
        train=examples(TRAINING_EYES, TRAINING_SEED),
        stop=examples(STOPPING_EYES, STOPPING_SEED),
        progress=progress,
    )
    return train(build, task, replace(SCHEDULE, epochs=epochs))


def ship(tensors: Tensors) -> None:
    found = evaluate(Weights(CARD, tensors), TEST_PATIENTS, TEST_SEED)
    save_version(replace(CARD, results=found.figures(), likelihood_ratios=found.likelihood_ratios), tensors)
    print(file=sys.stderr)
    print(found.conclusion)


def main() -> None:
    tensors = train_stage(0, None)
    for stage in range(1, len(STAGES)):
        tensors = train_stage(stage, tensors)
    ship(tensors)


if __name__ == "__main__":
    main()
