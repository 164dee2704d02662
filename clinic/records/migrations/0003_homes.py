import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('records', '0002_measurement_upload'),
    ]

    operations = [
        migrations.AddField(
            model_name='identifier',
            name='home',
            field=models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='records.patient'),
        ),
        migrations.AddField(
            model_name='measurement',
            name='home',
            field=models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='records.eye'),
        ),
        migrations.AddField(
            model_name='treatment',
            name='home',
            field=models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='records.eye'),
        ),
        migrations.AddField(
            model_name='version',
            name='undone',
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name='correction',
            name='kind',
            field=models.CharField(choices=[('move', 'Moved to another patient'), ('eye', 'Eye corrected'), ('removal', 'Taken off the record'), ('merge', 'Records merged'), ('details', 'Details corrected')], max_length=10),
        ),
        migrations.AlterField(
            model_name='correction',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='records.patient'),
        ),
    ]
