from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ml.models.bmo_disc import BmoDisc, centre_of
from ml.models.cards import Weights, shipped
from ml.models.contract import Case, Label, stack
from ml.models.disc_photo import DiscPhoto
from ml.models.photo import reading
from ml.models.photo.framing import filled
from ml.training import metrics
from ml.training.examples import Examples, FitTask
from ml.training.recipes import disc_photo as rebuild
from ml.training.recipes.fits import disc_photo as fitting


def test_the_bmo_crop_is_the_centre_and_a_centre_may_come_alone(score, picture):
    overview = picture("bmo_overview")
    _, (left, top, right, bottom) = centre_of(Case(exam=overview))
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((440, 440), abs=6)
    alone = replace(overview, pixels=overview.pixels[220:660, 220:660])
    assert score("bmo-disc", alone).probability == pytest.approx(
        score("bmo-disc", overview).probability, abs=0.1
    )


def test_bmo_labels_are_early_ntg_against_suspect(picture):
    labels = [Label(answer=answer) for answer in ("ntg", "suspect", "normal", "glaucoma")]
    labels.append(Label(answer="ntg", severity="severe"))
    case = Case(exam=picture("bmo_overview"))
    assert [BmoDisc().target(case, label) for label in labels] == [True, False, None, None, None]


def test_the_edge_of_the_field_is_painted_over():
    view = np.full((112, 112, 3), (150, 70, 30), np.uint8)
    cut = view.copy()
    cut[:, 80:] = 2
    assert np.array_equal(filled(cut), view)


@pytest.mark.parametrize("diameters", [1.2, 1.8, 4])
def test_a_crop_of_another_clinics_photograph_shows_the_same_disc(shared, diameters):
    photo = Image.open(shared / "photos" / "grape" / "1_OD_1.jpg")
    whole = reading.read(photo, None)
    box = whole.box(diameters)
    disc = reading.read(photo.crop(tuple(box)), None).disc
    assert (disc.x + box[0], disc.y + box[1]) == pytest.approx((whole.disc.x, whole.disc.y), abs=12)
    assert disc.diameter == pytest.approx(whole.disc.diameter, rel=0.15)


def test_a_large_wide_picture_scores_like_the_original(shared):
    photo, weights = Image.open(shared / "photos" / "grape" / "1_OD_1.jpg"), shipped("disc-photo")
    wide = photo.crop((-220, 0, 1120, 900)).resize((2680, 1800))
    assert rebuild.score_of(weights, wide) == pytest.approx(rebuild.score_of(weights, photo), abs=0.08)


def test_held_out_patients_are_told_apart(shared):
    table = rebuild.read_labels(shared / "photos" / "hygd")
    assert (table.groupby("patient")["part"].nunique() == 1).all()
    sample = table[table["part"] == "test"].drop_duplicates("patient").groupby("glaucoma").head(8)
    scores = np.array([rebuild.score_of(shipped("disc-photo"), photo) for photo in rebuild.photos(sample)])
    told = np.isfinite(scores)
    assert told.sum() >= 15
    assert metrics.auc(sample["glaucoma"].to_numpy()[told], scores[told]) > 0.85


def test_a_clinic_can_fine_tune_the_photograph_network(picture, monkeypatch):
    monkeypatch.setattr(fitting, "FINE_TUNING", replace(fitting.FINE_TUNING, epochs=1, learning_rate=1e-4))
    model, before = DiscPhoto(), shipped("disc-photo")
    inputs = stack([model.prepare(Case(exam=picture("disc_photo", damage)), {}) for damage in (0, 0.6)])
    contrary = Examples(inputs, np.array([1, 0]))
    after = Weights(before.card, fitting.fit(FitTask(train=contrary, stop=contrary)))
    assert np.diff(model.probabilities(after, inputs)) < np.diff(model.probabilities(before, inputs))
    assert all(
        np.array_equal(after.tensors[k], v) for k, v in before.tensors.items() if k.startswith("finder")
    )
