"""The one check of a rig that has a map: it tells a slip, and its size, from a changed room."""

from pinchlab._warnings.evidence import FitsElsewhere
from pinchlab._warnings.position import (
    PositionUnreadable,
    SlipSuspectedWithoutCheck,
    SlipSuspectedWithoutSwitch,
)
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.check_result import CheckOutcome, CheckResult
from pinchlab.controller.measuring.mapping.rereading import reread_while_unsure


def check_on_map(apparatus: Apparatus, calibration: Calibration, proves: bool) -> CheckResult:
    """Rereads a stretch and finds it in the map. The antenna ends where it began.

    With `proves` false it never homes or reports a slip, but it still shows a changed room.
    """
    antenna, recorder, here_m = apparatus.antenna, apparatus.recorder, apparatus.antenna.setting
    found = reread_while_unsure(apparatus, calibration)
    if found.match and found.match.verdict == "slipped":
        if proves:
            return CheckResult(CheckOutcome.SLIPPED, found.match.shift_m)
        elsewhere = FitsElsewhere(here_m, here_m + found.match.shift_m)
        recorder.warn_once(SlipSuspectedWithoutCheck(elsewhere))
        return CheckResult(CheckOutcome.CANNOT_TELL)
    if found.is_sure or not proves:
        return CheckResult(CheckOutcome.HOLDS, changes=found.changes(calibration))
    if not found.heard.any():
        recorder.warn_once(PositionUnreadable())
        return CheckResult(CheckOutcome.CANNOT_TELL)
    if not antenna.can_home:
        recorder.warn_once(SlipSuspectedWithoutSwitch(None))
        return CheckResult(CheckOutcome.CANNOT_TELL, changes=found.changes(calibration))
    # The map is of no help here, so the stretch is compared with itself across a homing.
    antenna.home()
    antenna.set(here_m)
    again = reread_while_unsure(apparatus, calibration)
    if not again.reads_like(found):
        return CheckResult(CheckOutcome.SLIPPED)
    return CheckResult(CheckOutcome.HOLDS, changes=again.changes(calibration))
