"""What a run adds to each arrival that the federation reports."""

from collections.abc import Mapping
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
    ended: Mapping[str, dict[str, float]]
    """When a client's last upload ended, and where the antenna then was."""
    _doubted: set[str] = field(default_factory=set)

    def __call__(self, event: str, fields: dict[str, Any]) -> None:
        if event != "arrival":
            self.emit(event, fields)
            return
        client = fields["client"]
        ended = self.ended[client]
        self.emit(event, fields | ended)
        snr_db = self.standing.snr_db_at(ended["x_m"]) if self.timed else {}
        if client in snr_db and client not in self._doubted:
            # Its whole time, since the part that was spent queueing is only inferred.
            upload = Timing(
                client, 8 * fields["bytes"], max(fields["upload_s"], 1e-6), snr_db[client]
            )
            if doubt := too_fast(
                [upload], self.standing.planner.link.bandwidth_hz, _UNSEEN_RISE_DB
            ):
                self._doubted.add(client)
                self.emit("warning", {"message": doubt, "about": "path"})
