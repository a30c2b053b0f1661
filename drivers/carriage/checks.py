"""What `pinchlab doctor` asks of a carriage. Nothing here moves it."""

import re
from collections.abc import Iterator

from pinchlab._errors import HardwareError, InputError
from pinchlab._findings import Finding
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.grbl import GrblAxis
from pinchlab.drivers.carriage.grbl_setup import GrblSetup
from pinchlab.drivers.carriage.settings import CarriageSettings

_AVR_STEP_RATE_HZ = 30_000
_NOTABLE_SHORTFALL_M = 0.01


def check_carriage(settings: CarriageSettings, length_m: float) -> list[Finding]:
    try:
        with open_carriage(settings, length_m) as carriage:
            facts = carriage.describe()
            name = facts.get("firmware", settings.driver)
            parks = f"it can park at {geometry.spans_text(carriage.allowed)}"
            findings = [Finding("carriage", "ok", f"{name} answers on {settings.port}; {parks}")]
            findings += geometry_findings(carriage, length_m)
            if isinstance(carriage.axis, GrblAxis):
                findings += _reference_findings(carriage.axis.setup, settings)
                findings += _motion_findings(carriage.axis.setup, settings)
                findings += _state_findings(carriage.axis)
            return findings
    except (HardwareError, InputError) as error:
        message, _, remedy = str(error).partition("; ")
        return [Finding("carriage", "error", message, remedy or "check the rig file and the port")]


def geometry_findings(carriage: Carriage, length_m: float) -> Iterator[Finding]:
    settings = carriage.settings
    low, high = geometry.reach(settings, length_m)
    can_low, can_high = geometry.reach(settings, length_m, carriage.axis.travel_m[1])
    if (high - low) - (can_high - can_low) > _NOTABLE_SHORTFALL_M:
        yield _warning(
            f"the controller's travel covers {can_low:g} to {can_high:g} m of the rig's "
            f"{low:g} to {high:g} m",
            "set its travel ($130 on Grbl) to the rail's, or narrow limits_m",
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


def _reference_findings(setup: GrblSetup, settings: CarriageSettings) -> Iterator[Finding]:
    if setup.settings_were_lost:
        yield _warning("the controller has fallen back to factory settings", "enter yours again")
    if settings.homing == "by_hand":
        if setup.soft_limits:
            yield Finding("carriage", "error", "soft limits need homing on a switch", "set $20=0")
        return
    if not setup.homing_enabled:
        remedy = "fit a home switch and set $22=1, or use `homing: by_hand`"
        yield Finding("carriage", "error", "homing is turned off in the firmware", remedy)
    if setup.firmware == "GrblHAL" and setup.values.get(44, 1) != 1:
        yield _warning("the first homing cycle is not X alone", "set $44=1 and $45=0")
    if not setup.soft_limits:
        yield _warning("no soft limit would catch a damaged command", "set $130, then $20=1")
    if not setup.hard_limits:
        yield _warning("the limit switches do not stop the motor", "set $21=1")
    limit = settings.speed_m_per_s * 60_000
    if min(setup.values.get(25, 0), setup.top_speed_mm_per_min) > 1.001 * limit:
        yield _warning("homing runs faster than speed_m_per_s", f"set $25={limit:.0f}")


def _motion_findings(setup: GrblSetup, settings: CarriageSettings) -> Iterator[Finding]:
    top_m_per_s = setup.top_speed_mm_per_min / 60_000
    if top_m_per_s < 0.999 * settings.speed_m_per_s:
        yield _warning(
            f"the firmware caps the speed at {top_m_per_s:.3g} m/s, so time estimates are short",
            "raise $110, or lower speed_m_per_s",
        )
    step_rate_hz = setup.values[100] * 1000 * min(top_m_per_s, settings.speed_m_per_s)
    if setup.firmware == "Grbl" and step_rate_hz > _AVR_STEP_RATE_HZ:
        yield _warning(
            f"{step_rate_hz / 1000:.0f} kHz of steps is more than Grbl can keep up (30 kHz)",
            "lower speed_m_per_s, or the microstepping and $100",
        )
    if setup.values.get(1, 255) != 255:
        yield _warning("the motor is released at rest, so the carriage can slip", "set $1=255")


def _state_findings(axis: GrblAxis) -> Iterator[Finding]:
    if axis.describe()["switch_pressed"]:
        yield _warning("the X limit switch reads as pressed", "if it is not, flip $5")
    for line in axis.start_up_lines():
        if re.search("X|G28|G30", line):
            yield _warning(f"the start-up line {line} may move the carriage", "clear $N0 and $N1")


def _warning(message: str, remedy: str) -> Finding:
    return Finding("carriage", "warning", message, remedy)
