from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('intake', '0002_jobs_moved'),
    ]

    operations = [
        migrations.CreateModel(
            name='ErasureMark',
            fields=[
                ('mark', models.CharField(max_length=16, primary_key=True, serialize=False)),
            ],
        ),
    ]
