import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def fill_outcomes(apps, schema_editor):
    outcomes = {'no_change': 'stable', 'too_early': 'uncertain', 'suspect': 'uncertain', 'progressing': 'worse'}
    for judged, outcome in outcomes.items():
        apps.get_model('review', 'Decision').objects.filter(judged=judged).update(outcome=outcome)


class Migration(migrations.Migration):

    dependencies = [
        ('records', '0006_superseded_versions'),
        ('review', '0006_service_rows'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name='decision',
            name='outcome',
            field=models.CharField(blank=True, choices=[('stable', 'Stable'), ('uncertain', 'Uncertain'), ('worse', 'Worse'), ('cataract', 'Cataract'), ('artefact', 'Artefact'), ('other_disease', 'Other disease')], max_length=20),
        ),
        migrations.AddField(
            model_name='signoff',
            name='next_place',
            field=models.CharField(blank=True, choices=[('virtual', 'Virtual clinic'), ('clinic', 'Face-to-face clinic'), ('consultant', "Consultant's clinic"), ('community', 'Community monitoring')], max_length=20),
        ),
        migrations.AddField(
            model_name='signoff',
            name='next_tests',
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name='signoff',
            name='treatment_change',
            field=models.CharField(blank=True, choices=[('none', 'No change'), ('increased', 'Start or add drops'), ('switched', 'Switch drops'), ('reduced', 'Reduce or stop drops'), ('laser', 'Laser'), ('surgery', 'Glaucoma surgery'), ('cataract_surgery', 'Cataract surgery')], max_length=20),
        ),
        migrations.CreateModel(
            name='Referral',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('by_name', models.CharField(max_length=320)),
                ('to_name', models.CharField(max_length=320)),
                ('at', models.DateTimeField(auto_now_add=True)),
                ('question', models.TextField()),
                ('closed_at', models.DateTimeField(db_index=True, null=True)),
                ('closed_by_name', models.CharField(blank=True, max_length=320)),
                ('answer', models.TextField(blank=True)),
                ('by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='referrals', to='records.patient')),
                ('to', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'ordering': ['-pk'],
            },
        ),
        migrations.RunPython(fill_outcomes, migrations.RunPython.noop),
    ]
