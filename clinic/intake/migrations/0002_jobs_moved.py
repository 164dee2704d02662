"""Points to jobs under their new label. The tables do not change."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [('intake', '0001_initial'), ('jobs', '0001_initial')]

    operations = [migrations.SeparateDatabaseAndState(state_operations=[
        migrations.AlterField('upload', 'job', models.ForeignKey(null=True, on_delete=models.SET_NULL, related_name='uploads', to='jobs.job')),
    ])]
