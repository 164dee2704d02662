"""Versions trained at a clinic copied the shipped card's task, which for two models names other labels."""

import json

from django.db import migrations

TASK = "Tells the eyes that graders labelled {} from those that they labelled {}."
LABELS = {"field-progression": ("progression", "stable"), "oct-sectors": ("glaucoma", "healthy")}


def reword(apps, schema_editor):
    for version in apps.get_model("analysis", "ModelVersion").objects.filter(origin="trained", model__in=LABELS):
        card = json.loads(version.card_json) | {"task": TASK.format(*LABELS[version.model])}
        version.card_json = json.dumps(card, indent=2, ensure_ascii=False) + "\n"
        version.save(update_fields=["card_json"])


class Migration(migrations.Migration):
    dependencies = [("analysis", "0002_jobs_moved")]

    operations = [migrations.RunPython(reword, migrations.RunPython.noop)]
