"""The registry's handling of pixels, with a model so plain that its answers are known."""

import csv
import datetime as dt
import io
from dataclasses import replace

import numpy as np
import pytest
from django.core.management import call_command
from django.urls import reverse
from PIL import Image

from clinic import wiring
from clinic.analysis import computing, model_reports, registry
from clinic.analysis.models import Explanation, ModelValidation
from clinic.grading import grades, training
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from ml.exams import Picture
from ml.models import cards, catalogue
from ml.models.contract import CannotTell, Case, Model

NAME = "brightness"


class Brightness(Model):
    name = title = NAME
    question = "diagnosis"
    kinds, shows, needs_pixels, min_eyes = ("picture",), ("disc_photo",), True, 5

    def cases(self, eye, options):
        return [Case(exam=exam) for exam in eye.exams if getattr(exam, "shows", "") in self.shows]

    def target(self, case, label):
        return label.answer == "glaucoma"

    def prepare(self, case, options):
        if not case.exam.pixels.any():
            raise CannotTell("Too dark.")
        return (case.exam.pixels[0, 0],)

    def baselines(self, case, options):
        return {"Unknown": np.nan}

    def probabilities(self, weights, inputs):
        return inputs[0][:, 0] / weights.tensors["full"]

    def explain(self, weights, case):
        return {"corner": case.exam.pixels[0, 0]}


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    card = replace(cards.shipped("rnfl-progression").card, name=NAME, evidence="real")
    cards.save_version(card, {"full": np.array([200.0])}, tmp_path / NAME)
    shipped, model = cards.shipped, Brightness()
    monkeypatch.setattr(
        cards, "shipped", lambda n: cards.load_version(tmp_path / n) if n == NAME else shipped(n)
    )
    monkeypatch.setitem(catalogue.MODELS, NAME, model)
    monkeypatch.setattr(training, "fit_of", lambda name: lambda task: {"full": np.array([255.0])})
    kind = registry.kind_of(NAME)
    monkeypatch.setattr(wiring, "RESULTS", {kind: wiring._scores_of(NAME)})
    monkeypatch.setattr(wiring, "AFTER_CHANGE", [computing.queue_changed])
    monkeypatch.setitem(wiring.JOBS, kind, queueing.JobKind(computing.run, "models"))


def photo(level, year=2020, shows="disc_photo"):
    return Picture(
        eye="OS", date=dt.date(year, 1, 1), shows=shows, pixels=np.full((80, 80, 3), level, np.uint8)
    )


def test_all_pictures_are_scored_before_the_newest_is_explained(patient_with, work):
    eye = patient_with([photo(50, 2019), photo(0), photo(100, 2021)]).eyes.get(side="OS")
    other = patient_with([photo(50, shows="rnfl_thickness")]).eyes.get(side="OS")
    running.run_next("models")
    assert [shown.score.probability for shown in model_reports.report(eye, NAME).scores] == [0.25, None, 0.5]
    running.run_next("models")
    assert Explanation.objects.get().exam.date.year == 2021
    work()
    assert model_reports.report(eye, NAME).scores[0].explanation["corner"].tolist() == [50] * 3
    assert Explanation.objects.count() == 2 and not other.jobs.exists()


def test_the_eye_on_screen_goes_ahead_of_a_backlog(patient_with):
    *backlog, watched = (patient_with([photo(50)]).eyes.get(side="OS") for _ in range(3))
    for _ in "score", "explanation":
        model_reports.report(watched, NAME)
        running.run_next("models")
    assert model_reports.report(watched, NAME).latest.explanation
    assert not any(eye.results.exists() for eye in backlog)


def test_predict_keeps_the_files_order(db, tmp_path):
    files = [tmp_path / name for name in ("a, b.png", "dark.png", "cut.png", "c.png")]
    for file, level in zip(files, (50, 0, 9, 100), strict=True):
        Image.fromarray(photo(level).pixels).save(file)
    files[2].write_bytes(files[2].read_bytes()[:60])
    call_command("predict", NAME, *map(str, files), stdout=(out := io.StringIO()))
    names, scores, reasons = zip(*list(csv.reader(io.StringIO(out.getvalue())))[1:], strict=True)
    assert names == tuple(map(str, files)) and scores == ("0.2500", "", "", "0.5000")
    assert reasons[1] == "Too dark." and reasons[2]


def test_graded_pictures_train_a_version_with_results_by_severity(patient_with, person, signed_in, work):
    graders = [person("clinician", name=name) for name in "ab"]
    for level in range(0, 220, 20):
        eye = patient_with([photo(level)]).eyes.get(side="OS")
        opinion = grades.Opinion("glaucoma", severity="early") if level > 100 else grades.Opinion("normal")
        for grader in graders:
            grades.grade(eye, "diagnosis", grader, opinion)
    Job.objects.all().delete()
    training.start_training(NAME, {}, None)
    work()
    validation = ModelValidation.objects.get()
    report = registry.report_of(validation)
    assert (report.auc.value, report.cannot_tell, report.severities[0].positives) == (1, 1, 5)
    page = signed_in("clinician").get(reverse("grading:version", args=[NAME, validation.version.label]))
    assert all(title in page.text for title in ("By severity", "By fold", "Scores by class"))
    assert [(fold.accuracy, fold.auc) for fold in report.folds].count((1, 1)) == 4  # 120 of 255 is under 0.5
    assert len(report.folds) == 5 and sum(fold.examples for fold in report.folds) == 10
