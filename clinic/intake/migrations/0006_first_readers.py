from django.db import migrations


def mark_as_read_by_the_first_release(apps, schema_editor):
    uploads = apps.get_model("intake", "Upload").objects
    uploads.update(reader_version=1)
    uploads.exclude(date_order="").update(order_assumed=True)  # reading them again will tell


class Migration(migrations.Migration):
    dependencies = [("intake", "0005_reader_versions")]

    operations = [
        migrations.RunPython(mark_as_read_by_the_first_release, migrations.RunPython.noop),
    ]
