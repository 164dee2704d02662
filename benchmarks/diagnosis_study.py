"""`disc-photo` on other clinics' cameras: HRF's 30 eyes, and GRAPE's disc crops, which are all glaucoma."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import SHARED
from ml.models.cards import shipped
from ml.training.metrics import auc
from ml.training.recipes.disc_photo import score_of


def row(name: str, paths: list[Path]) -> str:
    scores = np.array([score_of(shipped("disc-photo"), Image.open(path).convert("RGB")) for path in paths])
    told = np.isfinite(scores)
    scores, glaucoma = scores[told], np.array([not path.stem.endswith("_h") for path in paths])[told]
    found = f"{(scores[glaucoma] >= 0.5).sum()} of {glaucoma.sum()}"
    area = "" if glaucoma.all() else f"{auc(glaucoma, scores):.2f}"
    return f"| {name} | {(~told).sum()} of {len(paths)} | {found} | {area} |"


def main() -> None:
    print("| Set | Cannot tell | Glaucoma with a score of 0.5 or more | AUC |\n|---|---|---|---|")
    for name, folder in (("HRF", SHARED / "photos" / "hrf"), ("GRAPE", SHARED / "grape" / "roi")):
        print(row(name, sorted(folder.glob("*.jpg"))), flush=True)


if __name__ == "__main__":
    main()
