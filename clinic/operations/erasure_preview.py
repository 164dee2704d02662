"""What erasing a patient would do to the files, and all that would remain of them."""

from dataclasses import dataclass

from clinic.analysis.models import ModelVersion
from clinic.intake.erasure import Erasure
from clinic.intake.matching import Register
from clinic.intake.models import Upload, WatchedFolder
from clinic.intake.traces import Traces
from clinic.operations import backups
from clinic.records import ownership
from clinic.records.models import Correction, Patient
from clinic.reports.models import Delivery


@dataclass(frozen=True)
class Preview:
    own_files: int
    shared_files: int
    backups: int
    folders: list[str]
    unopened_archives: int
    reports_sent: int
    models: list[ModelVersion]
    moved_tests: int
    other_records: list[Patient]  # that may be the same person, or that were once merged with this one


def preview(patient: Patient) -> Preview:
    person = Traces.of(patient)
    cuts, register = Erasure(person).cuts(), Register(person.identities)
    others = {record.patient for who in person.identities for record in register.lookalikes(who)}
    # A page that was signed while the two were one has both records' ids on it.
    parted = Correction.objects.filter(kind=Correction.Kind.MERGE, patient__in=person.records)
    others.update(merge.to_patient.survivor for merge in parted.filter(to_patient__sign_offs__isnull=False))
    moves = ownership.standing(Correction.Kind.MOVE).filter(patient__in=person.records)
    return Preview(
        own_files=sum(not cut.keep for cut in cuts),
        shared_files=sum(bool(cut.keep) for cut in cuts),
        backups=len(backups.listed()),
        folders=list(WatchedFolder.objects.values_list("path", flat=True)),
        unopened_archives=Upload.objects.exclude(spool="").count(),
        reports_sent=Delivery.objects.filter(patient=patient).exclude(sent_at=None).count(),
        models=list(ModelVersion.objects.filter(trained_on__eye__patient=patient).distinct()),
        moved_tests=moves.exclude(to_patient__in=person.records).count(),
        other_records=sorted((one for one in others if one and one != patient), key=lambda one: one.pk),
    )
