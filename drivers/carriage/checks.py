"""The checks that `pinchlab doctor` makes of a carriage. None of them moves it."""

import math
from collections.abc import Iterator

from pinchlab._errors import HardwareError, InputError, PinchlabError
from pinchlab._findings import Finding
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.grbl import GrblAxis
from pinchlab.drivers.carriage.grbl_checks import setting_name, setup_findings
from pinchlab.drivers.carriage.settings import MAX_ACCELERATION_M_PER_S2, CarriageSettings
from pinchlab.drivers.carriage.zaber import ZaberAxis

_NOTABLE_SHORTFALL_M = 0.01
_SAME_ACCELERATION_WITHIN = 0.02


def check_carriage(settings: CarriageSettings, length_m: float) -> list[Finding]:
    """Connect to the carriage and report on its geometry and its controller's settings."""
    try:
        with open_carriage(settings, length_m) as carriage:
            facts = carriage.describe()
            name = facts.get("firmware", settings.driver)
            parks = f"it can park at {geometry.spans_text(carriage.allowed)}"
            findings = [Finding("carriage", "ok", f"{name} answers on {settings.port}; {parks}")]
            findings += geometry_findings(carriage, length_m)
            findings += _device_findings(carriage)
            return findings
    except (HardwareError, InputError) as error:
        return [_error(error)]


def geometry_findings(carriage: Carriage, length_m: float) -> Iterator[Finding]:
    """Report where the rig file's limits and zones disagree with the device."""
    settings = carriage.settings
    low, high = geometry.reach(settings, length_m)
    can_low, can_high = geometry.reach(settings, length_m, *carriage.device_range_m)
    if (high - low) - (can_high - can_low) > _NOTABLE_SHORTFALL_M:
        yield Finding(
            "carriage",
            "warning",
            f"the controller's travel covers {can_low:g} to {can_high:g} m of the rig's "
            f"{low:g} to {high:g} m",
            "set its travel ($130 on Grbl, limit.min and limit.max on Zaber) to the rail's, or "
            "narrow limits_m",
        )
    if settings.homing == "by_hand" and not carriage.homed:
        yield Finding(
            "carriage",
            "error",
            "the carriage has not been zeroed by hand",
            "measure where it stands and run `pinchlab carriage zero X_M --rig RIG.yaml`",
        )
    if settings.homing == "switch":
        switch_m = geometry.to_guide(settings, carriage.axis.travel_m[0])
        if zone := geometry.zone_on_path(settings, settings.offset_m, switch_m):
            yield Finding(
                "carriage",
                "error",
                f"the home switch, at x = {switch_m:g} m, lies in or past the keep-out zone "
                f"{geometry.spans_text((zone,))}",
                "move the switch, or use `homing: by_hand`",
            )


def _device_findings(carriage: Carriage) -> Iterator[Finding]:
    axis, settings = carriage.axis, carriage.settings
    if isinstance(axis, GrblAxis):
        yield from setup_findings(axis.setup, settings)
        setting = f"{setting_name(axis.setup, 120)}, in mm/s²"
        top_m_per_s = axis.setup.top_speed_mm_per_min / 60_000
        yield from _acceleration_findings(
            settings, axis.setup.acceleration_m_per_s2, top_m_per_s, setting
        )
        yield from map(_error, axis.obstacles(homing=settings.homing == "switch"))
    if isinstance(axis, ZaberAxis):
        if axis.top_speed_m_per_s < 0.999 * settings.speed_m_per_s:
            yield Finding(
                "carriage",
                "warning",
                f"maxspeed caps the speed at {axis.top_speed_m_per_s:.3g} m/s, so time estimates "
                "are short",
                "raise maxspeed, or lower speed_m_per_s",
            )
        own = axis.read_acceleration_m_per_s2()
        yield from _acceleration_findings(settings, own, axis.top_speed_m_per_s, "accel")


def _acceleration_findings(
    settings: CarriageSettings, own_m_per_s2: float, top_m_per_s: float, setting: str
) -> Iterator[Finding]:
    """Warn if the controller's own acceleration, in `setting`, is not the rig file's."""
    own, stated = min(own_m_per_s2, MAX_ACCELERATION_M_PER_S2), settings.acceleration_m_per_s2
    if math.isclose(own, stated, rel_tol=_SAME_ACCELERATION_WITHIN):
        return
    speed = min(top_m_per_s, settings.speed_m_per_s)
    braking_mm, stated_mm = (1000 * speed**2 / (2 * each) for each in (own, stated))
    yield Finding(
        "carriage",
        "warning",
        f"the controller accelerates at {own:.4g} m/s², not the rig file's {stated:g}. Braking "
        f"from {speed:.3g} m/s takes {braking_mm:,.1f} mm, not {stated_mm:,.1f}, so travel times "
        "and a following antenna's positions are predicted wrongly",
        f"set acceleration_m_per_s2: {own:.4g} in the rig file, or change the controller's "
        f"{setting}",
    )


def _error(error: PinchlabError) -> Finding:
    remedy = error.remedy or "check the rig file and the port"
    return Finding("carriage", "error", error.problem, remedy)
