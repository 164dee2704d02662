"""Fields stored by 0.1.0 were never checked for supranormal thresholds, a lens rim or a cloverleaf."""

from django.db import migrations


def flag_again(apps, schema_editor):
    from clinic.records.flags import reflag

    Exam, Eye = apps.get_model("records", "Exam"), apps.get_model("records", "Eye")
    eyes = list(Eye.objects.order_by("pk").values_list("pk", "patient__birth_date"))
    for start in range(0, len(eyes), 400):
        births = dict(eyes[start : start + 400])
        changed = reflag(Exam.objects.filter(eye__in=births, kind="field"), births)
        Exam.objects.bulk_update(changed, ["flags"], 100)


class Migration(migrations.Migration):
    dependencies = [("assessment", "0001_initial")]
    operations = [migrations.RunPython(flag_again, migrations.RunPython.noop)]
