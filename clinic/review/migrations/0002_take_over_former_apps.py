"""The tables exist already: `clinic.former_apps` has renamed them."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('diagnosis', '0002_move_to_review'),
        ('fields', '0002_move_to_review'),
        ('screening', '0002_move_to_review'),
        ('intake', '0001_initial'),
        ('records', '0001_initial'),
        ('review', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(state_operations=[
            migrations.CreateModel(
                name='CohortSummary',
                fields=[
                    ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                    ('version', models.CharField(max_length=20)),
                    ('stamp', models.CharField(max_length=100)),
                    ('payload', models.BinaryField()),
                    ('created_at', models.DateTimeField(auto_now_add=True)),
                ],
            ),
            migrations.CreateModel(
                name='CohortDot',
                fields=[
                    ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                    ('vote', models.CharField(max_length=12)),
                    ('x', models.FloatField()),
                    ('y', models.FloatField()),
                    ('eye', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='records.eye')),
                    ('summary', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='dots', to='review.cohortsummary')),
                ],
            ),
            migrations.CreateModel(
                name='EarlyList',
                fields=[
                    ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                    ('payload', models.BinaryField()),
                    ('batch', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='intake.batch')),
                    ('original', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='records.original')),
                ],
            ),
            migrations.CreateModel(
                name='DayScore',
                fields=[
                    ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                    ('revision', models.PositiveIntegerField()),
                    ('method_version', models.CharField(max_length=100)),
                    ('date', models.DateField()),
                    ('score', models.PositiveSmallIntegerField(null=True)),
                    ('score_2', models.PositiveSmallIntegerField(null=True)),
                    ('score_3', models.PositiveSmallIntegerField(null=True)),
                    ('remarks', models.TextField(blank=True)),
                    ('eye', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='screening_scores', to='records.eye')),
                ],
                options={
                    'constraints': [models.UniqueConstraint(fields=('eye', 'date'), name='one_screening_score_a_day')],
                },
            ),
            migrations.CreateModel(
                name='HeatmapRating',
                fields=[
                    ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                    ('version', models.CharField(max_length=40)),
                    ('digest', models.CharField(max_length=32)),
                    ('agreement', models.CharField(choices=[('excellent', 'Excellent'), ('partial', 'Partial'), ('none', 'None')], max_length=10)),
                    ('rated_at', models.DateTimeField(auto_now=True)),
                    ('by', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                    ('exam', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='heatmap_ratings', to='records.exam')),
                ],
                options={
                    'constraints': [models.UniqueConstraint(fields=('exam', 'by', 'version'), name='one_rating_a_heatmap')],
                },
            ),
        ]),
    ]
