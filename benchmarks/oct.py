"""The RNFL analysis, the network with its heatmaps, the report page, `predict` and validation."""

import datetime as dt
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
import torch
from django.urls import reverse

from benchmarks.harness import ROOT, SHARED, Case, client
from clinic.jobs import running
from ml.exams import EyeRecord
from ml.models import cards, contract, device
from ml.models.rnfl_network import WINDOWS, build, heatmaps
from ml.models.rnfl_progression import DEFAULT_DEGREES, RnflProgression
from ml.oct.analysis import analyse_scans
from ml.oct.sectors import angle_from, angles
from ml.simulation.rnfl import simulate_scans, wedge
from ml.training.dataset import predict
from ml.training.recipes.rnfl_progression import cohort_dataset
from ml.training.validation import validate
from tests.support import make_patient

SCANS = {"small": 3, "usual": 20, "large": 200}


def cases(size: str) -> Iterator[Case]:
    count, model, weights = SCANS[size], RnflProgression(), cards.shipped(RnflProgression.name)
    dates = [dt.date(2010, 1, 1) + dt.timedelta(3650 * visit // count) for visit in range(count + 1)]
    scans = tuple(simulate_scans(dates, seed=1, losses=[wedge("ti", 4)], pixels=True))
    pairs, what = model.cases(contract.Eye(exams=scans), {}), f"1 eye, {count} follow-up scans"
    usual = size == "usual"

    def scored_with_heatmaps() -> None:
        model.score(weights, pairs)
        heatmaps(weights, contract.stack([model.prepare(pair, {}) for pair in pairs]), DEFAULT_DEGREES)

    @torch.inference_mode()
    def a_pass_a_window() -> None:
        network = device.network(weights, build)
        inside = torch.tensor(np.abs(angle_from(angles(), angles(WINDOWS)[:, None])) <= DEFAULT_DEGREES / 2)
        for pair in pairs:
            profiles, years = (torch.tensor(array)[None] for array in model.prepare(pair, {}))
            network(profiles, years)
            for window in inside:
                network(torch.where(window, profiles, profiles[:, :1]), years)

    def speed_up() -> str:
        seconds = []
        for run in (scored_with_heatmaps, a_pass_a_window) * 3:
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
        return f"{min(seconds[1::2]) / min(seconds[::2]):.1f} times as fast as one forward pass a window"

    yield Case("RNFL trends", "library", what, lambda: analyse_scans(EyeRecord(scans=scans)))
    yield Case("RNFL scores with heatmaps", "library", what, scored_with_heatmaps, 0.5 if usual else None)
    yield Case("RNFL heatmaps, both ways three times", "library", what, speed_up, repeat=1)
    yield Case("RNFL heatmaps at all five widths", "library", what, lambda: model.explain_all(weights, pairs))

    eye, browser = make_patient(scans).eyes.get(side="OD"), client("clinician")
    running.run_pending()
    for feature, address in (
        ("OCT report", reverse("review:oct_report", args=[eye.pk])),
        ("Grading an eye", reverse("grading:grade", args=[model.question, eye.pk])),
    ):
        yield Case(
            feature, "page", what, lambda address=address: browser.get(address), 1.0 if usual else None
        )

    cohort = cohort_dataset(10 * count, seed=1)
    scores = predict(model, weights, cohort.examples)
    yield Case(
        "Validation report",
        "library",
        f"{len(scores):,} examples",
        lambda: validate(cohort.rows, scores),
        repeat=1,
    )

    first, repeat = (SHARED / f"exports/spectralis-vol/circle_od_{name}.vol" for name in ("first", "repeat"))
    if first.exists():
        command = [sys.executable, ROOT / "manage.py", "predict", model.name, first, *[repeat] * count]
        yield Case(
            "predict rnfl-progression",
            "command",
            f"{count + 1} .vol files",
            lambda: subprocess.run(command, check=True, capture_output=True),
            repeat=1,
        )
