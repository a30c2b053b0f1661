"""Tables of a pinch's gain against the angle from the guide."""

from pathlib import Path

import numpy as np

from pinchlab.calibration.files.table_file import TableKind, read_table

_ANGLE = tuple(
    name + unit for unit in ("_deg", "_degrees", "_in_degrees", "") for name in ("angle", "theta")
)
_GAIN = ("gain", "gain_dbi")
MAX_GAIN_DB = 300


def read_pattern(path: Path) -> list[tuple[float, float]]:
    """Each row's angle in degrees, and its gain in dB."""
    table = read_table(path, TableKind({*_ANGLE, *_GAIN}, ("angle_deg", "gain_db")))
    angle, gain = table.require(_ANGLE, "angle_deg"), table.require(_GAIN, "gain_db")
    if angle.unit or "deg" not in angle.name:
        raise table.error("expected degrees, under the heading angle_deg", angle)
    if gain.unit != "db" and gain.name != "gain_dbi":
        raise table.error("expected a gain in dB, under the heading gain_db", gain)
    angle_deg, gain_db = table.numbers(angle), table.numbers(gain)
    on_the_axis = "expected 0 to 180 degrees from the guide's axis"
    table.refuse(~((angle_deg >= 0) & (angle_deg <= 180)), on_the_axis, angle)
    table.refuse(
        ~(np.abs(gain_db) <= MAX_GAIN_DB), f"expected a gain within {MAX_GAIN_DB} dB", gain
    )
    return list(zip(angle_deg.tolist(), gain_db.tolist(), strict=True))
