"""The checks that `pinchlab doctor` makes of a Grbl controller's settings."""

from collections.abc import Iterator

from pinchlab._findings import Finding
from pinchlab.drivers.carriage.grbl_setup import FLUIDNC_KEYS, GrblSetup
from pinchlab.drivers.carriage.settings import CarriageSettings

_AVR_STEP_RATE_HZ = 30_000
_FACTORY_STEPS_PER_MM = 250


def setup_findings(setup: GrblSetup, settings: CarriageSettings) -> Iterator[Finding]:
    """Report every firmware setting that is unsafe or disagrees with the rig file."""
    if setup.settings_were_lost:
        yield _warning("the controller has fallen back to factory settings", "enter yours again")
    yield from scale_findings(setup)
    yield from _reference_findings(setup, settings)
    yield from _motion_findings(setup, settings)


def scale_findings(setup: GrblSetup) -> Iterator[Finding]:
    """Warn if the steps per millimetre were never changed from the factory's value."""
    if setup.values[100] == _FACTORY_STEPS_PER_MM and setup.firmware != "FluidNC":
        yield _warning(
            "$100 is the factory's 250 steps/mm, so every distance may be wrong",
            "measure a 5 mm move with a ruler, and multiply $100 by asked / measured",
        )


def _reference_findings(setup: GrblSetup, settings: CarriageSettings) -> Iterator[Finding]:
    if settings.homing == "by_hand":
        if setup.soft_limits:
            remedy = f"set {_change(setup, 20, False)}"
            yield Finding("carriage", "error", "soft limits need homing on a switch", remedy)
        return
    if not setup.homing_enabled:
        remedy = f"fit a home switch and set {_change(setup, 22, 1)}, or use `homing: by_hand`"
        yield Finding("carriage", "error", "homing is turned off in the firmware", remedy)
    if setup.firmware == "GrblHAL" and setup.values.get(44, 1) != 1:
        yield _warning("the first homing cycle is not X alone", "set $44=1 and $45=0")
    if not setup.soft_limits:
        yield _warning(
            "the firmware would let a move run past the rail's end",
            f"set {setting_name(setup, 130)}, then {_change(setup, 20, True)}",
        )
    if not setup.hard_limits:
        remedy = f"set {_change(setup, 21, True)}"
        yield _warning("the limit switches do not stop the motor", remedy)
    limit = settings.speed_m_per_s * 60_000
    if min(setup.values.get(25, 0), setup.top_speed_mm_per_min) > 1.001 * limit:
        remedy = f"set {_change(setup, 25, round(limit))}"
        yield _warning("homing runs faster than speed_m_per_s", remedy)


def _motion_findings(setup: GrblSetup, settings: CarriageSettings) -> Iterator[Finding]:
    top_m_per_s = setup.top_speed_mm_per_min / 60_000
    if top_m_per_s < 0.999 * settings.speed_m_per_s:
        yield _warning(
            f"the firmware caps the speed at {top_m_per_s:.3g} m/s, so time estimates are short",
            f"raise {setting_name(setup, 110)}, or lower speed_m_per_s",
        )
    step_rate_hz = setup.values[100] * 1000 * min(top_m_per_s, settings.speed_m_per_s)
    if setup.firmware == "Grbl" and step_rate_hz > _AVR_STEP_RATE_HZ:
        yield _warning(
            f"{step_rate_hz / 1000:.0f} kHz of steps is more than Grbl can keep up (30 kHz)",
            "lower speed_m_per_s, or the microstepping and $100",
        )
    if setup.values.get(1, 255) != 255:
        remedy = f"set {_change(setup, 1, 255)}"
        yield _warning("the motor is released at rest, so the carriage can slip", remedy)
    if setup.values.get(384) == 0 and not setup.has_x_tool_offset:
        yield _warning("every move writes its G92 offset to the flash memory", "set $384=1")


def setting_name(setup: GrblSetup, number: int) -> str:
    """Return a setting's name in this firmware."""
    return FLUIDNC_KEYS[number] if setup.firmware == "FluidNC" else f"${number}"


def _change(setup: GrblSetup, number: int, value: int) -> str:
    """Return what the user types to give a setting this value."""
    if setup.firmware == "FluidNC":
        return f"`{setting_name(setup, number)}: {str(value).lower()}` in its config file"
    return f"${number}={value:d}"


def _warning(message: str, remedy: str) -> Finding:
    return Finding("carriage", "warning", message, remedy)
