"""A health check's list comes from its stored results alone."""

from django.db import migrations


def forget_its_jobs(apps, schema_editor):
    apps.get_model('jobs', 'Job').objects.filter(kind__in=['screening-many', 'screening-early-list']).delete()


class Migration(migrations.Migration):
    dependencies = [('review', '0002_take_over_former_apps'), ('jobs', '0002_own_table_names')]

    operations = [
        migrations.DeleteModel('EarlyList'),
        migrations.RunPython(forget_its_jobs, migrations.RunPython.noop),
    ]
