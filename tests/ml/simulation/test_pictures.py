"""What all three picture models promise."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from ml.simulation.pictures import KINDS

READERS = dict.fromkeys(KINDS, "oct-maps") | {"bmo_overview": "bmo-disc", "disc_photo": "disc-photo"}


@pytest.mark.parametrize("shows", KINDS)
def test_damage_raises_the_score_in_either_eye(score, picture, shows):
    right, left = (score(READERS[shows], picture(shows, eye=eye)).probability for eye in ("OD", "OS"))
    assert left == pytest.approx(right, abs=0.03)
    assert right > 0.5 > score(READERS[shows], picture(shows, 0)).probability


@pytest.mark.parametrize("shows", KINDS)
def test_anything_else_gets_no_score(score, picture, other_things, shows):
    good = picture(shows)
    image = Image.fromarray(good.pixels)
    bad = other_things | {kind: picture(kind).pixels for kind in KINDS if kind != shows}
    bad |= {
        "dark": good.pixels // 5,
        "blurred": np.asarray(image.filter(ImageFilter.GaussianBlur(image.width / 60))),
    }
    found = {name: score(READERS[shows], replace(good, pixels=pixels)) for name, pixels in bad.items()}
    assert [
        name for name, answer in found.items() if answer.probability is not None or not answer.reason
    ] == []
    assert "dark" in found["dark"].reason


@pytest.mark.parametrize(
    ("shows", "array"), [("rnfl_thickness",) * 2, ("bmo_overview", "log_odds"), ("disc_photo", "log_odds")]
)
def test_explanations_repeat_and_depend_on_the_weights(explain, picture, monkeypatch, shows, array):
    monkeypatch.setattr("ml.models.bmo_network.SAMPLES", 24)
    monkeypatch.setattr("ml.models.photo.reading.SAMPLES", 12)
    first, again, randomised = (
        explain(READERS[shows], picture(shows), randomised=shuffle)[array].ravel()
        for shuffle in (False, False, True)
    )
    assert first.std() > 0 and np.array_equal(first, again)
    assert np.abs(first - randomised).max() > 0.5 * np.abs(first).max()


def test_lime_finds_the_segments_that_matter():
    import torch

    from ml.models.lime import lime

    segments = np.arange(9).reshape(3, 3)
    found = lime(lambda x: 2 * x[:, 0, 1] - x[:, 2, 2], torch.ones(3, 3), torch.zeros(3, 3), segments, 200)
    assert found["log_odds"] == pytest.approx([0, 2, 0, 0, 0, 0, 0, 0, -1], abs=0.1)


@pytest.mark.parametrize("shows", ["bmo_overview", "disc_photo"])
@pytest.mark.parametrize("crop", [(-5, 0, 200, 205), (0, 0, 10, 10), (50, 50, 5000, 5000), (0, 0, 90, 90)])
def test_a_crop_without_the_disc_gets_no_score(score, picture, shows, crop):
    assert score(READERS[shows], replace(picture(shows), crop=crop)).probability is None


@pytest.mark.parametrize("shows", ["rnfl_thickness", "bmo_overview", "disc_photo"])
def test_long_eyes_are_cautioned(score, picture, shows):
    assert "26 mm" in score(READERS[shows], picture(shows), axial_length_mm=27).cautions[0]
