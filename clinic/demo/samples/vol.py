"""An RNFL scan as a Spectralis .vol circle scan."""

import datetime as dt
import struct

import numpy as np

from clinic.readers.circle_scans import CLASSIC_DEGREES, CLASSIC_MM
from clinic.readers.contents import Identity
from clinic.readers.dates import SPREADSHEET_EPOCH
from ml.exams import RnflScan

MM_A_PIXEL = 0.00387
FUNDUS_SIDE, FUNDUS_DEGREES = 64, 30
UNSEGMENTED = float(np.finfo(np.float32).max)


def write_vol(who: Identity, scan: RnflScan) -> bytes:
    """The format holds an id and a birth date, but no name. The scan needs its profile."""
    assert scan.profile_um is not None
    width = len(scan.profile_um)
    grey = np.zeros((8, width)) if scan.pixels is None else scan.pixels / 255
    ilm, mm_a_pixel = np.full(width, 100.0), MM_A_PIXEL
    if scan.boundaries_px is not None:
        ilm = scan.boundaries_px[0]
        mm_a_pixel = np.nanmean(scan.profile_um) / np.nanmean(np.diff(scan.boundaries_px, axis=0)) / 1000
    edge = ilm + scan.profile_um / (1000 * mm_a_pixel)
    layers = np.nan_to_num(np.array([ilm, edge + 55, edge], dtype="<f4"), nan=UNSEGMENTED)

    taken = dt.datetime.combine(scan.date, scan.time or dt.time(9))
    opened = (taken - dt.datetime(1899, 12, 30, 0, 1)) / dt.timedelta(1)  # the visit, a minute earlier
    diameter = scan.circle_mm or CLASSIC_MM
    fundus_scale = FUNDUS_DEGREES / CLASSIC_DEGREES * CLASSIC_MM / FUNDUS_SIDE
    scan_header = 256 + layers.nbytes
    header = struct.pack(
        "<12s3i3d2i2did4sq2i16s16si24sdi24sd",
        *(b"HSF-OCT-103", width, 1, len(grey), np.pi * diameter / width, 0, mm_a_pixel),
        *(FUNDUS_SIDE, FUNDUS_SIDE, fundus_scale, fundus_scale, FUNDUS_DEGREES, 0, scan.eye.encode()),
        *(
            (taken - dt.datetime(1601, 1, 1)) // dt.timedelta(seconds=1) * 10**7,
            2,
            scan_header,
            b"SIMULATED",
            b"",
        ),
        *(
            1,
            who.patient_id.encode("latin-1")[:20],
            ((who.birth_date or SPREADSHEET_EPOCH) - SPREADSHEET_EPOCH).days,
        ),
        *(1, b"", opened),
    )
    temporal = 4.3 + diameter / 2 * (-1 if scan.eye == "OD" else 1)
    line = struct.pack(
        "<12si4d2if", b"HSF-BS-103", scan_header, temporal, 4.3, 4.3, 4.3, 3, 256, scan.quality or 28
    )
    parts = header.ljust(2048, b"\0"), bytes(FUNDUS_SIDE**2), line.ljust(256, b"\0"), layers.tobytes()
    return b"".join((*parts, (grey**4).astype("<f4").tobytes()))
