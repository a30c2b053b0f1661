"""The preset layouts of a mock rig, and each client's radio and tone.

None depends on the seed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

SAMPLE_RATE_HZ = 1e6
GUIDE_INDEX = 1.2
LIGHT_M_PER_S = 299_792_458.0

TONES_PER_RECEIVER = 24
_USED_BAND_HZ = 0.8 * SAMPLE_RATE_HZ
_FEED_TONE_HZ = 100e3
_UPLINK_OFFSETS_DB = (-2.0, 1.5, -3.5)


@dataclass(frozen=True)
class Preset:
    """A layout's defaults. `r_m` is the range of the clients' distances from the guide."""

    length_m: float
    clients: int
    r_m: tuple[float, float]
    snr_at_1m_db: float
    radios_at_clients: bool
    pattern: Literal["none", "beam"] = "none"
    echoes: float = 0.0


_DEFAULT = Preset(10.0, 12, r_m=(1.0, 2.5), snr_at_1m_db=20.0, radios_at_clients=False)
PRESETS = {
    "default": _DEFAULT,
    # Concrete reflects 0.39 of the field at normal incidence.
    "lab": replace(_DEFAULT, pattern="beam", echoes=0.4),
    "bench": Preset(2.0, 3, r_m=(0.3, 0.8), snr_at_1m_db=10.0, radios_at_clients=True),
}


@dataclass(frozen=True)
class Tone:
    """The radio and the tone on which a client is measured. Its uplink SNR adds the offset."""

    radio: str
    tone_hz: float
    uplink_offset_db: float = 0.0


def assign_tones(preset: Preset, names: Sequence[str]) -> dict[str, Tone]:
    """Give each client a radio and a tone."""
    if preset.radios_at_clients:
        return {
            name: Tone(f"sdr{i + 1}", _FEED_TONE_HZ, _UPLINK_OFFSETS_DB[i % 3])
            for i, name in enumerate(names)
        }
    receivers = math.ceil(len(names) / TONES_PER_RECEIVER)
    each = math.ceil(len(names) / receivers)
    spacing_hz = 4000 * (_USED_BAND_HZ // (4000 * (each + 1)))
    # The quarter step keeps every tone off 0 Hz, and midway between the others' mirror images.
    return {
        name: Tone(
            "feed" if receivers == 1 else f"feed{i // each + 1}",
            (i % each - each // 2 + 0.25) * spacing_hz,
        )
        for i, name in enumerate(names)
    }


def nominal_ripple_period_m(carrier_hz: float) -> float:
    """Return half a guided wavelength, as a data sheet would. The true period differs a little."""
    return LIGHT_M_PER_S / (2 * GUIDE_INDEX * carrier_hz)
