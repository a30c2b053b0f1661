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
_ARRIVALS_TO_JUDGE_SIZE = 10
_TOLERATED_SIZE_RATIO = 1.25


@dataclass
class ArrivalLog:
    """Passes events on. An arrival gains the antenna's place and a check of its size
    and, if timed, of its path."""

    emit: Emit
    standing: Standing
    timed: bool
    ended: Mapping[str, dict[str, float]]
    """When a client's last upload ended, and where the antenna then was."""
    _doubted: set[str] = field(default_factory=set)
    _arrivals: int = 0
    _bits: int = 0
    _missized: bool = False

    def __call__(self, event: str, fields: dict[str, Any]) -> None:
        if event != "arrival":
            self.emit(event, fields)
            return
        client = fields["client"]
        ended = self.ended[client]
        self.emit(event, fields | ended)
        self._check_size(8 * fields["bytes"])
        # One that the modem carried needs no proof of its path.
        in_doubt = self.timed and "signal_s" not in fields
        snr_db = self.standing.snr_db_at(ended["x_m"]) if in_doubt else {}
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

    def _check_size(self, bits: int) -> None:
        """Only a codec of the user's own can stray from the size that was planned for."""
        self._arrivals, self._bits = self._arrivals + 1, self._bits + bits
        ratio = self._bits / self._arrivals / self.standing.planner.bits
        strays = not 1 / _TOLERATED_SIZE_RATIO < ratio < _TOLERATED_SIZE_RATIO
        if strays and self._arrivals >= _ARRIVALS_TO_JUDGE_SIZE and not self._missized:
            self._missized = True
            message = (
                f"updates average {ratio:.2f} times the size of the codec's trial update. Each is "
                "timed by its own bytes, but the plan and its predictions rest on the trial's"
            )
            self.emit("warning", {"message": message})
