import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('records', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='HeatmapRating',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('version', models.CharField(max_length=40)),
                ('digest', models.CharField(max_length=32)),
                ('agreement', models.CharField(choices=[('excellent', 'Excellent'), ('partial', 'Partial'), ('none', 'None')], max_length=10)),
                ('rated_at', models.DateTimeField(auto_now=True)),
                ('by', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('exam', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='heatmap_ratings', to='records.exam')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('exam', 'by', 'version'), name='one_rating_a_heatmap')],
            },
        ),
    ]
