"""Points to jobs under their new label. The tables do not change."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [('outputs', '0001_initial'), ('jobs', '0001_initial')]

    operations = [migrations.SeparateDatabaseAndState(state_operations=[
        migrations.AlterField('delivery', 'job', models.OneToOneField(on_delete=models.CASCADE, related_name='+', to='jobs.job')),
        migrations.AlterField('researchexport', 'job', models.OneToOneField(on_delete=models.CASCADE, related_name='+', to='jobs.job')),
    ])]
