from functools import partial

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils.html import escape

from clinic.analysis import progression, registry
from clinic.analysis.models import ModelValidation
from clinic.demo import examples, more_graded
from clinic.demo.cast import STORIES
from clinic.demo.sample_files import SAMPLES
from clinic.intake import batches, outcomes
from clinic.records.models import Eye, Patient
from ml.training import validation
from tests import linked

BECOMES = {
    "later-fields.csv": "imported",
    "field.dcm": "imported",
    "field-report.pdf": "imported",
    "circle-scan.vol": "imported",
    "octopus.csv": "imported",
    "wrong-birth-date.dcm": "waiting",
    "disc-photo.png": "waiting",
    "scanned-print-out.pdf": "waiting",
    "damaged.dcm": "refused",
    "health-check.zip": "unpacked",
}


def verdict(patient_id, side="OD"):
    return progression.standing(
        Eye.objects.get(patient__identifiers__value=patient_id, side=side)
    ).value.verdict


def test_the_real_clinic_has_no_demo(signed_in):
    with pytest.raises(CommandError, match="preset passwords"):
        call_command("make_demo")
    assert signed_in("clinician").get("/demo/").status_code == 404
    assert signed_in("admin").post("/demo/graded/").status_code == 404


def test_the_demo_shows_what_its_tour_and_samples_promise(
    db, settings, signed_in, work, monkeypatch, tmp_path
):
    settings.DEMO = True
    call_command("make_demo")
    count = Patient.objects.count()
    call_command("make_demo")
    assert Patient.objects.filter(simulated=True).count() == count >= 60

    assert verdict("SIM0001").state == verdict("SIM0002", "OS").state == "progressing"
    assert verdict("SIM0004").earlier_rate.per_year < -0.5
    assert verdict("SIM0005").diffuse
    assert "sudden_drop" in [alert.kind for alert in verdict("SIM0006").warnings]
    assert "vertical_midline" in [alert.kind for alert in verdict("SIM0007").warnings]
    assert verdict("SIM0010").state == "no_change"
    assert verdict("SIM0011").state == verdict("SIM0012").state == "too_early"

    client = signed_in("clinician", name="visitor")
    start = client.get("/demo/").text
    for example in [*examples.FINDINGS, *examples.STUDIES, *examples.PATIENTS, *examples.CLINIC]:
        page = client.get(example.url)
        assert escape(example.url) in start and page.status_code == 200, example
        assert "simulated" in page.text.lower() and (not example.query or page.context["lines"]), example
        if example.finding:
            assert example.finding in [f.code for f in page.context["summary"].assessment.findings], example
        if example.story == "hypertensive":
            assert not page.context["summary"].assessment.conversion_risk.withheld
    audit = client.get(reverse("review:cohort_audit")).context["audit"]
    assert audit.patients == len(STORIES) and audit.overruled and len(audit.changes["rate"]) >= 3
    results = linked.analysed(linked.export(tmp_path / "export.zip"), tmp_path)
    assert len(results) > 200 and linked.differences(results) == []

    files = {name: client.get(f"/demo/samples/{name}").getvalue() for name in SAMPLES}
    batch = batches.receive([(name, files[name]) for name in BECOMES], by=None, way="page")
    work("today", "bulk")
    assert {o.name: o.state for o in outcomes.of_batch(batch) if o.name in BECOMES} == BECOMES
    assert verdict("SIM0012").state == "progressing"
    assert verdict("SIM0013").visits == verdict("SIM0013", "OS").visits == 10

    monkeypatch.setattr(more_graded, "GROUPS", more_graded.GROUPS[::2])
    monkeypatch.setattr(validation, "validate", partial(validation.validate, resamples=20))
    for _ in range(2):
        client.post("/demo/graded/")
        work("training")
    assert Patient.objects.filter(family_name="Picture set").count() == len(more_graded.GROUPS)
    assert not Patient.objects.filter(family_name__endswith=" set").exclude(row=None)
    reports = {one.version.model: registry.report_of(one) for one in ModelValidation.objects.all()}
    assert reports.keys() == {item["version"].model for item in examples.validations()}
    assert [name for name, report in reports.items() if report.auc.value < 0.7 or report.cannot_tell] == []
    assert "Graded diagnosis" in {group.variable for group in reports["rnfl-progression"].subgroups}
    tour = client.get("/demo/").text
    assert tour.count("/versions/shipped-") == len(reports) == ModelValidation.objects.count()
    assert "Add graded pictures" in start and "Add graded pictures" not in tour
