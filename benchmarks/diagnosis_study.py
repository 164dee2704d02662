"""`disc-photo` on another clinic's camera: GRAPE's 60 glaucomatous eyes, which come without healthy ones."""

import numpy as np
from PIL import Image

from benchmarks.harness import SHARED
from ml.models.cards import shipped
from ml.models.device import network
from ml.models.photo.network import build
from ml.models.photo.reading import locate
from ml.training.recipes.disc_photo import score_of


def main() -> None:
    weights, scores = shipped("disc-photo"), []
    for path in sorted((SHARED / "photos" / "grape").glob("*.jpg")):
        photo = Image.open(path).convert("RGB")
        found, _ = locate(network(weights, build), photo, None)
        scores.append([score_of(weights, photo), score_of(weights, photo.crop(tuple(found.box(1.4))))])
    print("| Pictures | Cannot tell | Score of 0.5 or more | Median score |\n|---|---|---|---|")
    for name, column in zip(("Whole", "Tight crops"), np.transpose(scores), strict=True):
        told = column[np.isfinite(column)]
        counts = f"{len(column) - len(told)} of {len(column)} | {(told >= 0.5).sum()} of {len(told)}"
        print(f"| {name} | {counts} | {np.median(told):.2f} |")


if __name__ == "__main__":
    main()
