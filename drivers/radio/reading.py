"""The result of measuring one client's signal once."""

from dataclasses import dataclass
from typing import Any, Literal

from pinchlab._warnings.readings import ReadingWarning


@dataclass(frozen=True)
class SnrReading:
    """One reading of one tone by a radio, or of one level by an instrument."""

    snr_db: float
    """Tone power over the noise in `noise_bandwidth_hz`. For no_signal, the detection floor."""
    noise_bandwidth_hz: float | None
    """None with no noise reference: `snr_db` is then a bare level, in dBm or relative dB."""
    status: Literal["ok", "no_signal", "clipped"] = "ok"
    sd_db: float | None = None
    signal_dbfs: float | None = None
    noise_dbfs: float | None = None
    tone_hz: float | None = None
    """Where the tone was found, frequency offset included."""
    warnings: tuple[ReadingWarning, ...] = ()

    def as_json(self) -> dict[str, Any]:
        """Return its fields as `pinchlab snr --json` prints them, with each warning as text."""
        return vars(self) | {"warnings": [warning.message for warning in self.warnings]}
