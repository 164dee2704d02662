"""Takes over the tables of jobs and workers from `analysis`, with their rows."""

import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ('analysis', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [migrations.SeparateDatabaseAndState(state_operations=[
        migrations.CreateModel(
            name='Job',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=60)),
                ('queue', models.CharField(choices=[('today', "Today's patients"), ('bulk', 'Bulk imports'), ('models', 'Networks'), ('training', 'Training')], max_length=10)),
                ('params', models.JSONField(blank=True, default=dict)),
                ('status', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('done', 'Done'), ('failed', 'Failed')], default='queued', max_length=10)),
                ('attempts', models.PositiveSmallIntegerField(default=0)),
                ('due_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('worker', models.CharField(blank=True, max_length=200)),
                ('progress', models.FloatField(default=0)),
                ('message', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
                ('eye', models.ForeignKey(blank=True, null=True, on_delete=models.CASCADE, related_name='jobs', to='records.eye')),
                ('requested_by', models.ForeignKey(blank=True, null=True, on_delete=models.SET_NULL, to=settings.AUTH_USER_MODEL)),
            ],
            options={'db_table': 'analysis_job', 'indexes': [models.Index(fields=['status', 'queue', 'due_at'], name='analysis_jo_status_40a175_idx')]},
        ),
        migrations.CreateModel(
            name='Worker',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('queues', models.JSONField(default=list)),
                ('device', models.CharField(blank=True, max_length=100)),
                ('seen_at', models.DateTimeField()),
            ],
            options={'db_table': 'analysis_worker'},
        ),
    ])]
