"""Apart from the last, since PostgreSQL may refuse to alter a table whose rows that transaction has changed."""

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [('review', '0004_rows_from_the_assessment')]

    operations = [
        migrations.RemoveField('patientrow', 'signed_on'),
        migrations.AddIndex('patientrow', models.Index(fields=['-rank', 'patient'], name='worklist_order')),
    ]
