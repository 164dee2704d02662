"""A field as a DICOM perimetry object, and any PDF as an encapsulated one."""

import io
from typing import Any

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, generate_uid

from clinic.readers import opv
from clinic.readers.contents import Identity
from clinic.readers.perimeters import ASB_A_CANDELA, HUMPHREY_MAXIMUM_ASB
from clinic.readers.perimetry import SIZES, as_seen
from ml import codec
from ml.exams import Field, Printed

FIXATION_TRIALS = 14


def _item(values: dict[int, Any] | None = None, /, **named: Any) -> Dataset:
    dataset = Dataset()
    for tag, value in (values or {}).items():
        dataset.add_new(
            tag, "CS" if isinstance(value, str) else "SQ" if isinstance(value, list) else "FL", value
        )
    for name, value in named.items():
        if value is not None:
            setattr(dataset, name, value)
    return dataset


def _code(value: str, meaning: str) -> Dataset:
    scheme = "DCM" if value.startswith("111") else "SCT" if value.isdigit() else "99CZM"
    return _item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _coded(meaning: str | None, table: dict[str, str]) -> list[Dataset]:
    return [_code(value, name) for value, name in table.items() if name == meaning][-1:]


def _percent(probability: float) -> float:
    return 0.0 if probability >= 1 else probability * 100


def _header(who: Identity, field: Field, sop_class: str) -> Dataset:
    dataset = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        StudyDate=f"{field.date:%Y%m%d}",
        StudyTime=f"{field.time:%H%M%S}" if field.time else "",
        Modality="OPV",
        Manufacturer="Arcuate",
        ManufacturerModelName=field.instrument or "Simulated perimeter",
        PatientName=f"{who.family_name}^{who.given_name}",
        PatientID=who.patient_id,
        IssuerOfPatientID=who.issuer or None,
        PatientBirthDate=f"{who.birth_date:%Y%m%d}" if who.birth_date else "",
        PatientSex=who.sex,
        Laterality="R" if field.eye == "OD" else "L",
    )
    for name in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        setattr(
            dataset, name, generate_uid(entropy_srcs=[name, sop_class, repr(who), codec.encode(field).hex()])
        )
    return dataset


def _bytes(dataset: Dataset) -> bytes:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(out := io.BytesIO(), enforce_file_format=True)
    return out.getvalue()


def _point(field: Field, device: Printed, at: int, x: float, y: float) -> Dataset:
    db = float(np.nan_to_num(field.db[at], nan=-2))
    values: dict[int, Any] = {
        opv.X: x,
        opv.Y: y,
        opv.RESULT: "NOT SEEN" if db < 0 else "SEEN",
        opv.DB: max(db, 0.0),
    }
    normals: dict[int, Any] = {opv.HAS_PD: "NO" if device.pattern_deviation_db is None else "YES"}
    for tag, p_tag, deviation, p in (
        (opv.TD, opv.TD_P, device.total_deviation_db, device.total_deviation_p),
        (opv.PD, opv.PD_P, device.pattern_deviation_db, device.pattern_deviation_p),
    ):
        if deviation is not None and p is not None:  # Zeiss writes zeros at the blind spot
            normals |= {
                tag: float(np.nan_to_num(deviation[at])),
                p_tag: _percent(np.nan_to_num(p[at], nan=1)),
            }
    return _item(values | ({opv.NORMALS: [_item(normals)]} if opv.TD in normals else {}))


def _catch_trials(field: Field) -> Dataset:
    trials = Dataset()
    for kind, rate in (("Positives", field.false_positives), ("Negatives", field.false_negatives)):
        setattr(trials, f"False{kind}EstimateFlag", "YES")
        setattr(trials, f"False{kind}Estimate", -100.0 if rate is None else rate * 100)
    return trials


def _indices(device: Printed) -> list[Dataset]:
    found = []
    if device.vfi is not None:
        name = [_code(opv.VFI, "Visual Field Index")]
        found.append(_item(ValueType="NUMERIC", ConceptNameCodeSequence=name, NumericValue=round(device.vfi)))
    if result := _coded(device.ght, opv.HEMIFIELD):
        name = [_code(opv.GHT, "Glaucoma Hemifield Test Analysis")]
        found.append(_item(ValueType="CODE", ConceptNameCodeSequence=name, ConceptCodeSequence=result))
    return [_item(DataObservationSequence=[observation]) for observation in found]


def write_opv(who: Identity, field: Field) -> bytes:
    device = field.device or Printed()
    dataset = _header(who, field, opv.SOP_CLASS)
    results = _item(GlobalDeviationFromNormal=device.md, LocalizedDeviationFromNormal=device.psd)
    if device.md_p is not None and device.psd_p is not None:
        results.GlobalDeviationProbabilitySequence = [_item(GlobalDeviationProbability=_percent(device.md_p))]
        results.add_new(0x00240085, "SQ", [_item(LocalizedDeviationProbability=_percent(device.psd_p))])
    if field.fixation_losses is not None:
        dataset.FixationSequence = [_item(FixationCheckedQuantity=FIXATION_TRIALS)]
        dataset.FixationSequence[0].add_new(0x00240036, "US", round(field.fixation_losses * FIXATION_TRIALS))
    dataset.update(
        _item(
            MaximumStimulusLuminance=HUMPHREY_MAXIMUM_ASB / ASB_A_CANDELA,
            StimulusArea=opv.SIZE_III_AREA * 4.0 ** (SIZES.index(field.stimulus) - 2),
            VisualFieldCatchTrialSequence=[_catch_trials(field)],
            ResultsNormalsSequence=[results],
            VisualFieldTestDuration=field.duration_s,
            VisualFieldTestPointSequence=[
                _point(field, device, at, x, y) for at, (x, y) in enumerate(as_seen(field).tolist())
            ],
            MeasurementLaterality=dataset.Laterality,
            VisualFieldGlobalResultsIndexSequence=_indices(device),
            PerformedProtocolCodeSequence=_coded(field.pattern, opv.PATTERNS)
            + _coded(field.strategy, opv.STRATEGIES),
        )
    )
    return _bytes(dataset)


def write_encapsulated(who: Identity, field: Field, pdf: bytes) -> bytes:
    dataset = _header(who, field, EncapsulatedPDFStorage)
    dataset.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    return _bytes(dataset)
