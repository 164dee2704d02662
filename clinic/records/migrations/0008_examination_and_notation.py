from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('records', '0007_statements'),
    ]

    operations = [
        migrations.AddField(
            model_name='measurement',
            name='written',
            field=models.CharField(blank=True, editable=False, max_length=40),
        ),
        migrations.AlterField(
            model_name='measurement',
            name='kind',
            field=models.CharField(choices=[('pressure', 'Pressure (mmHg)'), ('acuity', 'Acuity'), ('refraction', 'Refraction'), ('axial_length', 'Axial length (mm)'), ('corneal_thickness', 'Corneal thickness (µm)'), ('cup_ratio', 'Vertical cup ratio'), ('disc_haemorrhage', 'Disc haemorrhage'), ('lens_status', 'Lens')], max_length=20),
        ),
    ]
