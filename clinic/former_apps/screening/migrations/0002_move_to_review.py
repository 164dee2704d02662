"""The tables go to `review`, with their rows."""

from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [('screening', '0001_initial')]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable('DayScore', 'review_dayscore'),
                migrations.AlterModelTable('EarlyList', 'review_earlylist'),
            ],
            state_operations=[
                migrations.DeleteModel('DayScore'),
                migrations.DeleteModel('EarlyList'),
            ],
        ),
    ]
