"""The demo's sign-ins. They exist only in the demo's own store."""

PASSWORD = "arcuate-demo"
PEOPLE = [
    ("clinician", "clinician", "reviews patients"),
    ("technician", "technician", "uploads exports"),
    ("admin", "admin", "manages people, jobs and models"),
    ("clinician2", "clinician", "the second grader"),
    ("clinician3", "clinician", "settles the graders' disagreements"),
]
