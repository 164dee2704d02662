from dataclasses import replace

import numpy as np
import pytest
import torch

from ml.models import map_network
from ml.models.cards import Weights, shipped
from ml.models.contract import CannotTell, Case, Eye, stack
from ml.models.map_inputs import INPUT_SETS, MAPS
from ml.models.oct_maps import OctMaps
from ml.training.examples import Examples, FitTask
from ml.training.recipes.fits import oct_maps as fitting
from ml.training.recipes.oct_maps import peaks_in_defect

MODEL = OctMaps()


def test_grad_cam_peaks_in_the_defect():
    peaks = peaks_in_defect(shipped(MODEL.name), range(30_000, 30_040))
    hits = [hit for of_map in peaks.values() for hit, _ in of_map]
    assert len(hits) > 50 and np.mean(hits) >= 0.9


def test_a_left_eyes_heatmaps_are_mirrored_back(explain, picture):
    right, left = (explain(MODEL.name, *(picture(kind, eye=eye) for kind in MAPS)) for eye in ("OD", "OS"))
    for kind in MAPS:
        assert np.array_equal(left[kind], right[kind][:, ::-1])
        assert not np.allclose(left[kind], right[kind], atol=0.1)


def test_the_full_network_is_vgg_19():
    with torch.device("meta"):
        module = map_network.build({"width": "full", "axial_length": "with"})
    layers = [m for m in module.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear)]
    assert [len(m.weight) for m in layers] == [64] * 2 + [128] * 2 + [256] * 4 + [512] * 8 + [4096, 4096, 2]
    assert layers[0].in_channels == 13
    assert len(INPUT_SETS) == 15


def test_a_fixed_stack_needs_all_its_inputs(picture):
    options = {"maps": "rnfl_deviation+gcipl_deviation", "axial_length": "with"}
    [alone] = MODEL.cases(Eye(exams=(picture("rnfl_deviation"), picture("gcipl_thickness"))), options)
    with pytest.raises(CannotTell, match="GCIPL deviation map"):
        MODEL.prepare(alone, options)
    with pytest.raises(CannotTell, match="axial length"):
        MODEL.prepare(replace(alone, others=(picture("gcipl_deviation"),)), options)
    with pytest.raises(CannotTell, match="same eye"):
        MODEL.prepare(replace(alone, others=(picture("gcipl_deviation", eye="OS"),)), options)


def test_input_sets_share_their_exams_so_that_they_can_be_compared(picture):
    eye = Eye(exams=tuple(map(picture, MAPS)))
    assert {MODEL.cases(eye, {"maps": chosen})[0].exam for chosen in INPUT_SETS} == {eye.exams[0]}


def test_a_stack_with_axial_length_trains_scores_and_explains(picture, monkeypatch):
    options = {"maps": "rnfl_thickness+gcipl_thickness", "axial_length": "with", "width": "narrow"}
    monkeypatch.setitem(fitting.SCHEDULES, "narrow", replace(fitting.SCHEDULES["narrow"], epochs=2))
    monkeypatch.setattr(fitting, "LEAST_STEPS", 1)
    cases = [
        Case(
            exam=picture("rnfl_thickness", damage),
            others=(picture("gcipl_thickness", damage),),
            axial_length_mm=mm,
        )
        for damage in (0, 0.6)
        for mm in (22, 27)
    ]
    examples = Examples(stack([MODEL.prepare(case, options) for case in cases]), np.array([0, 0, 1, 1]))
    tensors = fitting.fit(FitTask(train=examples, stop=examples, options=options))
    weights = Weights(replace(shipped(MODEL.name).card, options=options), tensors)
    assert tensors["stacks.0.0.weight"].shape[1] == 7
    assert all(0 < found.probability < 1 for found in MODEL.score(weights, cases))
    assert MODEL.explain(weights, cases[-1]).keys() == {"rnfl_thickness", "gcipl_thickness"}
