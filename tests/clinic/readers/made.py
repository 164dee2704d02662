"""Small invented files, written here from each format's description and not by the readers' own tables."""

import datetime as dt
import io
import struct
import zipfile

import numpy as np
import openpyxl
import pydicom
from PIL import Image
from pydicom.uid import ImplicitVRLittleEndian, generate_uid

from clinic.demo.samples.opv import write_opv
from clinic.readers.contents import Identity
from ml.exams import Field, Printed
from ml.fields.grids import GRIDS, blind_spot

WHO = Identity(
    patient_id="00123", family_name="Müller", given_name="Ana", birth_date=dt.date(1950, 3, 4), sex="F"
)
DAY = dt.date(2020, 6, 5)
HEADER = ["patient", "eye", "date", "age", "false_positives", *(f"s{n}" for n in range(1, 55))]
PROFILE = 95 + 40 * np.sin(np.radians(np.arange(768) * 360 / 768)) + np.arange(768) / 40  # no symmetry


def field(eye="OS", pattern="24-2", **changes):
    xy = GRIDS[pattern]
    db = (np.arange(len(xy)) * 7 % 33).astype(float)
    db[[3, 11]] = -2
    deviation = np.where(blind_spot(xy), np.nan, db - 31)
    levels = np.where(blind_spot(xy), np.nan, np.resize([1, 0.05, 0.02, 0.01, 0.005, 1, 1], len(xy)))
    device = Printed(
        md=-14.25, psd=9.5, vfi=61, ght="outside normal limits", md_p=0.005, psd_p=0.01,
        total_deviation_db=deviation, pattern_deviation_db=deviation + 2,
        total_deviation_p=levels, pattern_deviation_p=levels,
    )  # fmt: skip
    values = {
        "eye": eye, "date": DAY, "time": dt.time(14, 5), "age": 70.25, "pattern": pattern, "xy": xy, "db": db,
        "strategy": "SITA Standard", "duration_s": 341, "false_positives": 0.03, "false_negatives": 0.11,
        "fixation_losses": 1 / 14, "device": device,
    }  # fmt: skip
    return Field(**values | changes)


def rows():
    points = ["<0", "26.5", *(str(10 + n % 20) for n in range(52))]
    return [
        list(HEADER),
        ["007", "OD", "2020-03-25", "61.5", "0.03", *points],
        ["007", "OS", "2020-04-03", "61.6", "0.1", *points[::-1]],
        ["12", "OD", "2021-12-01", "48", "0", *points],
    ]


def csv(table, separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in table).encode()


def xlsx(*sheets, formats=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for table in sheets:
        sheet = book.create_sheet()
        for row in table:
            sheet.append(row)
        for cell, shown in (formats or {}).items():
            sheet[cell].number_format = shown
    book.save(out := io.BytesIO())
    return out.getvalue()


def edited(data, change):
    """A DICOM file after `change(dataset)`."""
    dataset = pydicom.dcmread(io.BytesIO(data))
    change(dataset)
    pydicom.dcmwrite(out := io.BytesIO(), dataset)
    return out.getvalue()


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def dicom_of(sop_class, values=None, **more):
    def change(dataset):
        for tag in [tag for tag in dataset.keys() if tag.group == 0x0024]:  # noqa: SIM118
            del dataset[tag]
        dataset.update({"SOPClassUID": sop_class, "Modality": "OP", "SOPInstanceUID": generate_uid()})
        for name, value in more.items():
            dataset.add(value) if isinstance(value, pydicom.DataElement) else setattr(dataset, name, value)
        if values is not None:
            dataset.set_pixel_data(values, "RGB" if values.ndim == 3 else "MONOCHROME2", 8 * values.itemsize)

    return edited(write_opv(WHO, field()), change)


def with_tags(data, block=0x10, implicit=False):
    """A DICOM file with Zeiss's index tags."""

    def change(dataset):
        dataset.add_new((0x7717, block), "LO", "99CZM_HFA_EMR_2")
        values = {
            1: "Central 24-2 Threshold Test",
            2: "SITA-Fast",
            0x10: "22",
            0x16: "-6.25",
            0x32: "20200619",
        }
        for element, value in values.items():
            dataset.add_new((0x7717, block << 8 | element), "LO", value)
        if implicit:
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian

    return edited(data, change)


def picture(kind="PNG", size=(64, 48), **options):
    values = np.random.default_rng(0).integers(0, 160, (size[1], size[0], 3), dtype=np.uint8)
    Image.fromarray(values).save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def archive(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    return out.getvalue()


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def hfa_series(test, **changes):
    seen = [(int(-x if test.eye == "OS" else x), int(y)) for x, y in test.xy]
    points = "".join(
        tags(THRESHOLD_XY_LOCATION=tags(X=x, Y=y, RESULT_1=2 if db < 0 else 0, THRESHOLD_1=int(max(db, 0))))
        for (x, y), db in sorted(zip(seen, test.db, strict=True))  # by column, as the HFA lists them
    )
    deviations = "".join(
        tags(TOTAL_DEV_XY_LOCATION=tags(X=x, Y=y, TOTAL_DEVIATION_VALUE=int(db)))
        for (x, y), db in zip(seen, test.device.total_deviation_db, strict=True)
        if np.isfinite(db)
    )
    statpac = tags(TOTAL_DEVIATION_VALUE_LIST=deviations, GLOBAL_INDICES=tags(MD=-14.25, PSD=9.5), GHT=1)
    static = {
        "TEST_PATTERN": 25, "TEST_STRATEGY": 4, "EXAM_DURATION": "01:05:41",
        "FALSE_POSITIVE_METHOD": 1, "FALSE_POSITIVE_PERCENT": 3, "FALSE_POSITIVES": tags(ERRORS=5, TRIALS=9),
        "FALSE_NEGATIVE_METHOD": 0, "FALSE_NEGATIVES": tags(ERRORS=1, TRIALS=8),
        "FIXATION_CHECK": tags(ERRORS=2, TRIALS=16),
        "THRESHOLD_TEST": tags(THRESHOLD_SITE_LIST=points, STATPAC=statpac),
    }  # fmt: skip
    name = changes.pop("name", "SS-24-2 Thr")
    exam = tags(EXAM_TIME="14:05:00", STATIC_TEST=tags(**static | changes))
    return tags(SERIES=tags(SITE=int(test.eye == "OD"), DISPLAY_NAME=name, FIELD_EXAM=exam))


def hfa_xml(*series, ids=("00123",)):
    study = tags(VISIT_DATE=DAY) + "".join(series)
    patients = (
        tags(PATIENT=tags(PATIENT_ID=n, LAST_NAME=f"Name{n}", BIRTH_DATE="1950-03-04", STUDY=study))
        for n in ids
    )
    return tags(HFA_EXPORT="".join(patients)).encode()


def emr_xml():
    export = tags(
        Patient_M=tags(patient_id="00123", patients_name="Müller^Ana", patients_birth_date="1950-03-04"),
        GeneralSeries_M=tags(laterality="L"),
        CZM_HFA_Series_M=tags(
            test_date=DAY, test_name="Central 24-2 Threshold Test", test_strategy="SITA-Fast",
            fixation_trials=10, fixation_errors=1, false_positive_percent=4, false_negative_percent=-100,
        ),
        CZM_HFA_Analysis_M=tags(
            mean_deviation=-3.5, mean_deviation_probability="p &lt; 5%", pattern_standard_deviation=1.5,
            glaucoma_hemifield_test="Within Normal Limits",
        ),
    )  # fmt: skip
    return f'<CZM-XML xmlns="http://www.meditec.zeiss.com/czm">{tags(DataSet=tags(CZM_HFA_EMR_IOD=export))}</CZM-XML>'.encode()


CLOCK = [60, 80, 130, 120, 110, 90, 75, 85, 100, 140, 150, 70]  # TSNIT


def cirrus_xml(strength=8):
    quadrants = tags(QUADRANT_T=70, QUADRANT_S=120, QUADRANT_N=83, QUADRANT_I=130)
    hours = tags(
        **{f"CLOCKHOUR_{(2 - n) % 12 + 1}": um for n, um in enumerate(CLOCK)}
    )  # a left eye: 3 is temporal
    shared = tags(SITE="OS", DATE_TIME=f"{DAY}T09:30:00", CZMOCTSETTINGS=tags(SIGNALSTRENGTH=strength))
    disc = tags(
        SCAN=shared + tags(ANALYSIS=tags(OPTIC_DISC=tags(AVERAGETHICKNESS=100.8) + quadrants + hours))
    )
    macula = tags(SCAN=shared + tags(ANALYSIS=tags(GCA=tags(GC_AVERAGE=80, GC_MINIMUM=71, GC_TEMPINF=73))))
    visits = tags(STUDY=tags(VISIT_DATE=DAY, SERIES=disc + macula))
    name = tags(ALPHABETIC_COMPONENT=tags(LAST_NAME="Müller", FIRST_NAME="Ana"))
    patient = tags(
        PATIENT_ID="00123", BIRTH_DATE="1950-03-04", GENDER="Female", PERSON_NAME=name, VISITS=visits
    )
    return tags(ExportSchema=tags(PATIENT=patient)).encode()


def spectralis_xml():
    def date(day):
        return tags(Date=tags(Year=day.year, Month=day.month, Day=day.day))

    def line(name, values):
        return tags(SegLine=tags(Name=name, Array=" ".join(map(str, values))))

    context = tags(
        Width=768, ScaleX=0.0147, ScaleY=0.004, ImageQuality=27,
        Start=tags(Coord=tags(X=5.8, Y=4)), End=tags(Coord=tags(X=4, Y=4)),
    )  # fmt: skip
    lines = line("ILM", [100] * 768) + line("RNFL", 100 + PROFILE / 4)
    image = tags(ImageType=tags(Type="OCT"), OphthalmicAcquisitionContext=context, Segmentation=lines)
    study = tags(StudyDate=date(DAY), Series=tags(Laterality="L", Image=image))
    patient = tags(
        PatientID="00123",
        LastName="Müller",
        FirstNames="Ana",
        Sex="F",
        Birthdate=date(WHO.birth_date),
        Study=study,
    )
    return tags(HEDX=tags(BODY=tags(Patient=patient))).encode()


def spectralis_csv():
    header = "Lastname,Firstname,PatientID,DOB,Eye,ExamDate,Quality,Scan Type,Diameter [mm]"
    sectors = ",".join(f"RNFLMean_{name}" for name in ("G", "T", "TS", "TI", "N", "NS", "NI"))
    return (
        f"{header},{sectors}\r\n"
        "Müller,Ana,00123,3/4/1950,L,6/25/2020,28,OCT Radial Circle Scan,3.5,95,70,130,140,75,105,n/a\r\n"
        "Other,Bo,9,1/2/1960,R,6/5/2020,14,OCT Circle Scan,3.6,90,70,130,140,75,105,100\r\n"
    ).encode("cp1252")


def e2e(pattern=2, born=WHO.birth_date):
    ticks = (dt.datetime(2020, 6, 5, 9) - dt.datetime(1601, 1, 1)) // dt.timedelta(seconds=1) * 10**7
    days = (born - dt.date(1899, 12, 30)).days
    patient = struct.pack("<31s51s11sdc29s", b"Ana", "Müller".encode("latin-1"), b"Dr.", days, b"F", b"00123")
    meta = struct.pack(
        "<3I4fI3fI2f5I2fIQ",
        0,
        4,
        768,
        6,
        0,
        0,
        0,
        0,
        0,
        0.004,
        0,
        0,
        0,
        0,
        0,
        768,
        1,
        0,
        pattern,
        0,
        0,
        0,
        ticks,
    )
    items = [
        (9, -1, 0, patient),
        (11, 5, 0, bytes(14) + b"L"),
        (10004, 5, 0, meta.ljust(156, b"\0") + struct.pack("<f", 26) + bytes(40)),
        *(
            (10019, 5, 0, struct.pack("<9I", 0, layer, 0, 768, 0, 0, 0, 0, 0) + line.astype("<f4").tobytes())
            for layer, line in ((0, np.full(768, 100)), (2, 100 + PROFILE / 4))
        ),
        (2**30, 5, 1, struct.pack("<5I", 8 * 768, 35652097, 4 * 768, 4, 768) + b"\0\xf0" * (4 * 768)),
    ]
    chunk_at, body, folders = 88, b"", b""
    for number, (kind, series, ind, item) in enumerate(items):
        start = chunk_at + 52 + 44 * (len(items) + 1) + len(body)
        place = struct.pack("<4i2H2I", 1, 2, series, 0, ind, 0, kind, 0)
        folders += struct.pack("<4I", chunk_at + 52 + 44 * number, start, len(item), 0) + place
        body += struct.pack("<12s5I", b"MDbData", 0, 0, start, len(item), 0) + place + item

    def header(name, current):
        return struct.pack("<12sI20x4I", name, 100, len(items) + 1, current, 0, 0)

    return (
        struct.pack("<12sI20x", b"CMDb", 100)
        + header(b"MDbMDir", chunk_at)
        + header(b"MDbDir", chunk_at)
        + folders
        + bytes(44)
        + body
    )
