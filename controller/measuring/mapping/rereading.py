"""Reads a short stretch of the guide again, and compares it with the map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._warnings.evidence import HearingChanged, MapShifted, Mismatch, OffMap, Unreadable
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE, curves_db
from pinchlab.controller.measuring.mapping.agreement import Agreement, Flags, is_heard
from pinchlab.controller.measuring.mapping.lag import measure_lags
from pinchlab.controller.measuring.mapping.maps import is_mapped
from pinchlab.controller.measuring.mapping.matching import MapLevels, Match, find_in_map
from pinchlab.controller.measuring.mapping.stretch import CLIPPED, ScannedStretch, bridged
from pinchlab.controller.measuring.mapping.travel import REREAD_M, towards_the_middle
from pinchlab.controller.settings.sweep import map_step_m

_MOST_TRIES = 3
_CRESTS = 0.9
_WEAK_CHANGE_DB = 3.0


@dataclass(frozen=True)
class Reread:
    """A stretch that was just read, which ends where the carriage stands, and its match."""

    stretch: ScannedStretch
    x_m: Floats
    match: Match | None
    """None if there is no map of it."""
    map_db: Floats
    """The map's levels at `x_m`."""

    @property
    def is_sure(self) -> bool:
        return self.match is not None and self.match.verdict != "unsure"

    @cached_property
    def level_db(self) -> Floats:
        return self.stretch.level_db(self.x_m)

    @property
    def heard(self) -> Flags:
        return is_heard(self.level_db, self.stretch.floor_db)

    def changes(self, calibration: Calibration) -> OffMap | None:
        """How the room differs from its map. Fades that were never mapped count as changed."""
        names, floor_db = np.array(self.stretch.names), self.stretch.floor_db
        mapped, readable = (
            np.isfinite(db).mean(axis=0) > 0.5 for db in (self.map_db, self.level_db)
        )
        new_fades = self.heard & ~mapped
        # A weak client's mean is held up by the detection floor, so its crests are compared.
        now_db, then_db = (
            np.maximum(np.quantile(bridged(db), _CRESTS, axis=0), floor_db)
            for db in (self.level_db, self.map_db)
        )
        offset_db = now_db - then_db
        new_level = mapped & readable & (abs(offset_db) > _WEAK_CHANGE_DB)
        if self.match:
            found = self.match.agreement
            new_fades |= found.heard & ~found.same_fades
            new_level = np.where(found.heard, found.same_fades & ~found.same_level, new_level)
            offset_db = np.where(found.heard, found.offset_db, offset_db)
        new_fades &= np.isin(names, calibration.heard)
        if not (new_fades | new_level).any():
            return None
        return OffMap(
            float(self.stretch.scan.path_m[-1]),
            dict(
                zip(names[new_level].tolist(), offset_db[new_level].round(2).tolist(), strict=True)
            ),
            tuple(names[new_fades].tolist()),
            tuple(names[new_level & (now_db <= floor_db)].tolist()),
        )

    def reads_like(self, other: "Reread") -> bool:
        """Whether most clients read the same in another reread of the same stretch."""
        x_m = min(self.x_m, other.x_m, key=len)
        known = MapLevels(float(x_m[0]), self.stretch.step_m, other.stretch.level_db(x_m))
        match = find_in_map(self.stretch, known, slice(0, len(x_m)))
        return bool(match and match.agreement.of_most(match.agreement.same))


def reread_while_unsure(apparatus: Apparatus, calibration: Calibration) -> Reread:
    """Reads ever longer stretches, until one shows whether the carriage has slipped."""
    known = map_levels(apparatus, calibration)
    # A slip moves few clients' levels just as a blockage does, so only their slopes can tell.
    lengths_m = REREAD_M if len(calibration.heard) >= CLIENTS_TO_LOCATE else REREAD_M[1:]
    for length_m in lengths_m:
        found = reread(apparatus, known, length_m)
        if not (found.match and found.heard.any()) or found.match.verdict == "holds":
            break
        # A few centimetres of slow fades may fit some other place by chance.
        if found.match.verdict == "slipped" and length_m > REREAD_M[0]:
            break
    return found


def differences_from_saved(apparatus: Apparatus, saved: Calibration) -> Mismatch | None:
    """How a stretch beside the carriage refutes a saved map. Call it just after homing."""
    found = reread(apparatus, map_levels(apparatus, saved), REREAD_M[1])
    if found.match and found.match.verdict == "slipped":
        return MapShifted(found.match.shift_m)
    clipped = (found.level_db == CLIPPED).all(axis=0)
    for name, is_clipped, heard in zip(found.stretch.names, clipped, found.heard, strict=True):
        if is_clipped:
            return Unreadable(name)
        if heard and name not in saved.heard:
            return HearingChanged(name, heard=True)
    return found.changes(saved)


def reread(apparatus: Apparatus, known: MapLevels, length_m: float) -> Reread:
    """Reads from here towards the middle of the guide, and back. The two ways give the lags."""
    here_m = apparatus.antenna.setting
    turn_m = towards_the_middle(apparatus.antenna.allowed, here_m, length_m)
    cells = known.cells(here_m, turn_m)
    x_m = known.x_m(cells)
    for _ in range(_MOST_TRIES):
        there, back = apparatus.scanner.there_and_back(turn_m, here_m)
        lags = measure_lags(there, back, known.step_m)
        first, second = (
            ScannedStretch(scan, lags, apparatus.rig.measured, known.step_m)
            for scan in (there, back)
        )
        # A stall or a blockage in the midst of the check would pass for changed fades.
        if Agreement.of(first.level_db(x_m), second.level_db(x_m), second.floor_db).same.all():
            break
    return Reread(second, x_m, find_in_map(second, known, cells), known.level_db[cells])


def map_levels(apparatus: Apparatus, calibration: Calibration) -> MapLevels:
    """The measured clients' maps, on the meter's scale and on the steps of a sweep of this rig."""
    rig, allowed, step_m = apparatus.rig, apparatus.antenna.allowed, map_step_m(apparatus.rig)
    x_m = np.arange(allowed[0][0], allowed[-1][1] + step_m / 2, step_m)
    level_db = np.full((len(x_m), len(rig.measured)), np.nan)
    if names := [name for name in rig.measured if calibration.clients[name].map]:
        mapped_db = np.where(is_mapped(calibration, x_m, names), 0.0, np.nan)
        columns = [rig.measured.index(name) for name in names]
        level_db[:, columns] = mapped_db + curves_db(calibration, rig, x_m, names)
    return MapLevels(float(x_m[0]), step_m, level_db)
