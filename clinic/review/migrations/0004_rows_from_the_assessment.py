"""The worklist's rows now follow the assessment. Workers refill them; until then each patient keeps their place."""

import django.db.models.deletion
from django.db import migrations, models

# As 0.1.0 worded them, so that its sign-offs read as they did.
LABELS = {'progressing': 'Progressing', 'suspect': 'Suspect', 'no_change': 'No change', 'too_early': 'Too early to tell'}


def carry_over(apps, schema_editor):
    rows = apps.get_model('review', 'PatientRow').objects
    rows.update(version='0.1.0')
    rows.exclude(signed_on=None).update(to_review=False)
    decisions = apps.get_model('review', 'Decision').objects
    for judged, label in LABELS.items():
        for verdict in ('', *LABELS):
            beside = f'Arcuate said “{LABELS[verdict].lower()}”' if verdict else 'without an analysis'
            wording = f"{label} ({'agreed' if verdict == judged else beside})"
            decisions.filter(judged=judged, verdict=verdict).update(wording=wording)


class Migration(migrations.Migration):

    dependencies = [('review', '0003_one_screening_pipeline')]

    operations = [
        migrations.AddField('signoff', 'seen', models.CharField(blank=True, max_length=32)),
        migrations.AddField('decision', 'wording', models.CharField(blank=True, max_length=100)),
        migrations.AlterField('decision', 'verdict', models.CharField(blank=True, max_length=12)),
        migrations.AlterField('decision', 'judged', models.CharField(blank=True, max_length=12)),
        migrations.DeleteModel('EyeRow'),
        migrations.CreateModel(
            name='EyeRow',
            fields=[
                ('eye', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='row', serialize=False, to='records.eye')),
                ('reading', models.CharField(max_length=50)),
                ('age', models.FloatField(null=True)),
                ('rate', models.FloatField(null=True)),
                ('rate_unit', models.CharField(max_length=2)),
                ('rate_series', models.TextField(blank=True)),
                ('rate_is_earlier', models.BooleanField(default=False)),
                ('rate_is_typed', models.BooleanField(default=False)),
                ('greyscale', models.BinaryField(default=b'')),
                ('sparkline', models.TextField(blank=True)),
            ],
        ),
        migrations.RemoveIndex('patientrow', 'worklist_order'),
        migrations.RenameField('patientrow', 'risk', 'rank'),
        migrations.RenameField('patientrow', 'analysed', 'version'),
        migrations.RemoveField('patientrow', 'progressing'),
        migrations.AddField('patientrow', 'progressing', models.BooleanField(default=False)),
        migrations.AddField('patientrow', 'to_review', models.BooleanField(default=True)),
        migrations.AddField('patientrow', 'above_target', models.BooleanField(default=False)),
        migrations.AddField('patientrow', 'failed', models.BooleanField(default=False)),
        migrations.RunPython(carry_over),
    ]
