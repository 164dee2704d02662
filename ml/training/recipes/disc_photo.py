"""Rebuild `disc-photo` from HYGD and DINOv2-small. It takes about 25 minutes of one core."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.torch import load_file

from ml.models.cards import Card, Figure, Tensors, Weights
from ml.models.contract import CannotTell, stack
from ml.models.device import load_into, network
from ml.models.disc_photo import DiscPhoto
from ml.models.photo import reading
from ml.models.photo.finder import find_disc
from ml.models.photo.network import DiscNetwork, build
from ml.training import metrics
from ml.training.recipes.photo import grader_training
from ml.training.recipes.photo.cameras import other_camera
from ml.training.recipes.photo.finder_training import train_finder
from ml.training.recipes.photo.finishing import finish, with_other_edges
from ml.training.recipes.reporting import PrintedProgress, figure, ship
from ml.training.splits import patient_folds

TEST_SHARE = 0.25
MODEL = DiscPhoto()
CARD = Card(
    name=MODEL.name,
    title=MODEL.title,
    task="Tells glaucoma from its absence in a colour photograph, and explains itself with LIME.",
    inputs="A colour photograph of the whole fundus or of the disc alone. The disc is found and cropped "
    "first.",
    valid_range="A disc of at least 40 pixels across, in focus. Not red-free, infrared or ultra-widefield "
    "pictures. Up to −6 D and 26 mm.",
    training_data="",
    evidence="real",
    results=(),
    limits=(
        "It was trained at one clinic, on one camera, and misses much more glaucoma on other cameras: "
        "validate it on the clinic's own graded eyes.",
        "In that clinic's photographs, glaucoma often comes with peripapillary atrophy and a tilted disc. "
        "Myopia and age can therefore raise the score, as can a large healthy cup.",
        "In that clinic's healthy eyes the disc is often at the edge of the field. The edge is painted "
        "over, but some of that hint may remain, so one figure is measured with the edge made alike in both "
        "classes.",
        "The score assumes even odds before the photograph. A low one does not rule out glaucoma.",
        "The imitated cameras are the same kind of change that training used, and no substitute for a real "
        "one.",
    ),
    command="python -m ml.training.recipes.disc_photo HYGD_FOLDER",
)


def read_labels(folder: Path) -> pd.DataFrame:
    """Each photograph's `path`, and its patient's `part`: learn, stop or test."""
    table = pd.read_csv(folder / "labels.csv")
    table["path"] = [folder / file for file in table["file"]]
    rng, has = np.random.default_rng(0), table.groupby("patient")["glaucoma"].max()
    groups = [rng.permutation(has.index[has == label]) for label in (0, 1)]
    tested = table["patient"].isin(
        np.concatenate([group[: round(len(group) * TEST_SHARE)] for group in groups])
    )
    fold = patient_folds(table["patient"][~tested].to_numpy(), table["glaucoma"][~tested].to_numpy(), 6)
    table["part"] = "test"
    table.loc[~tested, "part"] = np.where(fold == 0, "stop", "learn")
    return table


def photos(table: pd.DataFrame) -> Iterator[Image.Image]:
    return (Image.open(path).convert("RGB") for path in table["path"])


def located(module: DiscNetwork, table: pd.DataFrame) -> Iterator[grader_training.Labelled]:
    for photo, glaucoma in zip(photos(table), table["glaucoma"], strict=True):
        disc, belief = find_disc(module.finder, photo)
        if belief >= reading.MIN_BELIEF:
            yield photo, disc, bool(glaucoma)


def foreign_crop(rng: np.random.Generator, photo: Image.Image, found: reading.Reading) -> Image.Image:
    """A tight crop, off centre, as another camera might have taken it."""
    box = found.box(rng.uniform(1.15, 1.6)) + np.tile(rng.normal(0, 0.04 * found.disc.diameter, 2), 2)
    return other_camera(rng, photo.crop(tuple(box)).resize((224, 224), Image.Resampling.BICUBIC))


def score_of(weights: Weights, photo: Image.Image) -> float:
    """One picture's score, or NaN for "cannot tell"."""
    try:
        return float(MODEL.probabilities(weights, stack([reading.read(photo, None, weights).inputs]))[0])
    except CannotTell:
        return np.nan


def scores_of(weights: Weights, table: pd.DataFrame) -> pd.DataFrame:
    rng, rows, module = np.random.default_rng(2), [], network(weights, build)
    readings = [reading.locate(module, photo, None)[0] for photo in photos(table)]
    labelled = [
        (photo, found.disc, bool(y))
        for photo, found, y in zip(photos(table), readings, table["glaucoma"], strict=True)
    ]
    for (photo, disc, _), (even, *_), found in zip(
        labelled, with_other_edges(rng, labelled), readings, strict=True
    ):
        whole = score_of(weights, photo)
        evened = MODEL.probabilities(weights, stack([reading.cut_views(even, disc).inputs]))[0]
        rows.append(
            {
                "whole": whole,
                "evened": evened if np.isfinite(whole) else np.nan,
                "cropped": score_of(weights, foreign_crop(rng, photo, found)),
                "pale": reading.pale_share(found.tight),
                "place": -abs(disc.x / photo.width - 0.5),
            }
        )
    return pd.DataFrame(rows, index=table.index).join(table[["patient", "glaucoma"]])


def figures_of(scores: pd.DataFrame) -> list[Figure]:
    def auc(column: str, by_patient: bool) -> metrics.Estimate:
        rows = scores.dropna(subset=[column])
        rows = rows.groupby("patient", as_index=False).mean() if by_patient else rows
        return metrics.auc_by_patient(*(rows[name].to_numpy() for name in ("glaucoma", column, "patient")))

    rows = scores.dropna(subset=["whole"])
    targets, patients = rows["glaucoma"].to_numpy(), rows["patient"].to_numpy()
    at_half = metrics.bootstrap(
        lambda drawn: metrics.rates(targets, rows["whole"] >= 0.5, drawn), targets, patients
    )
    return [
        figure("This model", "AUC of single photographs", auc("whole", False)),
        figure("This model", "AUC by patient (mean score)", auc("whole", True)),
        figure(
            "This model", "AUC by patient, the field's edge made alike in both classes", auc("evened", True)
        ),
        figure("Pale share of the disc", "AUC by patient (mean score)", auc("pale", True)),
        figure("The disc's place in the frame", "AUC by patient (mean score)", auc("place", True)),
        figure("This model", "Sensitivity at a score of 0.5", at_half[0]),
        figure("This model", "Specificity at a score of 0.5", at_half[1]),
        figure("This model", "AUC of single tight crops, imitated cameras", auc("cropped", False)),
        Figure("This model", '"Cannot tell", whole photographs', round(scores["whole"].isna().mean(), 4)),
        Figure("This model", '"Cannot tell", those crops', round(scores["cropped"].isna().mean(), 4)),
    ]


def publish(table: pd.DataFrame, tensors: Tensors) -> None:
    test = table[table["part"] == "test"]
    scores = scores_of(Weights(CARD, tensors), test)
    told = scores.dropna(subset=["whole"])
    ratios = metrics.likelihood_ratios(*(told[name].to_numpy() for name in ("glaucoma", "whole", "patient")))
    data = (
        f"{len(table) - len(test)} real photographs from HYGD (Abramovich et al., PhysioNet, doi "
        "10.13026/m92s-0z95), labelled by a full clinical work-up, with simulated discs and grafted cups. "
        f"Tested on the {len(test)} photographs of {test['patient'].nunique()} other patients. It starts "
        "from DINOv2-small (Meta AI, Apache-2.0)."
    )
    ship(
        replace(CARD, training_data=data, results=tuple(figures_of(scores)), likelihood_ratios=tuple(ratios)),
        tensors,
    )


def main() -> None:
    from huggingface_hub import hf_hub_download

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="square photographs and labels.csv: file, patient, glaucoma"
    )
    table = read_labels(parser.parse_args().folder)
    published = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    learn, stop = (table[table["part"] == part] for part in ("learn", "stop"))
    module = DiscNetwork().eval()
    load_into(
        module.finder,
        train_finder(map(np.asarray, photos(table[table["part"] != "test"])), PrintedProgress()),
    )
    grader = grader_training.train_grader(
        published, located(module, learn), located(module, stop), PrintedProgress()
    )
    load_into(module.grader, grader)
    publish(table, finish(module, published, list(located(module, learn)), list(located(module, stop))))


if __name__ == "__main__":
    main()
