"""Every table's columns, in order, with what they mean.

No table has a column named `date`, so none can be taken for an exam table and lose what the others say.
"""

from ml.exams import SECTORS
from ml.fields.grids import GRIDS

FORMAT = "1"
THRESHOLDS = [f"s{n}" for n in range(1, 1 + max(map(len, GRIDS.values())))]
# By attribute of the scan: the columns' prefix, the keys, and what is measured.
DISC_REGIONS = {
    "sectors_um": ("rnfl_", ("g", *SECTORS), "RNFL thickness"),
    "quadrants_um": ("rnfl_q", ("t", "s", "n", "i"), "RNFL thickness of the quadrant"),
    "rim_width_um": ("rim_", ("g", *SECTORS), "Minimum rim width"),
}
MACULA_REGIONS = {"gcipl_um": ("gcipl_", ("g", "min", "ts", "s", "ns", "ni", "i", "ti"), "GCIPL thickness")}
_PLACES = {"g": "global", "min": "minimum", "t": "temporal", "s": "superior", "n": "nasal", "i": "inferior"}


def _regions(groups: dict) -> dict[str, str]:
    return {
        prefix + key: f"{what} as stated, µm: {_PLACES.get(key) or '-'.join(map(_PLACES.__getitem__, key))}"
        for prefix, keys, what in groups.values()
        for key in keys
    }


_PATIENT = {"patient": "The patient's code, the same in every export of this clinic"}
_EYE = _PATIENT | {"eye": "OD (right) or OS (left)"}
_DATE = {"shifted_date": "The date, moved back by the patient's own secret 31 to 730 days, as all dates are"}
_TEST = {"test": "The test's number within the patient, in order of time"}
_EXAM = {
    **_EYE,
    **_TEST,
    **_DATE,
    "order_in_day": "The rank of its time of day among that day's tests; empty if it has no time",
    "age": "Years, moved by up to six months. For anyone who reached 90, the last test says 90",
    "typed_in": "1 if a person typed its values in from a report",
    "left_out": "1 if a clinician left it out of the analysis",
    "use": "In the clinic's verdict: counted, earlier, replaced, repeated, excluded, unusable or unmeasured",
}
_SCAN = {
    "device": "The OCT device; an unknown name becomes Other 1, Other 2 and so on, within the patient",
    "quality": "The scan's quality on the device's own scale",
    "failed": "1 if the scan fails its quality rule",
}
_THRESHOLD = "Humphrey threshold in dB; -2 is not seen. Right-eye layout, by rows from the top, nasal first"
_PRINTED = "As the perimeter printed it; given only for an eye that has a field without points"

TABLES: dict[str, dict[str, str]] = {
    "eyes": {
        **_EYE,
        "chosen": "1 if this eye itself meets the cohort's filters; 0 for the other eye of such a patient",
        "diagnosis": "What the typed diagnosis names: glaucoma, suspect or ocular hypertension",
        "other_disease": "1 if another eye or brain disease is on record",
        "lens_removed": "1 if the typed diagnosis says so. See treatments for cataract surgery",
        "target_pressure": "mmHg",
    },
    "visits": {
        **_EXAM,
        "kind": "field, or rnfl for a scan of the disc",
        "pattern": "24-2, 24-2C, 30-2, 10-2 or an Octopus program",
        "scale": "humphrey or octopus: their decibels differ",
        "strategy": "Such as SITA Standard; an unknown name becomes Other 1 and so on",
        "stimulus": "Goldmann size",
        "white_on_white": "0 for a coloured test",
        "octopus_model": "Such as 900",
        "maximum_asb": "An Octopus's brightest stimulus, which is its 0 dB",
        "background_asb": "An Octopus's background, where it is not the usual one",
        "duration_s": "Seconds",
        "false_positives": "A fraction",
        "false_negatives": "A fraction",
        "fixation_losses": "A fraction",
        "withheld": "1 if it is supranormal or looks like the other eye's, and so waits for a person",
        "checked": "1 if a person has cleared the doubts about it",
        "printed_md": f"dB. {_PRINTED}",
        "printed_psd": f"dB. {_PRINTED}",
        "printed_vfi": f"%. {_PRINTED}",
        "printed_ght": "The hemifield test as the perimeter printed it",
        **dict.fromkeys(THRESHOLDS, _THRESHOLD),
        **_SCAN,
        "circle_mm": "The scan circle's diameter",
        **_regions(DISC_REGIONS),
        "rnfl_clock_hours": "12 thicknesses in µm, separated by spaces, from temporal through superior",
        "rnfl_profile": "Thicknesses in µm round the circle, likewise; nan where it was not segmented",
        "profile_derived": "1 if the profile was worked out from the colours of a report's map",
    },
    "points": {
        **_EYE,
        "test": "A field of visits.csv that is an Octopus's, or is on no Humphrey grid",
        "x": "Degrees, in right-eye layout: temporal is positive",
        "y": "Degrees: up is positive",
        "db": "The threshold; -2 is not seen",
        "normal_db": "The perimeter's own normal value for the patient's age",
    },
    "gcipl": {**_EXAM, **_SCAN, **_regions(MACULA_REGIONS)},
    "pressures": {**_EYE, **_DATE, "pressure": "mmHg"},
    "measurements": {
        **_EYE,
        **_DATE,
        "kind": "Such as acuity (logMAR), refraction (D), axial_length (mm) or corneal_thickness (µm)",
        "value": "In that unit, or a code",
        "word": "What the code of a disc_haemorrhage or a lens_status means",
    },
    "treatments": {
        **_EYE,
        **_DATE,
        "kind": "drops, laser or operation",
        "name": "The standard names of the drugs or procedures that the typed name mentions, joined by +",
        "stopped": "The day on which drops were stopped",
        "reviewed": "1 if someone has decided whether the operation needs new baselines",
    },
    "baselines": {**_EYE, "shifted_date": "Tests from this day on are compared only with one another"},
    "assessments": {
        **_EYE,
        "shifted_date": "Of the patient's newest item, as of which they are assessed",
        "method_version": "Of the assessment. The row is empty if the patient was being analysed",
        "verdict": "The analysis's: progressing, suspect, no_change or too_early",
        "reading": "The plain answer beside the verdict, such as probably_stable",
        "change_p": "The p-value of decline beyond ageing, for this one look",
        "rate": "Change a year",
        "rate_low": "Its 95% interval's lower end",
        "rate_high": "Its upper end",
        "rate_unit": "dB, or um for an eye without fields",
        "judged": "The clinician's verdict, where one stands in place of the analysis's",
        "stage": "no defect, early, moderate or severe",
        "attention": "urgent, review, watch or clear, under the clinic's own thresholds",
        "findings": "The findings' codes, gravest first, separated by spaces",
        "next_test": "The day on which the next field is due",
    },
    "outcomes": {
        **_EYE,
        "sign_off": "The sign-off's number within the patient. A later one supersedes it",
        **_DATE,
        "clinician": "A code for who signed",
        "verdict": "The analysis's on that day",
        "judged": "The clinician's",
        "outcome": "stable, uncertain, worse, cataract, artefact or other_disease",
        "treatment_change": "none, increased, switched, reduced, laser, surgery or cataract_surgery",
        "next_tests": "Such as field, central_field and oct, separated by spaces",
        "next_place": "virtual, clinic, consultant or community",
        "recall": "The day set for the next visit",
        "discharged": "1 if the patient was discharged",
    },
    "referrals": {
        **_PATIENT,
        **_DATE,
        "clinician": "A code for who asked",
        "consultant": "A code for who was asked",
        "closed": "The day on which it was answered or withdrawn",
        "answered": "1 if it was answered",
    },
}
ABOUT = "about"  # the table of `item` and `value` that says what made the export
