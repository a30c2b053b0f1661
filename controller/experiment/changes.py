"""Finds out from a reading during training how the links differ from the plan's. No I/O."""

import math
from dataclasses import dataclass, field

from pinchlab._warnings.evidence import LinksChanged
from pinchlab.controller.measuring.comparing import CurveMatch, departures_db
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.measuring.plan_state import PlanState
from pinchlab.controller.settings.rig import RigSettings

_SDS_TO_SUSPECT = 3.0
_SDS_TO_CONFIRM = 5.0


@dataclass(frozen=True)
class Observation:
    """One look at the rig during training."""

    x_m: float
    levels: Levels
    roaming: bool
    """Whether the carriage is away from the plan's parking place."""
    slowdowns: dict[str, float] = field(default_factory=dict)
    """By client, how many times longer its last uploads took than the model's."""


@dataclass(frozen=True)
class Change:
    """A confirmed change of the links."""

    found: LinksChanged
    parked_levels: Levels
    """The levels at the plan's parking place: as read there, or worked out from elsewhere."""


def shifts_db(seen: Observation, state: PlanState, threshold_db: float) -> dict[str, float]:
    """By how much each client's SNR has moved, of those that moved beyond doubt and threshold.

    At the parking place the reference is the reading taken on parking, which has the same ripple.
    Elsewhere it is the curves, and the ripple has to be allowed for.
    """
    levels = seen.levels
    if seen.roaming:
        expected_db = state.links.snr_db_at(seen.x_m)
        moved_db = departures_db(state.planner.calibration, levels, expected_db)
        limit_db = threshold_db
    else:
        read = (name for name in state.planner.names if name in levels.snr_db)
        moved_db = {name: levels.snr_db[name] - state.links.snr_db[name] for name in read}
        limit_db = max(threshold_db, _noise_limit_db(levels, state.levels))
    return {name: db for name, db in moved_db.items() if abs(db) > limit_db}


def match_with_curves(seen: Observation, state: PlanState, rig: RigSettings) -> CurveMatch:
    """Compares a reading with the curves, as shifted by the changes that are already known."""
    calibration = state.planner.calibration
    shifted = calibration.shifted(state.links.offsets_db) if calibration else None
    return CurveMatch.of(seen.levels, seen.x_m, shifted, rig)


def find_change(seen: Observation, state: PlanState, threshold_db: float) -> Change | None:
    """The change that a mean of several readings shows, if any."""
    moved_db, parked_levels = shifts_db(seen, state, threshold_db), seen.levels
    if seen.roaming and moved_db:
        parked_levels = _carried_to_parking(seen, state, moved_db)
        moved_db = {
            name: parked_levels.snr_db[name] - state.links.snr_db[name] for name in moved_db
        }
        if max(map(abs, moved_db.values())) <= threshold_db:
            return None
    slowdowns = {name: ratio for name, ratio in seen.slowdowns.items() if name not in moved_db}
    if not (moved_db or slowdowns):
        return None
    silent = tuple(name for name in moved_db if name in parked_levels.silent)
    return Change(LinksChanged(moved_db, silent, slowdowns), parked_levels)


def _noise_limit_db(levels: Levels, reference: Levels) -> float:
    """The change that noise could explain. One reading only suspects, and a mean must confirm."""
    if levels.readings == 1:
        return _SDS_TO_SUSPECT * reference.scatter_db
    scatter_db = max(levels.scatter_db, reference.scatter_db)
    return _SDS_TO_CONFIRM * (scatter_db * math.sqrt(2 / levels.readings))


def _carried_to_parking(seen: Observation, state: PlanState, moved_db: dict[str, float]) -> Levels:
    """The levels at the parking place, if these clients have moved as much there as here."""
    if 2 * len(moved_db) <= len(seen.levels.snr_db):
        snr_db = {name: state.links.snr_db[name] + db for name, db in moved_db.items()}
    else:
        # Too few clients are unchanged to tell the ripple by, so it counts as part of the change.
        here_db = state.planner.snr_db(seen.x_m, {})
        there_db = state.planner.snr_db(state.parked_at, {})
        snr_db = {n: there_db[n] + seen.levels.snr_db[n] - here_db[n] for n in moved_db}
    silent = state.levels.silent.difference(moved_db) | seen.levels.silent.intersection(moved_db)
    return state.levels.model_copy(
        update={"snr_db": state.levels.snr_db | snr_db, "silent": silent}
    )
