"""The ways in which readings can differ from what was expected. Warnings quote these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LevelDiffers:
    """Two visits to one place disagree. `client` is the one whose level differs most."""

    client: str
    db: float

    def __str__(self) -> str:
        return f"{self.client} differs by {self.db:+.1f} dB"


@dataclass(frozen=True)
class OffCurve:
    """A reading misses the calibration. `client` is the one that misses it most."""

    x_m: float
    client: str
    db: float

    def __str__(self) -> str:
        return f"at x = {self.x_m:.3f} m, {self.client} is {self.db:+.1f} dB from its curve"


@dataclass(frozen=True)
class FitsElsewhere:
    """A reading fits the calibration far better at another position."""

    x_m: float
    elsewhere_m: float

    def __str__(self) -> str:
        return f"at x = {self.x_m:.3f} m, the SNRs are those of x = {self.elsewhere_m:.2f} m"


@dataclass(frozen=True)
class Unreadable:
    """Every reading of a client was clipped."""

    client: str

    def __str__(self) -> str:
        return f"{self.client} could not be read"


@dataclass(frozen=True)
class HearingChanged:
    """A client is heard though its calibration has no signal, or the reverse."""

    client: str
    heard: bool

    def __str__(self) -> str:
        return f"{self.client} is {'now' if self.heard else 'no longer'} heard"


@dataclass(frozen=True)
class LinksChanged:
    """How the links differ, during training, from those that the plan was made for."""

    shifts_db: dict[str, float]
    silent: tuple[str, ...]
    slowdowns: dict[str, float]
    """By client, how many times longer its uploads take than its SNR explains."""

    def __str__(self) -> str:
        findings = [
            f"{name} fell silent" if name in self.silent else f"{name}'s SNR moved by {db:+.1f} dB"
            for name, db in self.shifts_db.items()
        ]
        for name, ratio in self.slowdowns.items():
            findings.append(f"{name}'s uploads take {ratio:.2f} times the model's")
        shown, others = findings[:3], findings[3:]
        return ", ".join(shown) + (f", and {len(others)} more" if others else "")


Mismatch = OffCurve | FitsElsewhere | Unreadable | HearingChanged
"""How readings refute a calibration."""
