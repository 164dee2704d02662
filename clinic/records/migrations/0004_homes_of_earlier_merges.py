"""Release 0.1.0 rewrote a version's home in a merge. This puts the homes back, and finds its strays."""

from django.db import migrations

OWN_LISTS = ("records.Identifier patient", "records.Version eye", "records.Version home")


def _survivor(patient):
    return _survivor(patient.merged_into) if patient.merged_into_id else patient


def _store_as_version(apps, source):
    """An exam that arrived once has no version row, and now needs one to hold its home."""
    exam = source.exam
    image = apps.get_model("records", "ExamImage").objects.filter(exam=exam).first()
    content = {name: getattr(exam, name) for name in ("kind", "date", "excluded", "fingerprint", "richness", "payload")}
    origin = {name: getattr(source, name) for name in ("original_id", "row", "upload", "identifier_id")}
    png = image.png if image else b""
    exam.versions.create(eye_id=exam.eye_id, home_id=exam.eye_id, png=png, **content, **origin)


def _restore_homes(apps, merge):
    """Call it for the earliest merge first: what that carried is the first record's, and no later one's."""
    Identifier, Source, Version = (apps.get_model("records", name) for name in ("Identifier", "Source", "Version"))
    ids, _, homes = (merge.details["carried"].pop(name, []) for name in OWN_LISTS)
    merge.save(update_fields=["details"])
    Identifier.objects.filter(pk__in=ids, home=None).update(home=merge.patient)
    survivor = _survivor(merge.to_patient)
    for source in Source.objects.filter(identifier__in=ids, exam__eye__patient=survivor, exam__versions=None):
        _store_as_version(apps, source)
    for eye in merge.patient.eyes.all():
        rewritten = Version.objects.filter(home__patient=survivor, home__side=eye.side)
        (rewritten.filter(pk__in=homes) | rewritten.filter(identifier__in=ids)).update(home=eye)
    subjects = apps.get_model("intake", "Subject").objects.filter(patient=survivor)
    for one in Identifier.objects.filter(pk__in=ids):
        subjects.filter(issuer=one.issuer, stated_id=one.value).update(patient=one.home)


def _explain_the_rest(apps):
    """A version is away from its owner either by a move that was erased, or by a merge's faulty reversal."""
    Correction, Version = (apps.get_model("records", name) for name in ("Correction", "Version"))
    strays = []
    for version in Version.objects.select_related("eye__patient", "home__patient").defer("payload", "png").iterator():
        if version.home_id == version.eye_id and not version.corrections.exists():
            continue
        move = version.corrections.filter(kind="move", reversed_at=None).order_by("pk").last()
        shown_on = version.eye.patient
        owner = move.to_patient if move else version.home.patient if version.home else None
        if owner and _survivor(owner) == shown_on:
            continue
        if owner and version.corrections.filter(kind="merge", reversed_at__isnull=False).exists():
            strays.append(version.pk)
        else:
            merge = version.corrections.filter(kind="merge", reversed_at=None).order_by("pk").first()
            to_patient = merge.patient if merge else shown_on
            moved = Correction.objects.create(kind="move", to_patient=to_patient, details={"side": version.eye.side})
            moved.versions.add(version)
    if strays:
        apps.get_model("jobs", "Job").objects.create(kind="return strays", queue="today", params={"versions": strays})


def forwards(apps, schema_editor):
    undone = apps.get_model("intake", "Upload").objects.filter(state__in=["undoing", "undone", "pending"])
    versions = apps.get_model("records", "Version").objects
    versions.filter(exam=None, upload__in=undone.values("pk")).update(undone=True)
    for merge in apps.get_model("records", "Correction").objects.filter(kind="merge", reversed_at=None).order_by("pk"):
        _restore_homes(apps, merge)
    _explain_the_rest(apps)


class Migration(migrations.Migration):
    dependencies = [("records", "0003_homes"), ("intake", "0002_jobs_moved"), ("jobs", "0002_own_table_names")]

    operations = [migrations.RunPython(forwards)]
