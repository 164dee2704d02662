"""The tables go to `review`, with their rows."""

from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [('diagnosis', '0001_initial')]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable('HeatmapRating', 'review_heatmaprating'),
            ],
            state_operations=[
                migrations.DeleteModel('HeatmapRating'),
            ],
        ),
    ]
