import csv
import datetime as dt
import io

import pytest
from django.core.management import call_command

from clinic.records.settling import png_of
from ml.simulation.pictures import simulate_picture


@pytest.mark.parametrize(("model", "shows"), [("oct-maps", "rnfl_thickness"), ("bmo-disc", "bmo_overview")])
def test_a_model_that_mirrors_left_eyes_is_never_given_a_guess(db, tmp_path, model, shows):
    picture = simulate_picture(shows, eye="OS", date=dt.date(2024, 5, 6), seed=20_001, damage=0.6)
    (file := tmp_path / "left.png").write_bytes(png_of(picture.pixels))

    def row(*options):
        out = io.StringIO()
        call_command("predict", model, str(file), "--simulated", *options, stdout=out, stderr=io.StringIO())
        [only] = csv.DictReader(io.StringIO(out.getvalue()))
        return only

    unsaid = row()
    assert unsaid["score"] == "" and "--eye" in unsaid["reason"]
    assert row("--eye", "OS")["score"]
