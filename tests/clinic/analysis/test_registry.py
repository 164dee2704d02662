import io
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.urls import reverse

from clinic import wiring
from clinic.analysis import evidence, model_reports, registry, results
from clinic.analysis.models import Explanation, ModelValidation, ModelVersion, Result
from clinic.demo import graded
from clinic.grading import grades, training
from clinic.grading.models import Grading
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.records import revisions
from clinic.records.models import Exam, Eye
from ml.models import cards
from ml.models.rnfl_progression import RnflProgression
from ml.training import dataset, loop, validation
from ml.training.dataset import TooFewEyes

NAME = "rnfl-progression"
KIND = f"model:{NAME}"


@pytest.fixture(autouse=True)
def only_this_model_and_short_runs(monkeypatch):
    others = {name: replace(kind, applies=lambda eyes: eyes.none()) for name, kind in wiring.RESULTS.items()}
    monkeypatch.setattr(wiring, "RESULTS", others | {KIND: wiring.RESULTS[KIND]})
    fit = loop.train
    monkeypatch.setattr(
        loop, "train", lambda build, lesson, plan: fit(build, lesson, replace(plan, epochs=2))
    )
    whole = validation.validate
    monkeypatch.setattr(validation, "validate", partial(whole, resamples=20))


@pytest.fixture
def label_eyes(eye_with, yearly_dates, monkeypatch):
    """Six worsening and six stable real patients with labels, which is made to be enough."""
    monkeypatch.setattr(RnflProgression, "min_eyes", 6)
    monkeypatch.setattr(dataset, "MIN_EYES_TO_VALIDATE", 6)

    def make(first_seed=0):
        for seed in range(first_seed, first_seed + 12):
            eye = eye_with(worsening=seed % 2, seed=seed)
            answer = {"answer": "progressing", "since": yearly_dates[2]} if seed % 2 else {"answer": "stable"}
            exams = [exam.pk for exam in eye.exams.all()]
            Grading.objects.create(
                eye=eye, question=NAME, state="imported", exams=exams, until=yearly_dates[-1], **answer
            )
        Job.objects.all().delete()

    return make


def report_on(eye):
    return model_reports.report(Eye.objects.get(pk=eye.pk), NAME)


def variant(sign=1, **changes):
    """The files of a version that scores a little otherwise than the shipped one, or the wrong way round."""
    shipped = cards.shipped(NAME)
    tensors = {**shipped.tensors, "decide.weight": shipped.tensors["decide.weight"] * np.float32(0.9 * sign)}
    card, data = cards.pack(replace(shipped.card, **changes), tensors)
    return cards.card_json(card), data


def test_the_score_is_stored_before_its_heatmap_and_each_job_can_run_twice(eye_with):
    eye = eye_with()
    assert report_on(eye).standing.state == "waiting"
    running.run_next("models")
    report = report_on(eye)
    assert (
        report.latest.score.probability > 0.9 and report.latest.explanation is None and report.explaining == 4
    )
    for _ in range(2):
        running.run_pending()
        assert (Result.objects.count(), Explanation.objects.count(), report_on(eye).explaining) == (1, 4, 0)
        Job.objects.update(status="queued")


def test_a_change_scores_again_only_what_it_touches(eye_with, work, monkeypatch):
    eye = eye_with()
    work()
    before = report_on(eye).latest.score
    with monkeypatch.context() as patch:
        patch.setattr(RnflProgression, "probabilities", None)
        revisions.changed([eye.pk])
        assert report_on(eye).scores == ()
        work()
    assert report_on(eye).latest.score == before and report_on(eye).latest.explanation
    eye.exams.filter(pk=eye.exams.first().pk).update(excluded="blink")
    revisions.changed([eye.pk])
    work()
    assert {score.others for score in report_on(eye).scores} == {(eye.exams.all()[1].pk,)}


def test_a_real_patient_gets_a_likelihood_ratio_only_after_validation_on_real_eyes(
    eye_with, label_eyes, work
):
    label_eyes()
    real, simulated = eye_with(), eye_with(simulated=True)
    work()
    assert report_on(simulated).latest.likelihood_ratio.value > 10
    report = report_on(real)
    assert (
        report.latest.likelihood_ratio is None
        and evidence.NOT_CHECKED in report.showing.notes
        and not report.showing.figures
    )
    training.start_validation(registry.active_version(NAME), None)
    work()
    stored = registry.report_of(ModelValidation.objects.get())
    assert stored.eyes == 12 and stored.auc.value > 0.95
    ModelValidation.objects.update(payload=results.codec.encode(replace(stored, beats_baseline=True)))
    assert report_on(real).latest.likelihood_ratio.value > 5
    ModelValidation.objects.update(payload=results.codec.encode(replace(stored, beats_baseline=False)))
    assert report_on(real).latest.likelihood_ratio is None and report_on(real).showing.warning
    ModelValidation.objects.update(simulated=True)
    assert evidence.NOT_CHECKED in report_on(real).showing.notes


def test_a_diagnosis_learned_from_simulation_is_not_run_on_real_patients(eye_with, work):
    version = registry.import_version(*variant(evidence="simulated diagnosis"), None)
    ModelVersion.objects.filter(pk=version.pk).update(active=True)
    real, simulated = eye_with(), eye_with(simulated=True)
    work()
    assert not real.results.exists() and report_on(real).showing.notes == (evidence.NOT_RUN,)
    assert report_on(simulated).latest.score.probability > 0.5
    call_command("predict", NAME, __file__, __file__, stdout=(out := io.StringIO()), stderr=io.StringIO())
    assert out.getvalue().count("not run on real patients") == 2


def test_too_few_eyes_are_refused_with_the_number_needed(eye_with, person):
    eye = eye_with()
    for name in "ab":
        grades.grade(eye, NAME, person("clinician", name=name), grades.Opinion("stable"))
    with pytest.raises(CommandError, match="There are 0 and 1: grade 20 more positive and 19 more negative"):
        call_command("train", NAME)
    assert not Job.objects.filter(queue="training").exists()


def test_a_version_that_has_not_beaten_its_baseline_cannot_be_activated(label_eyes, signed_in, work):
    label_eyes()
    admin, (card, data) = signed_in("admin"), variant(sign=-1)
    files = {"card": SimpleUploadedFile("card.json", card), "weights": SimpleUploadedFile("w", data)}
    admin.post(reverse("grading:import_version"), files)
    version = ModelVersion.objects.get(origin="imported")
    for reason in ("has not been validated", "did not beat"):
        assert reason in admin.post(reverse("grading:activate", args=[NAME, version.label]), follow=True).text
        work()
    assert registry.active_version(NAME).origin == "shipped"
    assert (
        b"".join(admin.get(reverse("grading:download_weights", args=[NAME, version.label])).streaming_content)
        == data
    )
    for action, args in (
        ("activate", [NAME, version.label]),
        ("validate", [NAME, version.label]),
        ("train", [NAME]),
    ):
        assert signed_in("clinician").post(reverse(f"grading:{action}", args=args)).status_code == 403


def test_files_that_are_not_a_version_of_this_model_are_refused(label_eyes):
    card, data = variant()
    for files, message in (
        ((b"\xff{", data), "card cannot be read"),
        ((card, data + b" "), "SHA-256"),
        (variant(name="other"), "The models are"),
        (variant(options={"width": "9999"}), "option"),
    ):
        with pytest.raises(cards.BadWeights, match=message):
            registry.import_version(*files, None)
    label_eyes()
    card, data = cards.pack(cards.shipped(NAME).card, {"stray": np.zeros(3)})
    job = training.start_validation(registry.import_version(cards.card_json(card), data, None), None)
    running.run_pending()
    job.refresh_from_db()
    assert job.status == "failed" and "do not fit" in job.message


def test_the_command_trains_a_version_that_is_never_validated_on_its_own_patients(label_eyes, work):
    label_eyes()
    call_command("train", NAME, stdout=(out := io.StringIO()), stderr=(progress := io.StringIO()))
    version = ModelVersion.objects.get(origin="trained")
    assert version.label in out.getvalue() and "%" in progress.getvalue() and not version.active
    training.train(version.job)
    assert ModelVersion.objects.filter(origin="trained").count() == 1
    with pytest.raises(TooFewEyes, match="not trained on"):
        training.start_validation(version, None)
    label_eyes(first_seed=12)
    training.start_validation(version, None)
    work()
    newer, own = map(registry.report_of, version.validations.all())
    assert newer.eyes == 12 and not set(newer.keys) & set(own.keys)


def test_an_earlier_releases_trained_card_stops_naming_the_vote(db):
    card = cards.shipped("field-progression").card
    versions = [registry.add_version(card, origin, None) for origin in ("trained", "imported")]
    import_module("clinic.analysis.migrations.0003_own_tasks").reword(apps, None)
    trained, imported = (registry.card_of(ModelVersion.objects.get(pk=one.pk)) for one in versions)
    assert "graders" in trained.task and replace(trained, task=card.task) == imported == card


def test_cancelled_training_leaves_no_version(label_eyes):
    label_eyes()
    training.start_training(NAME, {}, None)
    job = running.claim("training")
    training.cancel(Job.objects.all())
    running.perform(job)
    assert not ModelVersion.objects.filter(origin="trained").exists()


def test_the_demo_can_train_validate_activate_and_go_back(db, settings, signed_in, work):
    graded.populate()
    Job.objects.all().delete()
    with pytest.raises(
        TooFewEyes, match="There are 0 and 0"
    ):  # simulated eyes never train a real clinic's model
        training.start_training(NAME, {}, None)
    settings.DEMO = True
    admin, shipped = signed_in("admin"), registry.active_version(NAME)
    assert (
        "Waiting for the training worker"
        in admin.post(reverse("grading:train", args=[NAME]), follow=True).text
    )
    admin.post(reverse("grading:validate", args=[NAME, shipped.label]))
    work("training")
    trained = ModelVersion.objects.get(origin="trained")
    html = admin.get(reverse("grading:version", args=[NAME, trained.label])).text
    assert all(
        text in html
        for text in ("It beat its plain baseline", "First grader", "Global trend", shipped.label, "Sex")
    )
    assert registry.card_of(trained).evidence == "simulated change"

    eye = Eye.objects.first()
    Exam.objects.exclude(eye=eye).delete()
    revisions.changed([eye.pk])
    work()
    for version in (trained, shipped):
        admin.post(reverse("grading:activate", args=[NAME, version.label]))
        work()
        assert report_on(eye).standing.result.method_version == version.label
        assert report_on(eye).latest.explanation is not None
    assert sorted(eye.results.values_list("method_version", flat=True)) == [shipped.label, trained.label]
    assert admin.get(reverse("grading:models")).status_code == 200
