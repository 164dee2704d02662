"""Our norms on healthy people left out of the fit, and our maps against the perimeter's own.

Run `python -m benchmarks.field_accuracy`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED
from clinic.readers.detect import read
from ml.exams import Field
from ml.fields import ght
from ml.fields.analysis import analyse_field
from ml.fields.maps import deviation_maps
from ml.fields.norms import LEVELS, shipped_norms
from ml.fields.series import kind_of, positions
from ml.training.recipes.field_norms import FILES, Healthy, fit, read_healthy


def left_out_levels(healthy: Healthy, folds: int = 10) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Total and pattern probability levels and hemifield results, each from norms fitted to other people."""
    fold = np.unique(healthy.people, return_inverse=True)[1] % folds
    total, pattern, hemifield = [], [], []
    for k in range(folds):
        norms, held = fit(healthy.only(fold != k)), healthy.only(fold == k)
        maps = deviation_maps(held.sensitivity_db - norms.normal_db(held.ages), norms)
        total.append(maps.total_deviation_p)
        pattern.append(maps.pattern_deviation_p)
        hemifield += ght.hemifield_test(maps, norms, norms.hemifield) if norms.hemifield else []
    return np.vstack(total), np.vstack(pattern), hemifield


def implied_age(field: Field) -> float:
    """The age at which our normals best match those that the device's thresholds and deviations imply."""
    norms, ours = shipped_norms(kind_of(field).grid), analyse_field(replace(field, age=60))
    normal = (field.db - field.device.total_deviation_db)[positions(field.xy, ours.xy)]
    return float(np.nanmean(normal - norms.intercept_db) / norms.slope_db.mean())


def device_rows(folder: Path) -> list[dict[str, object]]:
    rows = []
    for path in sorted(folder.glob("*.dcm")):
        field = read(path.read_bytes()).readings[0].exam
        age = implied_age(field)
        ours, device = analyse_field(replace(field, age=min(max(age, 0), 125))), field.device
        shared = positions(field.xy, ours.xy)
        error_db = ours.total_deviation_db - device.total_deviation_db[shared]
        same_total = ours.total_deviation_p == device.total_deviation_p[shared]
        same_pattern = ours.pattern_deviation_p == device.pattern_deviation_p[shared]
        rows.append(
            {
                "Test": f"{field.pattern} {field.strategy}",
                "Age": f"{age:.0f}",
                "MD": f"{device.md:.2f} / {ours.md:.2f}",
                "PSD": f"{device.psd:.2f} / {ours.psd:.2f}",
                "VFI": f"{device.vfi:.0f} / {ours.vfi:.0f}" if device.vfi and ours.vfi else "",
                "Hemifield": f"{device.ght.split()[0]} / {ours.ght.split()[0]}"
                if device.ght and ours.ght
                else "",
                "TD error": f"{np.abs(error_db).mean():.2f}",
                "Same TD level": f"{same_total.mean():.0%}",
                "Same PD level": f"{same_pattern.mean():.0%}",
            }
        )
    return rows


def print_table(rows: list[dict[str, object]]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
    print()


def main() -> None:
    rows, notes = [], []
    for grid in FILES:
        total, pattern, hemifield = left_out_levels(read_healthy(SHARED / "fields", grid))
        for name, levels in (("total", total), ("pattern", pattern)):
            below = {f"Below {100 * level:g}%": f"{(levels <= level).mean():.2%}" for level in LEVELS[::-1]}
            rows.append({"Healthy points": f"{grid} {name} deviation"} | below)
        notes += [f"{hemifield.count(result)} {result}" for result in sorted(set(hemifield))]
    print_table(rows)
    print(f"Hemifield test on the healthy 24-2 fields: {', '.join(notes)}.\n\nDevice / Arcuate:\n")
    print_table(device_rows(SHARED / "exports" / "opv"))


if __name__ == "__main__":
    main()
