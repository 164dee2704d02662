from django.db import migrations

from clinic.records.patients import fold


def fold_again(apps, schema_editor):
    """Folding now also makes ø, ł, đ and the like plain."""
    patients = apps.get_model('records', 'Patient').objects
    for pk, family, given in list(patients.values_list('pk', 'family_name', 'given_name')):
        if not (family + given).isascii():
            patients.filter(pk=pk).update(family_folded=fold(family)[:200], given_folded=fold(given)[:200])


class Migration(migrations.Migration):

    dependencies = [('records', '0009_unused_statements')]

    operations = [migrations.RunPython(fold_again, migrations.RunPython.noop)]
