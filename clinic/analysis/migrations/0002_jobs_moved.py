"""Lets go of jobs and workers, whose tables `jobs` has taken over."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [('analysis', '0001_initial'), ('intake', '0002_jobs_moved'), ('outputs', '0002_jobs_moved')]

    operations = [migrations.SeparateDatabaseAndState(state_operations=[
        migrations.AlterField('modelversion', 'job', models.OneToOneField(blank=True, null=True, on_delete=models.SET_NULL, related_name='+', to='jobs.job')),
        migrations.AlterField('modelvalidation', 'job', models.OneToOneField(blank=True, null=True, on_delete=models.SET_NULL, related_name='+', to='jobs.job')),
        migrations.DeleteModel('Job'),
        migrations.DeleteModel('Worker'),
    ])]
