"""The worklist, search, the overview and sign-off. `fill` and `full_patient` also serve other benchmarks."""

import datetime as dt
import random
from collections.abc import Callable, Iterator
from itertools import product

from django.db import connection, transaction
from django.db.models import F
from django.urls import reverse

from benchmarks.harness import Case, client
from clinic.accounts.models import User
from clinic.assessment.models import StoredAssessment
from clinic.jobs import running
from clinic.readers.contents import Identity
from clinic.records import patients, revisions
from clinic.records.clinical_table import import_table
from clinic.records.models import Eye, Measurement, Patient, Treatment
from clinic.review.models import AssessedEye, EyeRow, OperationRow, PatientRow
from clinic.review.summary import summarise
from ml.simulation.fields import simulate_fields
from ml.simulation.rnfl import simulate_scans
from tests.support import make_patient

COURSES = ("stable", "healthy", "slow", "fast", "noisy", "stable", "advanced", "cataract")
SYLLABLES = ("an", "ber", "cí", "do", "el", "far", "gar", "hol", "in", "kö", "lo", "mar", "ne", "son", "ta")
NAMES = ["".join(parts).title() for parts in product(SYLLABLES, repeat=3)]


def full_patient(fields: int = 10, scans: int = 6, seed: int = 0, **identity: object) -> Patient:
    """So many tests an eye, with pressures and treatments. Its analysis is left queued."""
    last = dt.date.today() - dt.timedelta(seed % 12 * 40)
    dates = [last - dt.timedelta(150 * back) for back in reversed(range(max(fields, scans)))]
    exams: list = []
    for offset, side in enumerate(("OD", "OS")):
        course = COURSES[(seed + 3 * offset) % len(COURSES)]
        exams += simulate_fields(course, eye=side, dates=dates[-fields:], age=55, seed=2 * seed + offset)
        exams += simulate_scans(dates[-scans:], seed=2 * seed + offset, eye=side, age=55)
    patient = make_patient(exams, **identity)
    for eye in patient.eyes.all():
        readings = (Measurement(eye=eye, kind="pressure", date=d, value=14 + d.day % 9) for d in dates)
        Measurement.objects.bulk_create(readings)
        Eye.objects.filter(pk=eye.pk).update(target_pressure=16)
        Treatment.objects.create(eye=eye, kind="drops", name="Latanoprost", date=dates[len(dates) // 3])
        Treatment.objects.create(eye=eye, kind="laser", name="SLT", date=dates[2 * len(dates) // 3])
    return patient


def _copy_rows(model: type, own: dict[str, str], source: str, params: list[int]) -> None:
    columns = [column.column for column in model._meta.fields if not column.auto_created]
    quoted = [connection.ops.quote_name(column) for column in columns]
    values = ", ".join(own.get(column, f"r.{name}") for column, name in zip(columns, quoted, strict=True))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {model._meta.db_table} ({', '.join(quoted)}) SELECT {values} {source}", params
        )


def fill(count: int, analysed: int = 16) -> list[Patient]:
    """Fill an empty store with `count` simulated patients, and return the `analysed` ones that have tests.

    The others have an identity and a copy of one of those patients' rows and assessment, but no exams.
    """
    chance = random.Random(0)
    models = [full_patient(seed=seed, family_name=chance.choice(NAMES)) for seed in range(analysed)]
    running.run_pending("today", "bulk")
    identities = [
        Identity(
            patient_id=f"F{number:07}",
            family_name=chance.choice(NAMES),
            given_name=chance.choice(NAMES),
            birth_date=dt.date(1935, 1, 1) + dt.timedelta(chance.randrange(15_000)),
        )
        for number in range(count - analysed)
    ]
    with transaction.atomic():
        for some in revisions.chunks(identities, 2_000):
            patients.create(list(some))
        copies = "p.id > %s AND p.id %% %s = %s AND r.patient_id = %s"
        for place, model in enumerate(models):
            params = [models[-1].pk, analysed, place, model.pk]
            source = f"FROM records_patient p, review_patientrow r WHERE {copies}"
            own = {
                "patient_id": "p.id",
                "born": "p.birth_date",
                "stated_age": "NULL",
                "rank": "r.rank * p.id / (p.id + 99)",
            }
            _copy_rows(PatientRow, own, source, params)
            source = f"FROM records_patient p, assessment_storedassessment r WHERE {copies}"
            own = {"patient_id": "p.id", "right_revision": "0", "left_revision": "0"}
            _copy_rows(StoredAssessment, own, source, params)
            source = (
                "FROM records_patient p, records_eye e, records_eye r_eye, review_eyerow r "
                f"WHERE {copies.replace('r.', 'r_eye.')} AND e.patient_id = p.id AND e.side = r_eye.side "
                "AND r.eye_id = r_eye.id"
            )
            _copy_rows(EyeRow, {"eye_id": "e.id"}, source, params)
            own = {"eye_id": "e.id", "row_id": "p.id"}
            _copy_rows(AssessedEye, own, source.replace("review_eyerow", "review_assessedeye"), params)
            _copy_rows(OperationRow, own, source.replace("review_eyerow", "review_operationrow"), params)
    if connection.vendor == "postgresql":  # as autovacuum soon would
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
    return models


def _page(request: Callable) -> Callable[[], str]:
    def run() -> str:
        queries: list[None] = []
        with connection.execute_wrapper(lambda execute, *query: queries.append(None) or execute(*query)):
            response = request()
        assert response.status_code in (200, 302), response.status_code
        return f"{len(queries)} queries, {len(response.content) // 1000} kB, {connection.vendor}"

    return run


def _readable(signed_in: object, paths: dict[str, str]) -> Iterator[Case]:
    from django.test.testcases import LiveServerThread

    from tests.support import chromium, watched_page

    server = LiveServerThread("localhost", lambda application: application)
    server.daemon = True
    server.start()
    server.is_ready.wait()
    address = f"http://localhost:{server.port}"
    with chromium() as browser:
        page = watched_page(browser, address, [])
        cookies = signed_in.cookies.values()
        page.context.add_cookies([{"name": c.key, "value": c.value, "url": address} for c in cookies])
        painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        for what, path in paths.items():
            yield Case(
                "Painted in Chromium", "page", what, lambda p=path: page.goto(p) and page.evaluate(painted), 1
            )
    server.terminate()


def cases(size: str) -> Iterator[Case]:
    count, fields, scans = {"small": (500, 5, 3), "usual": (5_000, 30, 20), "large": (50_000, 100, 60)}[size]
    doctor = client("clinician")
    fill(count)
    user = User.objects.get(username="clinician")
    Patient.objects.alias(share=F("pk") % 5).filter(share=0).update(clinician=user)
    many, worklist = f"{count:,} patients", reverse("review:worklist")
    for name, query in {
        "needs a look": {},
        "tested today": {"view": "today"},
        "progressing": {"view": "progressing"},
        "overdue, one clinician": {"view": "overdue", "clinician": user.pk},
        "mine": {"view": "mine"},
        "last page": {"view": "all", "page": count},
    }.items():
        yield Case(f"Worklist: {name}", "page", many, _page(lambda q=query: doctor.get(worklist, q)), 0.1)
    question = {"view": "all", "age_under": 70, "faster_than": -1, "pressure": "above"}
    for name, query in {
        "under 70, faster than −1 dB a year, above target": question,
        "watch, by name": {"view": "all", "attention": "watch", "treatment": "drops", "sort": "name"},
    }.items():
        yield Case(f"Question: {name}", "page", many, _page(lambda q=query: doctor.get(worklist, q)), 0.3)
    yield Case("Audit", "page", many, _page(lambda: doctor.get(reverse("review:cohort_audit"))), 0.5)
    for name, text in {
        "name": "KOLO gar",
        "one letter": "a",
        "id": "f0000321",
        "birth date": "3/4/1951",
    }.items():
        search = _page(lambda q=text: doctor.post(reverse("review:search"), {"q": q}, follow=True))
        yield Case(f"Search: {name}", "page", many, search, 0.1)

    patient = full_patient(fields, scans)
    running.run_pending("today")
    url, tests = reverse("review:overview", args=[patient.key]), f"{fields} fields and {scans} scans an eye"
    yield Case("Overview", "page", tests, _page(lambda: doctor.get(url)), 0.1 if fields <= 30 else None)
    models = reverse("review:models", args=[patient.key])
    yield Case("Overview: the models, fetched after it", "page", tests, _page(lambda: doctor.get(models)))
    compare = reverse("review:compare", args=[patient.eyes.first().pk])
    yield Case("Compare two visits", "page", tests, _page(lambda: doctor.get(compare)))
    yield from _readable(doctor, {f"overview, {tests}": url, f"worklist, {many}": worklist})
    answers = {"OD": "agree", "OS": "agree", "plan": "Continue."}
    yield Case(
        "Sign off",
        "page",
        tests,
        _page(lambda: doctor.post(url, answers | {"seen": summarise(patient).token})),
    )

    rows = (f"F{n // 10:07},both,20{10 + n % 10}-01-02,{12 + n % 13}\n" for n in range(count // 5))
    table = ("patient,eye,date,pressure\n" + "".join(rows)).encode()
    load = lambda: f"{import_table(table, None, trust_ids=True).added:,} entries"  # noqa: E731
    yield Case("Import clinical data", "library", f"{count // 5:,} rows", load, repeat=1)
