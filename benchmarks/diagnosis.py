"""The diagnostic models: scores, explanations, `predict` and the eye's page."""

import datetime as dt
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django.core.management import call_command
from django.urls import reverse
from PIL import Image

from benchmarks.harness import Case, client
from clinic.jobs import running
from ml.models.cards import shipped
from ml.models.catalogue import MODELS
from ml.models.contract import Eye
from ml.simulation.pictures import KINDS, simulate_picture
from ml.simulation.rnfl import simulate_scans
from tests.support import make_patient

DAY = dt.date(2024, 5, 6)
EXPLANATIONS = {"disc-photo": ("LIME", 5), "bmo-disc": ("LIME", 5), "oct-maps": ("Grad-CAM", 1)}


def score(name: str, eye: Eye, explain: bool = False) -> None:
    model, weights = MODELS[name], shipped(name)
    found = model.cases(eye, weights.card.options)
    assert all(answer.probability is not None for answer in model.score(weights, found))
    if explain:
        model.explain_all(weights, found)


def cases(size: str) -> Iterator[Case]:
    count = {"small": 1, "usual": 10, "large": 100}[size]
    pictures = [simulate_picture(kind, eye="OS", date=DAY, seed=20_001, damage=0.5, age=60) for kind in KINDS]
    scans = simulate_scans(
        [DAY - dt.timedelta(days=90 * n) for n in range(count)][::-1], seed=1, eye="OS", age=50
    )
    eye = Eye(exams=(*pictures, *scans))
    yield Case("oct-sectors score", "library", f"{count} scans", partial(score, "oct-sectors", eye), 0.3)
    for name, (method, target_s) in EXPLANATIONS.items():
        yield Case(f"{name} score", "library", "1 eye", partial(score, name, eye), 0.3)
        yield Case(
            f"{name} score and {method}", "library", "1 eye", partial(score, name, eye, True), target_s, 2
        )

    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "photograph.jpg")
        Image.fromarray(pictures[-1].pixels).save(file, quality=92)
        run = partial(call_command, "predict", "disc-photo", *[file] * count, stdout=io.StringIO())
        yield Case("predict disc-photo, warm", "command", f"{count} photographs", run, 0.3 * count, 1)

    stored = make_patient(eye.exams, simulated=True).eyes.get(side="OS")
    running.run_pending()
    page = partial(client("clinician").get, reverse("review:diagnosis", args=[stored.pk]))
    yield Case("Diagnosis page", "page", f"6 pictures, {count} scans", page, 1)
