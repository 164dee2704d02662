import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('analysis', '0001_initial'),
        ('records', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Archive',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=80, unique=True)),
                ('host', models.CharField(max_length=253, validators=[django.core.validators.RegexValidator('^[A-Za-z0-9_.:-]+\\Z', 'Give a host name or an IP address alone.')])),
                ('port', models.PositiveIntegerField(default=2762, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(65535)])),
                ('ae_title', models.CharField(max_length=16, validators=[django.core.validators.RegexValidator('^[ -\\[\\]-~]+\\Z', 'An AE title has only plain letters, digits and punctuation.')], verbose_name='its AE title')),
                ('own_ae_title', models.CharField(default='ARCUATE', max_length=16, validators=[django.core.validators.RegexValidator('^[ -\\[\\]-~]+\\Z', 'An AE title has only plain letters, digits and punctuation.')], verbose_name="Arcuate's AE title")),
                ('issuer', models.CharField(blank=True, help_text="Empty for the clinic's own ids. Nothing is sent for a patient who has no such id.", max_length=64, verbose_name='issuer of its patient ids')),
                ('tls', models.BooleanField(default=True, help_text='Without it, reports cross the network in clear.', verbose_name='use TLS')),
                ('authority', models.TextField(blank=True, help_text="PEM text. Empty to trust the system's authorities.", verbose_name='certificate authority')),
                ('client_certificate', models.CharField(blank=True, help_text='If the archive asks for one: the path of a PEM file with its key.', max_length=500)),
                ('enabled', models.BooleanField(default=True)),
            ],
            options={
                'verbose_name': 'DICOM archive',
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=32)),
                ('final', models.BooleanField()),
                ('sent_at', models.DateTimeField(null=True)),
                ('archive', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='outputs.archive')),
                ('job', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='analysis.job')),
                ('patient', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='deliveries', to='records.patient')),
            ],
            options={
                'ordering': ['-pk'],
            },
        ),
        migrations.CreateModel(
            name='ResearchExport',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('points', models.PositiveSmallIntegerField()),
                ('newest_exam', models.PositiveBigIntegerField()),
                ('job', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='analysis.job')),
            ],
            options={
                'ordering': ['-pk'],
            },
        ),
        migrations.CreateModel(
            name='ResearchPart',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('code', models.CharField(max_length=24)),
                ('lines', models.TextField()),
                ('tests', models.PositiveIntegerField()),
                ('omitted', models.PositiveIntegerField()),
                ('export', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='parts', to='outputs.researchexport')),
                ('patient', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='research_parts', to='records.patient')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('export', 'code'), name='one_part_a_patient')],
            },
        ),
    ]
