import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('intake', '0001_initial'),
        ('records', '0001_initial'),
    ]

    operations = [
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
    ]
