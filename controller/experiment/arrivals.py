"""What a run adds to each arrival that the federation reports."""

from dataclasses import dataclass, field
from typing import Any

from pinchlab.calibration.link.path import too_fast
from pinchlab.calibration.link.timing import Timing
from pinchlab.controller.experiment.standing import Standing
from pinchlab.fl_runtime.dispatch import Emit

_UNSEEN_RISE_DB = 20.0
"""A blockage may have lifted since the SNRs were last read."""


@dataclass
class ArrivalLog:
    """Passes events on. An arrival gains the antenna's place and, if timed, a check of its path."""

    emit: Emit
    standing: Standing
    timed: bool
    _doubted: set[str] = field(default_factory=set)

    def __call__(self, event: str, fields: dict[str, Any]) -> None:
        if event != "arrival":
            self.emit(event, fields)
            return
        self.emit(event, fields | {"x_m": self.standing.x_m})
        client, snr_db = fields["client"], self.standing.snr_db
        if self.timed and client in snr_db and client not in self._doubted:
            # Its whole time, since the part that was spent queueing is only inferred.
            upload = Timing(
                client, 8 * fields["bytes"], max(fields["upload_s"], 1e-6), snr_db[client]
            )
            if doubt := too_fast(
                [upload], self.standing.planner.link.bandwidth_hz, _UNSEEN_RISE_DB
            ):
                self._doubted.add(client)
                self.emit("warning", {"message": doubt, "about": "path"})
