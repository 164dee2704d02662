"""Standard codes, each with its display name."""

REPORT_CODE = ("78573-3", "Ophthalmology Diagnostic study note")  # LOINC
PRESSURE_CODES = {  # LOINC
    "OD": ("79892-6", "Right eye Intraocular pressure"),
    "OS": ("79893-4", "Left eye Intraocular pressure"),
}
EYE_CODES = {  # SNOMED CT, which has retired the better known 18944008 and 8966001
    "OD": ("1290032005", "Structure of right eye proper"),
    "OS": ("1290031003", "Structure of left eye proper"),
}
