"""The keys that rig files and problem files share: the guide, the link and a client's place."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pinchlab._errors import InputError
from pinchlab._settings import Name, Settings
from pinchlab.calibration.channel.equation import free_space_db
from pinchlab.calibration.channel.model import Typed
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.result import Calibration

_THERMAL_NOISE_DBM_PER_HZ = -174.0


def _either_spelling(given: Any) -> Any:
    return "centre" if given == "center" else given


Placement = Annotated[
    Literal["optimal", "feed", "centre"] | float, BeforeValidator(_either_spelling)
]
Sampling = Literal["optimal", "uniform"]
# The ranges are far beyond any rig, and keep the arithmetic finite.
Decibels = Annotated[float, Field(ge=-1000, le=1000)]
Loss = Annotated[float, Field(ge=0, le=1000)]
Metres = Annotated[float, Field(ge=-1e9, le=1e9)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Amount = Annotated[float, Field(ge=1e-6, le=1e18)]
Efficiency = Annotated[float, Field(ge=1e-6, le=1)]


class Waveguide(Settings):
    length_m: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None
    loss_db_per_m: Loss = 0.0


class LinkSettings(Settings):
    bandwidth_hz: Amount | None = None
    efficiency: Efficiency | None = None
    overhead_s: Seconds | None = None
    carrier_hz: Amount | None = None
    power_dbm: Decibels | None = None
    noise_dbm_per_hz: Decibels | None = None

    def law(self, saved: Calibration | None) -> LatencyFit:
        """The keys given here come first, and then a saved fit."""
        typed = self.model_dump(include={"efficiency", "overhead_s"}, exclude_none=True)
        return ((saved.latency if saved else None) or LatencyFit()).model_copy(update=typed)

    def noise_dbm(self, bandwidth_hz: float) -> float:
        density = self.noise_dbm_per_hz
        density = _THERMAL_NOISE_DBM_PER_HZ if density is None else density
        return density + 10 * math.log10(bandwidth_hz)


class PlacedClient(Settings):
    name: Name
    u_m: Metres | None = None
    r_m: Annotated[float, Field(ge=1e-9, le=1e9)] | None = None
    snr_at_1m_db: Decibels | None = None
    power_dbm: Decibels | None = None
    loss_db_per_m: Loss | None = None

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if self.snr_at_1m_db is not None and self.power_dbm is not None:
            raise ValueError("give snr_at_1m_db or power_dbm, not both")
        return self

    def typed(self, guide: Waveguide, link: LinkSettings, bandwidth_hz: float) -> Typed:
        """An error starts with the key that is missing."""
        level_db = self.snr_at_1m_db
        power_dbm = link.power_dbm if self.power_dbm is None else self.power_dbm
        if level_db is None and link.carrier_hz and power_dbm is not None:
            level_db = power_dbm + free_space_db(link.carrier_hz) - link.noise_dbm(bandwidth_hz)
        if self.u_m is None or self.r_m is None:
            key = "u_m" if self.u_m is None else "r_m"
            raise InputError(f"{key}: required for {self.name}, but missing")
        if level_db is None:
            raise InputError(
                f"snr_at_1m_db: required for {self.name}, but missing; "
                "or give a link budget, with link.carrier_hz and power_dbm"
            )
        loss = guide.loss_db_per_m if self.loss_db_per_m is None else self.loss_db_per_m
        return Typed(self.u_m, self.r_m, level_db, loss)
