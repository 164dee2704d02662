import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('records', '0001_initial'),
    ]

    operations = [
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
                ('summary', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='dots', to='fields.cohortsummary')),
            ],
        ),
    ]
