"""What a clinician sees at the slit lamp and records as a word. Its code is its place in these lists."""

CODED = {
    "disc_haemorrhage": ("absent", "present", "superior", "inferior"),
    "lens_status": ("phakic", "cataract", "pseudophakic", "aphakic"),
}
OWN_LENS = ("phakic", "cataract")


def word(kind: str, code: float) -> str:
    return CODED[kind][int(code)]
