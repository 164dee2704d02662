"""Gives the tables that came from `analysis` this part's name."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [('jobs', '0001_initial'), ('analysis', '0002_jobs_moved')]

    operations = [
        migrations.AlterModelTable('job', None),
        migrations.AlterModelTable('worker', None),
        migrations.RenameIndex('job', 'jobs_in_order', old_name='analysis_jo_status_40a175_idx'),
    ]
