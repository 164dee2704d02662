"""The tables go to `review`, with their rows."""

from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [('fields', '0001_initial')]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable('CohortDot', 'review_cohortdot'),
                migrations.AlterModelTable('CohortSummary', 'review_cohortsummary'),
            ],
            state_operations=[
                migrations.DeleteModel('CohortDot'),
                migrations.DeleteModel('CohortSummary'),
            ],
        ),
    ]
