"""Rebuild the narrow `oct-maps` network from simulated eyes."""

import datetime as dt
from dataclasses import replace

import numpy as np
from PIL import Image

from ml.exams import Picture
from ml.models.cards import Card, Figure, Weights
from ml.models.contract import Case, stack
from ml.models.diagnostic import PICTURE_NAMES
from ml.models.map_checks import SIZE
from ml.models.map_inputs import ANY, MAPS
from ml.models.oct_maps import OctMaps
from ml.simulation.pictures import SimulatedEye, defect_mask, oct_map, simulated_eye
from ml.training import metrics
from ml.training.dataset import predict
from ml.training.examples import Examples, FitTask
from ml.training.recipes.fits.oct_maps import fit
from ml.training.recipes.guided_maps import guide
from ml.training.recipes.reporting import PrintedProgress, figure, ship

TRAIN, STOP, TEST = range(1100), range(5000, 5080), range(11_000, 11_200)
GUIDED = range(2000, 2600)
MODEL = OctMaps()
CARD = Card(
    name=MODEL.name,
    title=MODEL.title,
    task="Tells glaucoma from health in OCT maps, and shows where it looked with Grad-CAM.",
    inputs="Any of one day's RNFL and GCIPL thickness and deviation maps, each a picture of the map alone.",
    valid_range="Maps of 6 by 6 mm in the simulator's Cirrus-like colours. Demo patients only.",
    training_data=f"{len(TRAIN):,} simulated eyes, half with wedge defects; tested on {len(TEST)} others.",
    evidence="simulated diagnosis",
    results=(),
    limits=(
        "It has never seen a real map. These figures show that the network and its heatmaps work, and say "
        "nothing of accuracy in patients.",
        "It is VGG-19 with 8 to 32 filters a layer. A clinic trains the full width on its own graded eyes.",
        "A second training, on 600 more simulated eyes, rewarded heatmaps that lie in the known defect. A "
        "clinic's version learns from labels alone, so its heatmaps can be much worse: rate them.",
        "Heatmaps are judged on each map in which the simulated defect covers at least 5% of the area.",
    ),
    command="python -m ml.training.recipes.oct_maps",
    options={"maps": ANY, "axial_length": "without", "width": "narrow"},
)


def eye_of(seed: int) -> SimulatedEye:
    """Simulate the eye of this seed. Odd seeds have glaucoma, most of them early."""
    return simulated_eye(seed, seed % 2 * np.random.default_rng([seed, 9]).beta(1, 2.2))


def case_of(eye: SimulatedEye) -> Case:
    first, *others = (
        Picture(eye="OD", date=dt.date(2000, 1, 1), shows=k, pixels=oct_map(eye, k)) for k in MAPS
    )
    return Case(exam=first, others=tuple(others))


def examples_of(seeds: range) -> Examples:
    maps = [(np.stack([oct_map(eye_of(seed), kind) for kind in MAPS]),) for seed in seeds]
    return Examples(stack(maps), np.array(seeds) % 2)


def peaks_in_defect(weights: Weights, seeds: range) -> dict[str, list[tuple[bool, float]]]:
    """By map: whether each heatmap's peak is in the defect, and the defect's share of the map."""
    found: dict[str, list[tuple[bool, float]]] = {kind: [] for kind in MAPS}
    for eye in (eye for eye in map(eye_of, seeds) if eye.damage):
        heatmaps = MODEL.explain(weights, case_of(eye))
        for kind in MAPS:
            if (defect := defect_mask(eye, kind)).mean() >= 0.05:
                heat = np.asarray(
                    Image.fromarray(heatmaps[kind]).resize((SIZE, SIZE), Image.Resampling.BILINEAR)
                )
                found[kind].append((bool(heat.max() > 0 and defect.flat[heat.argmax()]), defect.mean()))
    return found


def study(weights: Weights, seeds: range) -> Card:
    examples, eyes = examples_of(seeds), np.array(seeds)
    inputs = {"all four maps": np.ones(4, np.uint8)}
    inputs |= {PICTURE_NAMES[kind]: keep for kind, keep in zip(MAPS, np.eye(4, dtype=np.uint8), strict=True)}
    figures, found = [], {}
    for name, keep in inputs.items():
        shown = Examples((examples.inputs[0] * keep[:, None, None, None],), examples.targets)
        found[name] = predict(MODEL, weights, shown)
        auc = metrics.auc_by_patient(examples.targets, found[name], eyes)
        figures.append(figure("This model", f"AUC, {name}", auc))
    plain = [MODEL.baselines(case_of(eye_of(seed)), {}) for seed in seeds]
    for name in list(plain[0])[:2]:
        scores = np.array([row[name] for row in plain])
        figures.append(figure(name, "AUC", metrics.auc_by_patient(examples.targets, scores, eyes)))
    peaks = peaks_in_defect(weights, seeds)
    for kind in MAPS:
        hit, area = np.mean(peaks[kind], axis=0).round(4)
        measure = f"Peak in the defect, {PICTURE_NAMES[kind]} ({len(peaks[kind])} eyes)"
        figures += [Figure("Grad-CAM", measure, hit), Figure("A random point", measure, area)]
    ratios = metrics.likelihood_ratios(examples.targets, found["all four maps"], eyes)
    return replace(CARD, results=tuple(figures), likelihood_ratios=tuple(ratios))


def main() -> None:
    task = FitTask(
        train=examples_of(TRAIN), stop=examples_of(STOP), options=CARD.options, progress=PrintedProgress()
    )
    tensors = guide(fit(task), CARD.options, list(map(eye_of, GUIDED)), PrintedProgress())
    ship(study(Weights(CARD, tensors), TEST), tensors)


if __name__ == "__main__":
    main()
